"""The keys of `THENA` for notices to staff."""

import re
from typing import Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from .section import Section


class DestinationSettings(Section):
    """E-mail addresses or one webhook, and what they are told."""

    EMAIL: list[str] = []
    #: It may hold a token.
    URL: str | None = Field(default=None, repr=False)
    #: With several, each signs, so that a receiver can change over with no gap.
    SECRET: str | list[str] | None = Field(default=None, repr=False)
    #: Names of kinds, or patterns such as "run.*". None is all, less runs' ends for e-mail.
    EVENTS: list[str] | None = None
    #: None is every tenant, and also what belongs to none, such as an outage.
    TENANTS: list[str] | None = None
    INCLUDE_TEXT: bool = False
    #: The least time between two messages of one kind.
    GATHER_SECONDS: float = Field(default=60, ge=0, le=24 * 60 * 60)
    LANGUAGE: str | None = None

    @property
    def secrets(self) -> list[str]:
        given = self.SECRET if isinstance(self.SECRET, list) else [self.SECRET or ""]
        return [secret.strip() for secret in given if secret]

    @model_validator(mode="after")
    def _require_one_address(self) -> Self:
        if bool(self.EMAIL) == bool(self.URL):
            raise ValueError("Give either EMAIL or URL.")
        return self


class NoticeSettings(Section):
    NOTICES: dict[str, DestinationSettings] = {}
    #: What a notice's links begin with.
    SITE_URL: str = ""
    APPROVAL_WARNING_SECONDS: PositiveFloat = 60 * 60

    @field_validator("NOTICES")
    @classmethod
    def _refuse_unfit_destinations(
        cls, destinations: dict[str, DestinationSettings]
    ) -> dict[str, DestinationSettings]:
        for name in destinations:
            if not re.fullmatch(r"[\w-]{1,100}", name):
                raise ValueError(
                    f"{name!r} cannot name a destination. Use up to 100 letters, digits, _ and -."
                )
        return destinations
