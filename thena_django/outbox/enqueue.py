"""Puts texts in the outbox, in the transaction that decided to send them."""

from dataclasses import asdict
from typing import Any

from django.utils.translation import gettext as _

from ..db.clock import database_now
from ..models import Conversation, OutboundMessage
from ..runtime.notify import wake_on_commit
from ..runtime.topics import OUTBOUND
from ..transports.base import Template
from ..transports.inboxes import get_inbox
from .split import split

Origin, Status = OutboundMessage.Origin, OutboundMessage.Status
#: What staff silence by taking over.
FROM_THE_BOT = (Origin.BOT, Origin.FALLBACK)


def parts_of(
    conversation: Conversation,
    origin: str,
    text: str,
    template: Template | None = None,
    **links: Any,
) -> list[OutboundMessage]:
    """Unsaved rows; none if there is nothing to say. Staff write in WhatsApp's own formatting."""
    transport = get_inbox(conversation.inbox).transport
    if template:
        texts, links = [text], links | {"template": asdict(template)}
    else:
        formatted = text if origin == Origin.STAFF else transport.format(text) or text
        texts = split(formatted, transport.max_length)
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


def cancelled() -> dict[str, Any]:
    """The columns of a reply that is not sent, because staff hold its conversation."""
    return {"status": Status.CANCELLED, "due_at": None, "error": _("Staff had taken over.")}
