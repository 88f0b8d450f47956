"""Takes new inbound items, in the order of arrival, to where they belong."""

import logging
from collections.abc import Callable
from datetime import timedelta

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from ...conf import get_settings
from ...db.clock import database_now
from ...db.errors import is_transient
from ...db.transactions import release_locks_if_frozen, writes
from ...engine.support.secrets import locate_error
from ...engine.wording import with_code
from ...models import InboundMessage, Message
from ...models.message import STAFF
from ...models.messaging.contact_id import lock_contact_ids
from ...outbox import receipts, waiting
from ...transports.events import Contact
from ...transports.inboxes import Inbox, describe_error, get_inbox, inbox_names
from ...transports.labels import excerpt
from ..contacts.identity import Directory, note_contact
from .as_text import contact_of, quoted, render
from .start_run import RETRY_SECONDS
from .takeover import after_reply, put_staff_in_charge

logger = logging.getLogger("thena_django")

BATCH = 25
#: For an item that has to wait for a send in flight, or for a lock.
POSTPONE_SECONDS = 0.25
#: How long an edit or a deletion waits for a message that it may have overtaken.
MAX_WAIT_FOR_ORIGINAL = timedelta(minutes=10)
Kind, Status = InboundMessage.Kind, InboundMessage.Status


def _unrouted() -> QuerySet[InboundMessage]:
    return InboundMessage.objects.filter(
        status=Status.NEW, due_at__lte=database_now(), inbox__in=inbox_names()
    )


@writes
def route_next() -> int:
    """Route a batch and return its size: 0 if there is none, or another worker is at it."""
    release_locks_if_frozen(get_settings().LEASE_SECONDS)
    if not lock_contact_ids(wait=False):
        return 0
    rows = _unrouted().order_by("pk").select_for_update(skip_locked=True, no_key=True)[:BATCH]
    for row in rows:
        _route(row)
    return len(rows)


def _route(row: InboundMessage) -> None:
    same = InboundMessage.objects.filter(pk=row.pk)
    try:
        with transaction.atomic():
            inbox = get_inbox(row.inbox)
            if row.attempts > 1:  # Its problem is the last attempt's.
                row.problem = ""
                same.update(attempts=0, **with_code("problem", ""))
            if not _ROUTERS[row.kind](inbox, row):
                same.update(due_at=database_now(POSTPONE_SECONDS))
    except Exception as error:
        if is_transient(error):
            raise
        logger.error("Inbound item %s is put off: %s", row.pk, locate_error(error))
        # The first time, it may only have lost a race with `send` for a new contact.
        problem = describe_error(row.inbox, error) if row.attempts else row.own_problem
        due_at = database_now(RETRY_SECONDS if row.attempts else 0)
        same.update(due_at=due_at, attempts=F("attempts") + 1, **with_code("problem", problem))


def _message(inbox: Inbox, row: InboundMessage) -> bool:
    if row.reply_to:
        row.conversation = Directory(inbox, row.business_id).open(contact_of(row), row.written_at)
    elif (original := _original_of(row)) and original.conversation:
        row.conversation = original.conversation.continued_in or original.conversation
    else:
        return _wait_for(original, row)
    row.admit(inbox.settings.DEBOUNCE_SECONDS)
    return True


def _edit(inbox: Inbox, row: InboundMessage) -> bool:
    """Pass an edit on as a message or, if its text cannot be read, leave a note of it."""
    if "placeholder_for" not in row.details or not row.reply_to:
        return _message(inbox, row)
    found = Directory(inbox, row.business_id).open(contact_of(row), row.written_at)
    if (conversation := waiting.try_lock(found.pk)) is None:
        return False
    row.conversation = conversation
    row.message = conversation.add_message(
        Message.Role.SYSTEM,
        f"The user edited {quoted(row)}. You cannot see the new text: ask before you rely on it.",
        is_injected=True,
    )
    row.finish()
    return True


def _echo(inbox: Inbox, row: InboundMessage) -> bool:
    """Record what staff wrote in the phone app, unless the service is repeating our message."""
    directory = Directory(inbox, row.business_id)
    known = directory.find(contact_of(row), row.written_at)
    if known and (receipts.is_in_flight(row, known) or not waiting.try_lock(known.pk)):
        return False
    if receipts.is_own_echo(row, known):
        row.delete()
        return True
    opened = directory.open(contact_of(row), row.written_at)
    if (conversation := waiting.try_lock(opened.pk)) is None:
        return False
    note_contact(conversation, contact_of(row))
    put_staff_in_charge(conversation, by=None)
    row.conversation = conversation
    row.message = conversation.add_message(Message.Role.ASSISTANT, render(row), name=STAFF)
    # Webhooks come late, so it may have been written before the contact's last message.
    wrote_at = conversation.contact_wrote_at
    after_reply(conversation, is_stale=bool(wrote_at and wrote_at > row.written_at))
    row.finish()
    return True


def _deletion(inbox: Inbox, row: InboundMessage) -> bool:
    if (original := _original_of(row)) is None or original.conversation is None:
        return _wait_for(original, row)
    going_on = original.conversation.continued_in or original.conversation
    if (conversation := waiting.try_lock(going_on.pk)) is None:
        return False
    original.refresh_from_db()
    if original.message:
        conversation.add_note(f"The user deleted their message {excerpt(original.message.content)}")
    else:  # The agent has not seen it, and need not.
        original.finish()
    row.conversation = conversation
    row.finish()
    return True


def _reaction(inbox: Inbox, row: InboundMessage) -> bool:
    row.conversation = Directory(inbox, row.business_id).find(contact_of(row), row.written_at)
    row.finish()
    return True


def _id_change(inbox: Inbox, row: InboundMessage) -> bool:
    directory = Directory(inbox, row.business_id)
    row.conversation = directory.change_ids(contact_of(row), Contact(**row.details), row.written_at)
    row.finish()
    return True


def _original_of(row: InboundMessage) -> InboundMessage | None:
    return InboundMessage.objects.filter(
        inbox=row.inbox, business_id=row.business_id, external_id=row.about_id, kind=Kind.MESSAGE
    ).first()


def _wait_for(original: InboundMessage | None, row: InboundMessage) -> bool:
    """Put off an edit or a deletion whose message is in no conversation yet."""
    if original and original.status == Status.NEW:
        return False
    if timezone.now() - row.received_at < MAX_WAIT_FOR_ORIGINAL:
        InboundMessage.objects.filter(pk=row.pk).update(due_at=database_now(RETRY_SECONDS))
    else:  # It is about something that the business wrote, or that we never had.
        row.delete()
    return True


#: Each returns False to be called again in a moment.
_ROUTERS: dict[str, Callable[[Inbox, InboundMessage], bool]] = {
    Kind.MESSAGE: _message,
    Kind.EDIT: _edit,
    Kind.ECHO: _echo,
    Kind.DELETION: _deletion,
    Kind.REACTION: _reaction,
    Kind.ID_CHANGE: _id_change,
    Kind.RECEIPT: receipts.apply,
}
