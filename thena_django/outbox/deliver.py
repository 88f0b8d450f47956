"""Sends the outbox: in order for each contact, and never twice.

A row is committed as "sending" before its request leaves, so a crash makes it "unknown".
"""

import asyncio
import logging
import random
from typing import Any

from django.db.models import Exists, OuterRef, Q

from ..conf import get_settings
from ..db.clock import database_now
from ..db.compiled import compiled_query
from ..db.transactions import release_locks_if_frozen, writes
from ..engine.support.secrets import locate_error
from ..engine.support.values import clean_identifier
from ..engine.wording import Code, text_of, with_code
from ..models import Conversation, OutboundMessage
from ..models.contact_columns import MAX_LENGTH
from ..models.messaging.outbound_message import OutboundMessageQuerySet
from ..notices.events import note_send
from ..notices.kinds import SEND_DELAYED, SEND_FAILED
from ..telemetry.messages import sending, with_traceparents
from ..transports.base import OutcomeUnknown, TransportError
from ..transports.inboxes import describe_error, fault_of, get_inbox, inbox_names
from . import waiting
from .enqueue import FROM_THE_BOT, Status
from .outgoing import outgoing_of
from .replies import cancel_unsent

logger = logging.getLogger("thena_django")

#: The waits are 1, 4, 16, 64 and 256 seconds, and then 300: 26 minutes in all.
MAX_ATTEMPTS = 10
#: Staff are told when this one fails too, some 20 seconds after the first.
LATE_ATTEMPT = 4
RETRY_SECONDS = 1.0
MAX_RETRY_SECONDS = 300
PATIENCE_SECONDS = 65
#: Between looks at an inbox that cannot be built.
BROKEN_INBOX_SECONDS = 5.0


def is_any_due(within_seconds: float = 0) -> bool:
    return bool(_first_unsent(within_seconds, 1, False, inboxes=inbox_names()))


@compiled_query
def _first_unsent(within_seconds: float, limit: int, locks: bool, *, inboxes: Any) -> Any:
    """Each conversation's first row, if it is due, or has been "sending" for too long."""
    unfinished = OutboundMessage.objects.unfinished()
    ahead = unfinished.filter(
        Q(pk__lt=OuterRef("pk")) | Q(status=Status.SENDING), conversation=OuterRef("conversation")
    )
    is_ours = Conversation.objects.filter(pk=OuterRef("conversation"), inbox__in=inboxes)
    rows = unfinished.filter(
        Q(status=Status.SENDING) | ~Exists(ahead),
        Exists(is_ours),
        due_at__lte=database_now(within_seconds),
    )
    rows = rows.select_for_update(skip_locked=True, no_key=True) if locks else rows
    return rows.order_by("due_at", "pk").values("id")[:limit]


@writes
def claim(limit: int) -> list[OutboundMessage]:
    release_locks_if_frozen(get_settings().LEASE_SECONDS)
    if not (ids := [row["id"] for row in _first_unsent(0, limit, True, inboxes=inbox_names())]):
        return []
    due = OutboundMessage.objects.filter(pk__in=ids).select_related("conversation").order_by("pk")
    claimed = []
    for row in with_traceparents(due):
        same = OutboundMessage.objects.filter(pk=row.pk)
        if row.status == Status.SENDING:
            same.mark_unknown(Code.WORKER_LOST(), row.error_code)
            note_send(SEND_FAILED, row, Status.UNKNOWN)
        elif successor := row.conversation.continued_in_id:
            # It takes its turn there, with that conversation's address and takeover.
            unsent = row.conversation.outbound_messages.filter(status=Status.PENDING)
            unsent.update(conversation=successor)
        elif fault := fault_of(row.conversation.inbox):
            problem = describe_error(row.conversation.inbox, fault)
            if row.error != problem:
                note_send(SEND_DELAYED, row, Status.PENDING)
                logger.error("Outbound message %s is put off: %s", row.pk, locate_error(fault))
            same.update(due_at=database_now(BROKEN_INBOX_SECONDS), **with_code("error", problem))
        elif (
            row.origin in FROM_THE_BOT
            and row.conversation.taken_over_at
            and not row.survives_takeover
        ):
            cancel_unsent(same)
        else:
            row.attempts += 1
            claimed.append(row)
    OutboundMessage.objects.filter(pk__in=[row.pk for row in claimed]).start_sending(
        PATIENCE_SECONDS + 5
    )
    return claimed


async def attempt(row: OutboundMessage) -> str | TransportError:
    """Send the row. Return the service's id for the message, or why there is none."""
    conversation, inbox = row.conversation, get_inbox(row.conversation.inbox)
    if not conversation.reply_to:
        return TransportError(Code.NUMBER_REASSIGNED())
    try:
        with sending(row):
            async with asyncio.timeout(PATIENCE_SECONDS):
                return str(await inbox.transport.send(await outgoing_of(row)))
    except TransportError as error:
        error.args = (inbox.describe(error),)
        return error
    except Exception as error:
        return OutcomeUnknown(inbox.describe(error))


@writes
def record_outcome(row: OutboundMessage, outcome: str | TransportError) -> bool:
    """Store how the attempt went. False means that its conversation is locked: call again."""
    may_end_wait = row.conversation.asked_at and isinstance(outcome, str)
    conversation = waiting.try_lock(row.conversation_id) if may_end_wait else None
    if may_end_wait and conversation is None:
        return not Conversation.objects.filter(pk=row.conversation_id).exists()
    # A delivery status may have overtaken the answer, and then knows better.
    same = OutboundMessage.objects.unanswered().filter(reference=row.reference)
    if isinstance(outcome, str):
        same.advance(Status.SENT, clean_identifier(outcome)[:MAX_LENGTH])
    else:
        record_failure(same, row, outcome, row.external_id)
    if conversation:
        waiting.review_wait(conversation)
    return True


def record_failure(
    same: OutboundMessageQuerySet, row: OutboundMessage, error: TransportError, external_id: str
) -> None:
    """Try `row` again or give it up. `same` selects it, if it is still as it was read."""
    text, code = text_of(error), clean_identifier(str(error.code))[:32]
    if isinstance(error, OutcomeUnknown):
        status = Status.UNKNOWN
        is_news = same.mark_unknown(text, code)
    elif error.transient and row.attempts < MAX_ATTEMPTS:
        wait = min(RETRY_SECONDS * 4 ** (row.attempts - 1), MAX_RETRY_SECONDS)
        if same.retry(text, code, wait * random.uniform(1, 1.25)) and row.attempts == LATE_ATTEMPT:
            note_send(SEND_DELAYED, row, Status.PENDING, code)
        return
    else:
        status = Status.FAILED
        is_news = same.fail(text, code, external_id)
    if is_news:
        note_send(SEND_FAILED, row, status, code)
    extra = {"run_id": str(row.run_id or "")}
    logger.warning("Outbound message %s is %s (%s).", row.pk, status, error.code, extra=extra)
