"""The interface between an inbox and a messaging service."""

import hmac
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed

from ..engine.errors import ThenaError
from ..engine.messages import File, Image
from ..engine.support.secrets import MASK
from ..engine.wording import Code
from .content import Buttons, Choices, Menu, Template
from .events import Contact, Event, Incoming
from .whatsapp_markup import to_whatsapp

#: Meta's business-scoped ids, and the "LIDs" of WhatsApp Web.
_WHATSAPP_USER_ID = re.compile(r"[A-Z]{2}\.[A-Za-z0-9.]{1,140}|[0-9]{1,30}@lid")


class TransportError(ThenaError):
    """A request that the service did not carry out. If `transient`, it may work later."""

    def __init__(self, message: str, *, code: str = "", transient: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.transient = transient


class OutcomeUnknown(TransportError):
    """A request that left, with nothing to say whether the service acted on it."""

    def __init__(self, message: str, *, code: str = "") -> None:
        super().__init__(message, code=code, transient=True)


@dataclass(frozen=True, kw_only=True)
class Outgoing:
    business_id: str
    to: str
    #: Formatted, and within `max_length`.
    text: str
    template: Template | None
    reference: str
    #: Only if the transport `has_choices`. They go under `text`.
    choices: Buttons | Menu | None = None
    #: Only if it `has_files`. `text` is then its caption, and may be empty.
    file: Image | File | None = None


class Transport(ABC):
    """The base class of a messaging service's client.

    It is built from an inbox's `OPTIONS`, and shared by threads and event loops. `format` and
    `is_user_id` follow WhatsApp until they are overridden.
    """

    #: Of one message, in UTF-16 code units.
    max_length = 4096
    #: Of the text that goes with choices or with a file.
    max_caption_length = 1024
    #: Without these, `send` gets their plain-text form.
    has_choices = False
    has_files = False
    has_templates = False
    #: For how long after the contact's last message it takes more than templates. None is always.
    reply_window: timedelta | None = None
    #: The number from which `send()` writes first. None if it is not known.
    default_business_id: str | None = ""

    @abstractmethod
    def verify(self, request: HttpRequest, body: bytes) -> bool:
        """Return whether the service sent this request."""

    @abstractmethod
    def parse(self, body: bytes) -> Iterable[Event]:
        """Return every item of a verified request. Leave out what is of no use, such as groups."""

    @abstractmethod
    async def send(self, outgoing: Outgoing) -> str:
        """Make one attempt and return the service's id for the message, or raise TransportError.

        Any other exception counts as an unknown outcome.
        """

    def check(self) -> list[str]:
        """Return what is wrong with the options, for the system check."""
        return []

    def check_content(self, content: Choices | Image | File | Template) -> None:
        """Raise InvalidInput if the service would refuse this. It is asked before it is stored."""
        return

    def handshake(self, request: HttpRequest) -> HttpResponse:
        """Answer a GET, with which some services test the webhook's URL."""
        return HttpResponseNotAllowed(["POST"])

    def format(self, markdown: str) -> str:
        return to_whatsapp(markdown)

    def is_user_id(self, to: str) -> bool:
        """Return whether the `to` of `send()` is one of the service's ids for a person."""
        return bool(_WHATSAPP_USER_ID.fullmatch(to))

    async def identify(self, incoming: Incoming) -> Contact:
        """Return the whole contact of a message that `needs_lookup`. Its webhook waits for this."""
        return incoming.contact

    def redact(self, text: str) -> str:
        """Take credentials out of a payload or an error before it is stored."""
        return text

    async def show_typing(self, business_id: str, to: str, message_id: str) -> None:
        """Show that an answer to `message_id` is being written."""
        return

    async def fetch_media(self, business_id: str, reference: Any, max_bytes: int) -> bytes:
        """Return the file for `Media.reference`, or raise TransportError."""
        raise TransportError(Code.NO_MEDIA_SUPPORT())


def is_secret(given: str, expected: str) -> bool:
    """Compare with a secret in constant time. Nothing matches a secret that was left empty."""
    return bool(expected) and hmac.compare_digest(
        given.encode(errors="replace"), expected.encode(errors="replace")
    )


def hide(text: str, *secrets: str) -> str:
    for secret in filter(None, secrets):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)
    return text
