"""The keys of `THENA` for web chats."""

import re
from decimal import Decimal
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, field_validator

from .messaging import OutageWait, Text
from .section import Importable, Section

#: What a chat's session ids begin with, before its name. No inbox's name has a dot.
SESSION_PREFIX = "chat."
RATE_PATTERN = r"^[1-9]\d*/[smhd]$"
_SECONDS = {"s": 1, "m": 60, "h": 60 * 60, "d": 24 * 60 * 60}

Rates = Annotated[
    list[Annotated[str, Field(pattern=RATE_PATTERN)]],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given or []),
]


def parse_rate(rate: str) -> tuple[int, int]:
    """Return how many a rate such as "60/m" allows, and in how many seconds."""
    count, _slash, unit = rate.partition("/")
    return int(count), _SECONDS[unit]


class MessageLimits(NamedTuple):
    length: int
    files: int
    #: Of the files together.
    file_bytes: int


class ChatSettings(Section):
    WORKFLOW: str
    #: `function(request)`, which returns an `Identity`, or None to refuse the visitor.
    IDENTIFY: Importable | None = None
    #: `function(request, token)`, asked before an anonymous visitor's first message.
    CAPTCHA: Importable | None = None
    OUTAGE_WAIT_SECONDS: OutageWait = 900

    TITLE: Text = ""
    GREETING: Text = ""
    SUGGESTIONS: list[Text] = []
    #: What visitors read while a tool, step or agent is at work, by its name.
    ACTIVITIES: dict[str, Text] = {}
    RATINGS: bool = True

    VISITOR_RATE_LIMIT: Rates = ["15/m", "200/d"]
    ADDRESS_RATE_LIMIT: Rates = ["60/m", "500/d"]
    #: One visitor's readings of their conversation, in each process.
    READ_RATE_LIMIT: Annotated[str, Field(pattern=RATE_PATTERN)] | None = "600/m"
    #: The proxies in front of the site that each add to X-Forwarded-For.
    TRUSTED_PROXIES: NonNegativeInt = 0
    MAX_DAILY_MESSAGES: NonNegativeInt | None = 2_000
    MAX_DAILY_COST_USD: Decimal | None = Field(default=None, ge=0)
    MAX_MESSAGE_LENGTH: PositiveInt = 4_000
    #: In one message. With 0, the chat takes none.
    MAX_FILES: NonNegativeInt = 4
    MAX_FILE_BYTES: PositiveInt = 10 * 1024 * 1024
    #: From one address, in 24 hours.
    MAX_DAILY_FILE_BYTES: PositiveInt = 100 * 1024 * 1024


class WebChatSettings(Section):
    CHATS: dict[str, ChatSettings] = {}
    #: As a chat's IDENTIFY, for the runs that signed-in users start by the API and its socket.
    API_IDENTIFY: Importable | None = None

    @field_validator("CHATS")
    @classmethod
    def _refuse_unfit_chats(cls, chats: dict[str, ChatSettings]) -> dict[str, ChatSettings]:
        for name in chats:
            if not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", name):
                raise ValueError(
                    f"{name!r} cannot name a chat, as it is part of a URL. "
                    "Use up to 100 ASCII letters, digits, '_' and '-'."
                )
        return chats
