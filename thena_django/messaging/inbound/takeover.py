"""Puts a person in charge of a conversation, with the messages that were on their way."""

from typing import Any

from django.db.models import Q
from django.utils import timezone

from ...execution import queue, transitions
from ...execution.changes import announce_change
from ...models import Conversation, Run
from ...outbox import waiting
from ...outbox.enqueue import FROM_THE_BOT, Status
from ...outbox.replies import cancel_unsent
from ..contacts.takeover import silence_bot
from .start_run import leave_for_staff

_TAKEN_OVER_NOTE = "A member of staff took over. Until they hand back, the answers are theirs."


def put_staff_in_charge(conversation: Conversation, *, by: Any) -> bool:
    """Put a person in charge. The caller holds the lock.

    Return whether messages of the contact joined the history only now, so that nobody read them.
    """
    waiting.adopt_wait(conversation)
    silence_bot(conversation, by)
    has_unread = is_unanswered = leave_for_staff(conversation)
    if conversation.taken_over_at is None:
        is_unanswered |= _cancel_bot_answers(conversation, by)
        conversation.change(taken_over_at=timezone.now())
        conversation.add_note(_TAKEN_OVER_NOTE, by)
    if by:
        conversation.change(held_by_id=by.pk, assigned_to_id=conversation.assigned_to_id or by.pk)
    if is_unanswered:
        waiting.start_waiting(conversation)
    return has_unread


def after_reply(conversation: Conversation, *, is_stale: bool) -> None:
    """Bring the wait up to date, once a person's reply is in the history and the outbox.

    A stale reply was written without the contact's last message, so it does not answer it.
    """
    if not is_stale:
        waiting.review_wait(conversation)
    elif conversation.waiting_since:
        waiting.start_waiting(conversation)


def _cancel_bot_answers(conversation: Conversation, by: Any) -> bool:
    """Abort the runs at work on a message, and cancel unsent replies.

    Return whether the contact is left without an answer.
    """
    at_work = list(queue.unfinished().filter(conversation=conversation, exchange__isnull=False))
    for each in at_work:
        run = transitions.lock_run(each.pk)
        if run.left_exchange or run.from_site or run.approvals.open().exists():
            # Its steps run, as does a call that is approved, but as if it began during the hold:
            # not even a draft of what it says is shown.
            if run.exchange and run.exchange <= conversation.hold_number:
                conversation.change(hold_number=run.exchange - 1)
            continue
        if transitions.request_abort(run, Run.EndCause.TAKEN_OVER, by):
            announce_change(run)
    # Only now: the lock on a run waited out the transaction that may have queued its reply.
    unsent = conversation.outbound_messages.filter(
        status=Status.PENDING, origin__in=FROM_THE_BOT, survives_takeover=False
    )
    is_owed = any(not run.from_site for run in at_work) or _has_untold_decision(conversation)
    return cancel_unsent(unsent) or is_owed


def _has_untold_decision(conversation: Conversation) -> bool:
    """Whether a run is queued to tell the contact how their request ended."""
    joined = Conversation.objects.filter(Q(pk=conversation.pk) | Q(continued_in=conversation))
    queued = queue.unfinished().filter(conversation__in=joined, status=Run.Status.QUEUED)
    return queued.filter(approvals__isnull=False).exists()
