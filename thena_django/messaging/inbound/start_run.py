"""Gives a contact's messages to the agent once the burst is over, or else leaves them for staff."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import Count, Max, Min, Q
from django.utils import timezone

from ...conf import from_settings, get_settings
from ...db.clock import database_now
from ...db.compiled import compiled_query, instance_from
from ...db.errors import is_transient
from ...db.transactions import release_locks_if_frozen, writes
from ...engine.errors import LimitExceeded
from ...engine.support.secrets import locate_error
from ...engine.wording import with_code
from ...execution.intake.enqueue import accept
from ...execution.intake.request import RunOptions, read_request
from ...models import Conversation, InboundMessage, Message
from ...outbox.enqueue import split
from ...outbox.outage_notice import notify_behind_parked_runs
from ...outbox.waiting import is_for_staff
from ...telemetry.messages import continuing
from ...transports.inboxes import Inbox, describe_error, get_inbox, inbox_names
from ..contacts.identity import note_contact
from .as_text import contact_of, render

logger = logging.getLogger("thena_django")

#: A contact who never pauses is answered this long after the first message was due.
MAX_EXTRA_SECONDS = 20
#: When the conversation's queue is full, or its workflow cannot be started.
RETRY_SECONDS = 5.0
Status = InboundMessage.Status


@dataclass(frozen=True)
class Typing:
    """A typing indicator, for a contact whose answer is on its way."""

    inbox: Inbox
    business_id: str
    to: str
    message_id: str

    async def show(self) -> None:
        with suppress(Exception):  # It is a courtesy: the reply will tell if the service is down.
            await self.inbox.transport.show_typing(self.business_id, self.to, self.message_id)


def due_conversations() -> list[int]:
    return [row["conversation"] for row in _due_bursts("inbox__in", value=inbox_names())]


@compiled_query
def _due_bursts(lookup: str, *, value: Any) -> Any:
    waiting = InboundMessage.objects.unfinished().filter(
        conversation__isnull=False, **{lookup: value}
    )
    bursts = waiting.values("conversation").annotate(
        first=Min("due_at"),
        last=Max("due_at"),
        fetching=Count("pk", filter=Q(status=Status.FETCHING)),
    )
    is_over = Q(last__lte=database_now()) | Q(first__lte=database_now(-MAX_EXTRA_SECONDS))
    return bursts.filter(is_over, fetching=0).order_by("first").values("conversation")


@writes
def answer(conversation_ids: list[int]) -> list[Typing]:
    """Start runs for the conversations' waiting messages, and return the indicators to show.

    One transaction starts a run and marks its messages done, so each goes exactly once. Runs that
    are committed together are also claimed and journalled together, at less cost.
    """
    release_locks_if_frozen(get_settings().LEASE_SECONDS)
    rows = Conversation.objects.filter(pk__in=conversation_ids)
    locked = {each.pk: each for each in rows.select_for_update(skip_locked=True, no_key=True)}
    # Asked again, as another worker may have been quicker.
    due = [row["conversation"] for row in _due_bursts("conversation_id__in", value=list(locked))]
    indicators = [typing for pk in due if (typing := _try_to_answer(locked[pk]))]
    notify_behind_parked_runs(due)
    return indicators


def _try_to_answer(conversation: Conversation) -> Typing | None:
    """Answer a conversation, or put its messages off if that fails.

    Its fault must not undo the others, nor keep it at the head of the queue.
    """
    try:
        with transaction.atomic():
            return _answer(conversation)
    except Exception as error:
        if is_transient(error):
            raise
        put_off(list(conversation.inbound_messages.filter(status=Status.READY)), error)
        return None


def _answer(conversation: Conversation) -> Typing | None:
    if not (rows := _take_ready(conversation)):
        return None
    if is_for_staff(conversation):
        _store_for_staff(conversation, rows)
        return None
    inbox = get_inbox(conversation.inbox)
    if not _start(inbox, conversation, rows) or not inbox.settings.TYPING_INDICATOR:
        return None
    message_id = rows[-1].details.get("placeholder_for") or rows[-1].external_id
    return Typing(inbox, conversation.business_id, conversation.reply_to, message_id)


def leave_for_staff(conversation: Conversation) -> bool:
    """Put the messages that wait, if any do, in the history now. The caller holds the lock."""
    _store_for_staff(conversation, rows := _take_ready(conversation))
    return bool(rows)


@compiled_query
def _ready(*, within: Any) -> Any:
    rows = InboundMessage.objects.filter(conversation_id=within, status=Status.READY.value)
    return rows.order_by("written_at", "pk").values()


def _take_ready(conversation: Conversation) -> list[InboundMessage]:
    if rows := [instance_from(InboundMessage, row) for row in _ready(within=conversation.pk)]:
        for contact in dict.fromkeys(map(contact_of, rows)):
            note_contact(conversation, contact)
        wrote_at = min(rows[-1].written_at, timezone.now())
        conversation.change(
            contact_wrote_at=max(wrote_at, conversation.contact_wrote_at or wrote_at)
        )
    return [row for row in rows if not _drop_if_replaced(row)]


def _drop_if_replaced(row: InboundMessage) -> bool:
    """Delete a placeholder whose real message has come."""
    if not (real_id := row.details.get("placeholder_for")):
        return False
    real = InboundMessage.objects.filter(
        inbox=row.inbox, business_id=row.business_id, external_id=real_id
    )
    return real.exists() and bool(row.delete())


def _store_for_staff(conversation: Conversation, rows: list[InboundMessage]) -> None:
    for row in rows:
        _finish(row, conversation.add_message(Message.Role.USER, render(row)).pk)


def _start(inbox: Inbox, conversation: Conversation, rows: list[InboundMessage]) -> bool:
    """Pass the messages to a run, and return whether the first got through.

    One that cannot waits, with those behind it.
    """
    for done, row in enumerate(rows):
        try:
            with transaction.atomic(), continuing(row):
                _finish(row, _accept(inbox, conversation, render(row)))
        except Exception as error:
            if is_transient(error):
                raise
            put_off(rows[done:], error)
            return done > 0
    return True


def _accept(inbox: Inbox, conversation: Conversation, text: str) -> int | None:
    settings, limit = inbox.for_number(conversation.business_id), get_settings().MAX_MESSAGE_LENGTH
    options = RunOptions(
        session_id=conversation.session_id,
        tenant=conversation.tenant,
        phone_number=conversation.phone_number,
        contact_name=conversation.contact_name,
        on_busy="merge",
    )
    data = _checked_data(inbox.name, conversation.business_id)
    accepted = [
        accept(read_request(settings.WORKFLOW, part, options, checked_data=data))
        for part in split(text, limit)
    ]
    return accepted[0].message_id


@from_settings
def _checked_data(inbox: str, business_id: str) -> dict[str, Any]:
    """The inbox's DATA. It is validated once, as a `data_class` is the site's code."""
    settings = get_inbox(inbox).for_number(business_id)
    return read_request(settings.WORKFLOW, "?", {"data": settings.DATA}).data


def _finish(row: InboundMessage, message_id: int | None) -> None:
    row.message_id = message_id
    if message_id and "file" in row.details:
        Message.objects.filter(pk=message_id).update(has_files=True)
    if not row.finish():  # Raised, so that the message that was made of it is rolled back.
        raise InboundMessage.DoesNotExist(f"Inbound item {row.pk} is gone, or is done already.")


def put_off(rows: list[InboundMessage], error: Exception) -> None:
    """Schedule the rows for a retry. Until one gets through, staff see the error as its problem."""
    for row in rows:
        if "problem_before" not in row.details:
            level = logging.WARNING if isinstance(error, LimitExceeded) else logging.ERROR
            logger.log(level, "Inbound item %s is put off: %s", row.pk, locate_error(error))
        InboundMessage.objects.filter(pk=row.pk).update(
            due_at=database_now(RETRY_SECONDS),
            details=row.details | with_code("problem_before", row.own_problem),
            **with_code("problem", describe_error(row.inbox, error)),
        )
