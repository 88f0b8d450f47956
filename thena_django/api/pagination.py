"""Pages and filters of the API's lists."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, TypeVar

from django.core.signing import BadSignature, Signer
from django.db.models import Q, QuerySet
from pydantic import AfterValidator, BaseModel, Field

from ..engine.support.values import clean_identifier, clean_text
from ..models import Run
from ..models.access import RowsT
from ..models.contact_columns import is_same_phone, phone_key
from .errors import invalid_fields

T = TypeVar("T")

#: Cleaned as it was when it was stored, so that it matches and PostgreSQL accepts it.
Identifier = Annotated[str, AfterValidator(clean_identifier)]
#: Django guards a primary key's lookup against overflow, but not a foreign key's.
RowId = Annotated[int, Field(ge=0, lt=2**63)]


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
        """Return the page of `rows` that the cursor points to.

        `order` names columns that are never null, and together unique.
        """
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


class ContactQuery(Paging):
    session_id: Identifier | None = None
    tenant: Identifier | None = None
    phone_number: Identifier | None = Field(None, description="In full, however it is punctuated.")
    mine: bool = Field(False, description="For staff: list what an ordinary user would get.")

    def narrow(self, rows: RowsT, prefix: str = "") -> RowsT:
        """Filter `rows` by session, tenant and phone.

        `prefix` is put before the session id, for a caller who knows it by its label.
        """
        if self.session_id:
            # Only the conversation's column has an index.
            column = "conversation__session_id" if rows.model is Run else "session_id"
            rows = rows.filter(**{column: prefix + self.session_id})
        elif self.session_id is not None:
            rows = rows.filter(session_id="")
        if self.tenant is not None:
            rows = rows.filter(tenant=self.tenant)
        return rows if self.phone_number is None else with_phone(rows, self.phone_number)


def with_phone(rows: RowsT, phone_number: str) -> RowsT:
    alike = rows.filter(phone_key=phone_key(phone_number))
    spellings = alike.order_by().values_list("phone_number", flat=True).distinct()
    return alike.filter(phone_number__in=[s for s in spellings if is_same_phone(s, phone_number)])
