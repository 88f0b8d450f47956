"""Lists by cursor: a page costs the same however deep it is, and new rows shift nothing."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from django.core.signing import BadSignature, Signer
from django.db.models import Q, QuerySet
from pydantic import BaseModel, Field

from ..engine.support.values import clean_text
from .errors import invalid_fields

T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    items: list[T]
    next_cursor: str | None = Field(description="Pass it as `cursor`. Null on the last page.")


class Paging(BaseModel):
    """The query of a list. A route adds its filters in a subclass."""

    cursor: str = Field("", description="The `next_cursor` of the page before.")
    limit: int = Field(50, ge=1, le=200)

    def page(
        self, rows: QuerySet[Any], show: Callable[[Any], T], order: Sequence[str] = ("-pk",)
    ) -> Page[T]:
        """`order` names columns that are never null, and together unique."""
        # Signed, so that only values which came from these columns go back into a query.
        signer = Signer(salt=f"thena_django.cursor {rows.model._meta.label} {' '.join(order)}")
        if self.cursor:
            rows = rows.filter(_after(order, _read(signer, self.cursor)))
        found = list(rows.order_by(*order)[: self.limit + 1])
        cursor = None
        if len(found) > self.limit:
            last = found[self.limit - 1]
            cursor = signer.sign_object([str(getattr(last, key.lstrip("-"))) for key in order])
        return Page(items=[show(row) for row in found[: self.limit]], next_cursor=cursor)


def _read(signer: Signer, cursor: str) -> list[str]:
    try:
        return list(signer.unsign_object(clean_text(cursor)))
    except BadSignature:
        problem = {"loc": ("query", "cursor"), "msg": "This is no `next_cursor` of this list"}
        raise invalid_fields([problem]) from None


def _after(order: Sequence[str], values: Sequence[str]) -> Q:
    column, comparison = order[0].lstrip("-"), "lt" if order[0].startswith("-") else "gt"
    beyond = Q(**{f"{column}__{comparison}": values[0]})
    if len(order) == 1:
        return beyond
    return beyond | Q(**{column: values[0]}) & _after(order[1:], values[1:])
