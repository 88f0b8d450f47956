"""Silencing the bot in a conversation, of an inbox or of any other kind."""

from typing import Any

from django.utils import timezone

from ...conf import get_settings
from ...db.clock import database_now
from ...db.transactions import writes
from ...engine.ambient import current_tenant
from ...engine.errors import InvalidInput
from ...engine.support.values import clean_identifier
from ...execution import queue, transitions
from ...execution.changes import announce_change
from ...models import Conversation, Run
from ...outbox.waiting import start_waiting


class UnknownConversation(InvalidInput, LookupError):
    """No conversation has that session id, or it was erased."""


def lock_conversation(which: Conversation | str, tenant: str | None = None) -> Conversation:
    """Lock and return the conversation or, if it was united with another, that one."""
    rows = Conversation.objects.all()
    if isinstance(which, Conversation):
        rows = rows.filter(pk=which.pk)
    elif isinstance(which, str):
        rows = rows.filter(session_id=clean_identifier(which))
        if tenant is not None or current_tenant():
            rows = rows.filter(tenant=current_tenant() if tenant is None else tenant)
    else:
        raise InvalidInput(f"Give a Conversation or a session id, not {type(which).__name__}.")
    going_on = rows.filter(continued_in=None).select_for_update(no_key=True)
    if not (found := list(going_on.order_by("pk")[:2])):
        if successor := rows.values_list("continued_in", flat=True).first():
            return lock_conversation(Conversation(pk=successor))
        raise UnknownConversation("There is no such conversation.")
    if len(found) > 1:
        raise InvalidInput("Several tenants have that session id. Pass tenant=.")
    return found[0]


def silence_bot(conversation: Conversation, by: Any = None) -> None:
    """Keep runs from beginning, and restart the idle time. The caller holds the lock."""
    seconds = _idle_seconds(conversation)
    Conversation.objects.filter(pk=conversation.pk).update(
        hold_expires_at=database_now(seconds) if seconds else None, last_active_at=timezone.now()
    )
    if conversation.is_held:
        return
    conversation.change(
        held_at=timezone.now(), hold_number=conversation.last_number, is_left_to_bot=False
    )
    unbegun = queue.queued_in([conversation]).filter(exchange=None, left_exchange=0)
    for queued in unbegun.filter(run_at=None, retries=0, from_site=False):
        run = transitions.lock_run(queued.pk)
        if not run.is_finished:  # What the contact wrote is now for staff to read.
            run.messages.update(exchange=conversation.take_number())
            transitions.request_stop(run, Run.EndCause.HELD, by)
            announce_change(run)
            start_waiting(conversation)


def has_idle_time() -> bool:
    settings = get_settings()
    of_inboxes = (inbox.IDLE_HAND_BACK_SECONDS for inbox in settings.INBOXES.values())
    return bool(settings.IDLE_HAND_BACK_SECONDS) or any(of_inboxes)


def release_idle() -> None:
    """Hand back the conversations whose takeover has expired.

    This is only for staff to see: a message that arrives ends an expired takeover by itself.
    """
    if has_idle_time() and Conversation.objects.held_too_long().exists():
        _release_idle()


@writes
def _release_idle() -> None:
    idle = Conversation.objects.held_too_long().select_for_update(skip_locked=True, no_key=True)
    for conversation in idle[:100]:
        conversation.release()


def _idle_seconds(conversation: Conversation) -> float | None:
    settings = get_settings()
    inbox = settings.INBOXES.get(conversation.inbox)
    return (inbox and inbox.IDLE_HAND_BACK_SECONDS) or settings.IDLE_HAND_BACK_SECONDS
