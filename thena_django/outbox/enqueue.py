"""Puts texts in the outbox, in the transaction that decided to send them."""

from dataclasses import asdict
from typing import Any

from ..db.clock import database_now
from ..engine.support.chunks import chunks
from ..models import Conversation, OutboundMessage
from ..notices.events import note_send
from ..notices.kinds import SEND_FAILED
from ..runtime.notify import wake_on_commit
from ..runtime.topics import OUTBOUND
from ..transports.base import Template
from ..transports.inboxes import get_inbox
from .formatting import format_text

Origin, Status = OutboundMessage.Origin, OutboundMessage.Status
#: What staff silence by taking over.
FROM_THE_BOT = (Origin.BOT, Origin.FALLBACK, Origin.NOTICE)

#: Best first: a paragraph, a line, a sentence, a word.
_BREAKS = (r"\n\s*\n", r"\n", r"[.!?…]\s|[。！？]", r"\s")


def parts_of(
    conversation: Conversation,
    origin: str,
    text: str,
    template: Template | None = None,
    **links: Any,
) -> list[OutboundMessage]:
    """Build the unsaved rows for a text; none if there is nothing to say.

    Staff write in WhatsApp's own formatting, so their text is not converted.
    """
    inbox = get_inbox(conversation.inbox)
    if template:
        texts, links = [text], links | {"template": asdict(template)}
    else:
        formatted = text if origin == Origin.STAFF else format_text(inbox, text) or text
        texts = split(formatted, inbox.transport.max_length)
    return [
        OutboundMessage(
            conversation=conversation, origin=origin, text=part, due_at=database_now(), **links
        )
        for part in texts
    ]


def enqueue(parts: list[OutboundMessage]) -> None:
    if parts:
        OutboundMessage.objects.bulk_create(parts)
        wake_on_commit(OUTBOUND)
    for part in parts:
        if part.status == Status.FAILED:
            note_send(SEND_FAILED, part, part.status)


def split(text: str, limit: int) -> list[str]:
    """Return parts of at most `limit` UTF-16 code units, the strictest way to count an emoji."""
    return list(chunks(text.strip(), limit, _BREAKS, utf16=True, fence="```"))
