"""The keys of `THENA` for inboxes."""

import re
from typing import Annotated, Any, Literal

from django.utils.functional import Promise
from django.utils.translation import gettext_lazy as _
from pydantic import Field, InstanceOf, PositiveFloat, PositiveInt, field_validator

from .section import Importable, Section

Text = str | InstanceOf[Promise]
MAX_OUTAGE_WAIT_SECONDS = 30 * 24 * 60 * 60
OutageWait = Annotated[float, Field(ge=0, le=MAX_OUTAGE_WAIT_SECONDS)]


class TranscriberSettings(Section):
    BACKEND: Importable = "thena_django.providers.transcription.OpenAITranscriber"
    OPTIONS: dict[str, Any] = Field(default={}, repr=False)


class NumberSettings(Section):
    """What one business number does differently from the rest of its inbox."""

    WORKFLOW: str | None = None
    TENANT: str | None = Field(default=None, max_length=255)
    DATA: dict[str, Any] | None = Field(default=None, repr=False)
    FALLBACK_REPLY: Text | None = None
    HAND_OFF_REPLY: Text | None = None
    OUTAGE_REPLY: Text | None = None


class TemplateSettings(Section):
    """An approved template that staff may send. A gap in its texts is `{{1}}` or `{{name}}`."""

    NAME: str = Field(min_length=1)
    LANGUAGE: str = ""
    TEXT: str = Field(min_length=1)
    HEADER: str = ""
    HEADER_FILE: Literal["image", "document", "video"] | None = None
    #: For each button in order, the kind of its parameter, or None if it takes none.
    BUTTONS: list[Literal["quick_reply", "url", "copy_code"] | None] = []


class InboxSettings(Section):
    BACKEND: Importable = "thena_django.messaging.MetaCloud"
    OPTIONS: dict[str, Any] = Field(default={}, repr=False)
    WORKFLOW: str
    TENANT: str = Field(default="", max_length=255)
    DATA: dict[str, Any] = Field(default={}, repr=False)
    NUMBERS: dict[str, NumberSettings] = {}
    DEBOUNCE_SECONDS: float = Field(default=2, ge=0, le=3600)
    FALLBACK_REPLY: Text = _("Sorry, I could not answer that. Please try again in a moment.")
    #: For a run that hands off and then says nothing.
    HAND_OFF_REPLY: Text = _("Someone from our team will answer you here.")
    #: Sent once when a run begins to wait for a provider. With "", nothing is.
    OUTAGE_REPLY: Text = _("We got your message, but the answer will take a little longer.")
    #: By default, the top-level key of the same name.
    OUTAGE_WAIT_SECONDS: OutageWait | None = None
    #: Send what an agent writes beside its tool calls even if it then gives a reply.
    SEND_INTERIM_TEXT: bool = False
    TEMPLATES: list[TemplateSettings] = []
    TYPING_INDICATOR: bool = True
    TRANSCRIBER: TranscriberSettings | None = None
    #: By default, the top-level key of the same name.
    IDLE_HAND_BACK_SECONDS: PositiveFloat | None = None


class MessagingSettings(Section):
    INBOXES: dict[str, InboxSettings] = {}
    #: The bot gets a conversation back once staff have done nothing in it for this long.
    IDLE_HAND_BACK_SECONDS: PositiveFloat | None = None
    MAX_WEBHOOK_BYTES: PositiveInt = 32 * 1024 * 1024
    MAX_MEDIA_BYTES: PositiveInt = 16 * 1024 * 1024

    @field_validator("INBOXES")
    @classmethod
    def _refuse_unfit_names(cls, inboxes: dict[str, InboxSettings]) -> dict[str, InboxSettings]:
        for name in inboxes:
            if not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", name):
                raise ValueError(
                    f"{name!r} cannot name an inbox, as it is part of a URL. "
                    "Use up to 100 ASCII letters, digits, '_' and '-'."
                )
        if "user" in inboxes:
            raise ValueError("'user' cannot name an inbox: it starts signed-in users' session ids.")
        return inboxes
