"""`THENA["INBOXES"]`, with their back ends built."""

from dataclasses import dataclass

from ..conf import build_backend, from_settings, get_settings
from ..conf.functions import get_mask
from ..conf.messaging import InboxSettings
from ..engine.errors import InvalidInput, did_you_mean
from ..engine.support.secrets import error_text, summarise_error
from ..engine.support.values import clean_text
from ..engine.wording import keep_code
from ..providers.transcription import Transcriber
from .base import Transport, TransportError

MAX_ERROR_LENGTH = 1_000


class UnknownInbox(InvalidInput, LookupError):
    """`THENA["INBOXES"]` has no such name."""


@dataclass(frozen=True)
class Inbox:
    name: str
    settings: InboxSettings
    transport: Transport
    transcriber: Transcriber | None

    @property
    def is_custom(self) -> bool:
        """Whether its transport is the site's code, which stays off reserved threads."""
        return not type(self.transport).__module__.startswith(f"{__package__}.")

    def fixed_replies(self) -> set[str]:
        """What the inbox says in place of an agent, on any of its numbers."""
        numbers = [self.settings, *map(self.for_number, self.settings.NUMBERS)]
        names = ("FALLBACK_REPLY", "HAND_OFF_REPLY", "OUTAGE_REPLY")
        return {str(getattr(number, name)) for number in numbers for name in names}

    def for_number(self, business_id: str) -> InboxSettings:
        if (own := self.settings.NUMBERS.get(business_id)) is None:
            return self.settings
        return self.settings.model_copy(update={k: v for k, v in own if v is not None})

    def describe(self, error: BaseException) -> str:
        """Describe an error for staff, without secrets."""
        said, mask = error_text(error), get_mask()
        is_plain = isinstance(error, TransportError)  # Its class would tell staff nothing.
        text = mask(clean_text(said)) if is_plain else summarise_error(error, mask)
        return keep_code(said, self.transport.redact(text)[:MAX_ERROR_LENGTH])


def inbox_names() -> list[str]:
    return list(get_settings().INBOXES)


@from_settings
def get_inbox(name: str) -> Inbox:
    if (settings := get_settings().INBOXES.get(name)) is None:
        raise UnknownInbox(f"There is no inbox {name!r:.100}. {did_you_mean(name, inbox_names())}")
    key, transcriber = f"THENA['INBOXES'][{name!r}]", None
    if settings.TRANSCRIBER:
        transcriber = build_backend(settings.TRANSCRIBER, Transcriber, f"{key}['TRANSCRIBER']")
    return Inbox(name, settings, build_backend(settings, Transport, key), transcriber)


def fault_of(name: str) -> Exception | None:
    """Return the error that keeps the inbox from being built, if any.

    Its work then waits, and the other inboxes go on.
    """
    try:
        get_inbox(name)
    except Exception as error:
        return error
    return None


def describe_error(name: str, error: BaseException) -> str:
    """Describe an error as `Inbox.describe` does, even if the inbox cannot be built."""
    if fault_of(name):
        return summarise_error(error, get_mask())[:MAX_ERROR_LENGTH]
    return get_inbox(name).describe(error)
