"""Matches what the service reports about our own messages to their rows in the outbox."""

from contextlib import suppress
from uuid import UUID

from django.db.models import Q, QuerySet

from ..db.clock import database_now
from ..engine.wording import Code, joined
from ..models import Conversation, InboundMessage, OutboundMessage
from ..transports.base import TransportError
from ..transports.inboxes import Inbox
from . import waiting
from .deliver import record_failure
from .enqueue import Status


def apply(inbox: Inbox, receipt: InboundMessage) -> bool:
    """Apply a delivery status to its row in the outbox.

    False means that it must wait: it may be about a send whose id we have yet to learn,
    or its conversation is locked.
    """
    must_wait = is_in_flight(receipt)  # Asked first: the send may end between the two queries.
    details, is_it = receipt.details, Q(external_id=receipt.about_id)
    with suppress(ValueError):
        is_it |= Q(reference=UUID(details["reference"]))
    row = _sent_by(receipt).filter(is_it).select_for_update(no_key=True, of=["self"]).first()
    if row is None and must_wait:
        return False
    said = inbox.describe(TransportError(details["error"] or Code.NO_REASON()))
    if row is None and details["status"] == Status.FAILED:
        receipt.finish(Code.STRAY_FAILURE(error=joined(details["error_code"], said)))
        return True
    if row:
        error = TransportError(said, code=details["error_code"], transient=details["is_transient"])
        if not _advance(row, details["status"], receipt.about_id, error):
            return False
    receipt.delete()  # A repeat changes nothing, so it need not be remembered.
    return True


def is_in_flight(item: InboundMessage, within: Conversation | None = None) -> bool:
    """Whether a send that began before the item came is still waiting for its answer."""
    rows = OutboundMessage.objects.filter(conversation=within) if within else _sent_by(item)
    return rows.filter(
        status=Status.SENDING, due_at__gt=database_now(), attempted_at__lte=item.received_at
    ).exists()


def is_own_echo(echo: InboundMessage, conversation: Conversation | None) -> bool:
    """Return whether the service is repeating our message. The caller holds the lock."""
    if _sent_by(echo).filter(external_id=echo.external_id).exists():
        return True
    unsure = OutboundMessage.objects.filter(status=Status.UNKNOWN, text=echo.text)
    if row := echo.text and conversation and unsure.filter(conversation=conversation).first():
        _advance(row, Status.SENT, echo.external_id, None)
    return bool(row)


def _sent_by(item: InboundMessage) -> QuerySet[OutboundMessage]:
    return OutboundMessage.objects.filter(
        conversation__inbox=item.inbox, conversation__business_id=item.business_id
    )


def _advance(
    row: OutboundMessage, status: str, external_id: str, error: TransportError | None
) -> bool:
    """Move the row on. False means that its conversation is locked, and nothing was done."""
    if not row.is_before(status):
        return True
    may_change_wait = status == Status.FAILED or row.status not in row.HAS_LEFT
    conversation = waiting.try_lock(row.conversation_id) if may_change_wait else None
    if may_change_wait and conversation is None:
        return False
    same = OutboundMessage.objects.filter(pk=row.pk)
    if error and status == Status.FAILED:
        record_failure(same, row, error, external_id)
    else:
        same.advance(status, external_id)
    if conversation:
        waiting.review_wait(conversation)
    return True
