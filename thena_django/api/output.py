"""The base class and field types of the API's responses."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any

from ninja.responses import NinjaJSONEncoder
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from ..db.clock import as_aware

#: Always with its offset, also where USE_TZ is off.
Moment = Annotated[datetime, AfterValidator(as_aware)]
Dollars = Annotated[
    str,
    BeforeValidator(lambda amount: f"{Decimal(amount).normalize():f}"),
    Field(description="A decimal number, as text so that it stays exact.", examples=["0.0042"]),
]
Username = Annotated[
    str | None,
    BeforeValidator(lambda user: str(user.get_username()) if hasattr(user, "pk") else user),
]


class Output(BaseModel):
    """A response read from a row's attributes. Only the fields that are declared can leave."""

    model_config = ConfigDict(
        from_attributes=True, json_schema_serialization_defaults_required=True
    )


def dump_json(value: Any, indent: int | None = None) -> str:
    return NinjaJSONEncoder(indent=indent).encode(value)
