"""Paging that costs the same with a million rows as with a thousand."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.contrib.admin.views.main import ChangeList
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

if TYPE_CHECKING:
    Base = Paginator[Any]
else:
    Base = Paginator

PAGES_AHEAD = 4
_MAX_PAGE_DIGITS = 6


class LookaheadPaginator(Base):
    """A paginator that finds a page and counts a few past it, in one pass over the table."""

    def __init__(self, rows: QuerySet[Any], per_page: int, page_number: str) -> None:
        super().__init__(rows, per_page)
        is_number = page_number.isdecimal() and len(page_number) <= _MAX_PAGE_DIGITS
        self._rows = rows
        self._start = (max(int(page_number), 1) - 1) * per_page if is_number else 0
        self._ahead = PAGES_AHEAD * per_page

    @cached_property
    def _ids(self) -> list[Any]:
        ids = self._rows.values_list("pk", flat=True)
        if found := list(ids[self._start : self._start + self._ahead + 1]):
            return found
        if self._start:  # The page has emptied since its link was made.
            self._start = 0
            return list(ids[: self._ahead + 1])
        return []

    @cached_property
    def count(self) -> int:
        return min(len(self._ids), self._ahead) + self._start

    @property
    def has_more(self) -> bool:
        return len(self._ids) > self._ahead

    def current_rows(self) -> QuerySet[Any]:
        return self._rows.filter(pk__in=self._ids[: self.per_page])


class LookaheadList(ChangeList):
    #: Whether there are more rows than `result_count`.
    has_more = False

    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        if isinstance(self.paginator, LookaheadPaginator):
            self.result_list = self.paginator.current_rows()
            self.has_more = self.paginator.has_more

    def count_up_to(self, limit: int) -> None:
        """Count on past the next few pages, where an index bounds the rows that it takes."""
        if self.has_more:
            found = self.queryset.order_by().values("pk")[: limit + 1].count()
            self.result_count, self.has_more = min(found, limit), found > limit
