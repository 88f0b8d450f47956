"""Paging that costs the same with a million rows as with a thousand."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.core.paginator import Paginator
from django.db.models import QuerySet

if TYPE_CHECKING:
    Base = Paginator[Any]
else:
    Base = Paginator

PAGES_AHEAD = 10
MAX_PAGE = 1_000_000


class LookaheadPaginator(Base):
    """Counts only a few pages past the current one."""

    def __init__(self, rows: QuerySet[Any], per_page: int, page_number: str) -> None:
        super().__init__(rows, per_page)
        is_number = page_number.isdecimal() and len(page_number) < len(str(MAX_PAGE))
        self._rows = rows
        self._limit = (max(int(page_number) if is_number else 1, 1) - 1 + PAGES_AHEAD) * per_page

    @cached_property
    def _seen(self) -> int:
        return self._rows.values("pk")[: self._limit + 1].count()

    @cached_property
    def count(self) -> int:
        return min(self._seen, self._limit)

    @property
    def has_more(self) -> bool:
        return self._seen > self._limit
