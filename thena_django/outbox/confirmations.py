"""Delivers tools' confirmations, when a run ends or pauses and no reply of its own says them.

A confirmation is due while its message is internal. Like a reply's, the transaction may hold many
runs, so nothing here waits for a lock.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from ..conf import get_settings
from ..engine.state.transcript import CLOSING_NOTE, sequence_of
from ..engine.support.secrets import locate_error
from ..models import Conversation, Message, OutboundMessage, Run
from . import enqueue

logger = logging.getLogger("thena_django")

SEPARATOR = "\n\n"
_TOLD = "That run ended with no reply of its own. The user was sent this confirmation:\n{}"


@dataclass(frozen=True)
class Due:
    """One run's confirmations that go out now."""

    run: Run
    messages: list[Message]
    conversation: Conversation | None


def take_due(runs: Sequence[Run], said: Mapping[UUID, Sequence[str]]) -> list[Due]:
    """Settle the runs' confirmations, and return those to deliver.

    `said` has, by run, the places of those that a reply which is going out has covered.
    """
    waiting = Message.objects.filter(run_id__in=[run.pk for run in runs], is_confirmation=True)
    drafts: dict[UUID | None, list[Message]] = {}
    for message in waiting.filter(is_internal=True).order_by("pk") if runs else ():
        drafts.setdefault(message.run_id, []).append(message)
    settled = (_settle(r, drafts[r.pk], said.get(r.pk, ())) for r in runs if r.pk in drafts)
    return [due for due in settled if due]


def deliver(dues: Sequence[Due], *, as_reply: bool) -> None:
    """Put them in the outbox and, if the run has closed its exchange, in its `reply`."""
    for due in dues:
        if due.conversation and due.conversation.inbox in get_settings().INBOXES:
            enqueue.enqueue([row for each in due.messages for row in _parts(due, each)])
        if as_reply:
            _add_to_reply(due)
        if due.run.is_finished and due.conversation:
            Message.objects.bulk_create(map(_note_for_later_runs, due.messages))


def withhold(message_ids: Sequence[int]) -> set[int]:
    """Take back those of the messages that are confirmations, and return their ids.

    The contact never got them, so later runs must not think that they were sent.
    """
    messages = list(delivered().filter(pk__in=message_ids))
    _rows(messages).update(is_confirmation=False, is_internal=True)
    for each in messages:
        Message.objects.filter(run=each.run_id, sequence=_place_of_note(each)).delete()
    return {each.pk for each in messages}


def text_of(messages: Sequence[Message]) -> str:
    return SEPARATOR.join(each.content for each in messages)


def was_confirmed(run: Run) -> bool:
    return delivered().filter(run_id=run.pk).exists()


def delivered() -> QuerySet[Message]:
    return Message.objects.filter(is_confirmation=True, is_internal=False).order_by("pk")


def _settle(run: Run, drafts: list[Message], said: Sequence[str]) -> Due | None:
    own = Conversation.objects.select_related("continued_in").filter(pk=run.conversation_id or 0)
    conversation = own.first()
    # From the row: a worker's copy of a run is older than the request to abort it.
    is_cut = Run.objects.filter(pk=run.pk, end_cause=Run.EndCause.TAKEN_OVER).exists()
    if is_cut or (conversation and conversation.silences(run.exchange)):
        _rows(drafts).update(is_confirmation=False)  # Staff read it, and it is never sent.
        return None
    _rows([each for each in drafts if each.sequence in said]).delete()
    if not (unsaid := [each for each in drafts if each.sequence not in said]):
        return None
    _rows(unsaid).update(is_internal=False, lane="")
    return Due(run, unsaid, conversation and (conversation.continued_in or conversation))


def _rows(messages: list[Message]) -> QuerySet[Message]:
    return Message.objects.filter(pk__in=[each.pk for each in messages])


def _parts(due: Due, message: Message) -> list[OutboundMessage]:
    assert due.conversation is not None
    origin, text = enqueue.Origin.BOT, message.content
    links: dict[str, Any] = {"run_id": due.run.pk, "message": message, "exchange": message.exchange}
    try:
        return enqueue.parts_of(due.conversation, origin, text, **links)
    except Exception as error:  # A fault of the transport's must not keep the run from ending.
        problem, run_id = locate_error(error), str(due.run.pk)
        logger.error("Run %s has no confirmation: %s", run_id, problem, extra={"run_id": run_id})
        failed = {"status": enqueue.Status.FAILED, "error": problem, "text": text}
        return [OutboundMessage(conversation=due.conversation, origin=origin, **links, **failed)]


def _add_to_reply(due: Due) -> None:
    run, confirmed = due.run, text_of(due.messages)
    # A reply that was cut must still end where it was cut.
    texts = [confirmed, run.reply] if run.is_cut else [run.reply, confirmed]
    run.reply = SEPARATOR.join(text for text in texts if text.strip())
    Run.objects.filter(pk=run.pk).update(reply=run.reply)


def _note_for_later_runs(message: Message) -> Message:
    """The confirmation itself lies among tools' results, where no server would take it."""
    return Message(
        run_id=message.run_id,
        conversation_id=message.conversation_id,
        exchange=message.exchange,
        sequence=_place_of_note(message),
        role=Message.Role.SYSTEM,
        content=_TOLD.format(message.content),
        is_injected=True,
    )


def _place_of_note(confirmation: Message) -> str:
    return sequence_of(confirmation.pk, CLOSING_NOTE)
