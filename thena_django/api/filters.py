"""Narrows runs or conversations to a contact."""

from typing import Annotated

from pydantic import AfterValidator, Field

from ..engine.support.values import clean_identifier
from ..models import Run
from ..models.access import RowsT
from ..models.contact_columns import is_same_phone, phone_key
from .pagination import Paging

#: Cleaned as it was when it was stored, so that it matches and PostgreSQL accepts it.
Identifier = Annotated[str, AfterValidator(clean_identifier)]
#: Django guards a primary key's lookup against overflow, but not a foreign key's.
RowId = Annotated[int, Field(ge=0, lt=2**63)]


class ContactQuery(Paging):
    session_id: Identifier | None = None
    tenant: Identifier | None = None
    phone_number: Identifier | None = Field(None, description="In full, however it is punctuated.")
    mine: bool = Field(False, description="For staff: list what an ordinary user would get.")

    def narrow(self, rows: RowsT, space: str = "") -> RowsT:
        """`space` is put before the session id, for a caller who knows it by its label."""
        if self.session_id:
            # Only the conversation's column has an index.
            column = "conversation__session_id" if rows.model is Run else "session_id"
            rows = rows.filter(**{column: space + self.session_id})
        elif self.session_id is not None:
            rows = rows.filter(session_id="")
        if self.tenant is not None:
            rows = rows.filter(tenant=self.tenant)
        return rows if self.phone_number is None else with_phone(rows, self.phone_number)


def with_phone(rows: RowsT, phone_number: str) -> RowsT:
    alike = rows.filter(phone_key=phone_key(phone_number))
    spellings = alike.order_by().values_list("phone_number", flat=True).distinct()
    return alike.filter(phone_number__in=[s for s in spellings if is_same_phone(s, phone_number)])
