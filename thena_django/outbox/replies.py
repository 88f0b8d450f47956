"""What is said to the contact when a run ends, or leaves its conversation's line to wait."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from uuid import UUID

from ..conf import get_settings
from ..engine.state.reply.extras import InterimText, ReplyExtras
from ..engine.state.transcript import AFTER_THE_RUN
from ..engine.support.secrets import locate_error
from ..models import Conversation, InboundMessage, Message, OutboundMessage, Run, Status
from ..models.messaging.outbound_message import OutboundMessageQuerySet
from ..transports.citations import as_text
from ..transports.inboxes import get_inbox
from . import confirmations, enqueue, waiting
from .attached import move_to_answer
from .enqueue import Origin
from .interim import note_places, worth_sending

logger = logging.getLogger("thena_django")

_CUT_SHORT = (Status.ABORTED, Status.FAILED)


def queue_replies(runs: Sequence[Run], extras: Mapping[UUID, ReplyExtras] | None = None) -> None:
    """Put the replies of runs that are ending in the outbox, in the transaction that ends them.

    A run that is leaving the line counts as ending, with the status "waiting".
    That transaction may hold many runs and no conversation, so this must wait for no lock.
    """
    extras = extras or {}
    # An attempt that was cut short may give no extras, whatever its tools left.
    may_have = [
        run
        for run in runs
        if run.pk not in extras or extras[run.pk].confirmations or run.status in _CUT_SHORT
    ]
    said = {run.pk: extras[run.pk].said for run in may_have if run.pk in extras and _reply_of(run)}
    dues = confirmations.take_due(may_have, said)
    _queue_answers(runs, extras)
    confirmations.deliver(dues, as_reply=True)


def _queue_answers(runs: Sequence[Run], extras: Mapping[UUID, ReplyExtras]) -> None:
    if aborted := [run.pk for run in runs if run.conversation_id and run.status == Status.ABORTED]:
        # From the rows: a worker's copy of a run is older than the request to abort it.
        cut = Run.objects.filter(pk__in=aborted, end_cause=Run.EndCause.TAKEN_OVER)
        withhold_answers(cut.values_list("pk", "exchange"))
        _withhold_cut_short([r for r in runs if r.pk in aborted and r.may_go_on_in_takeover])
    _review_web_waits([r.conversation_id for r in runs if r.answers_wait and r.conversation_id])
    with_attached = [run for run in runs if run.pk in extras and extras[run.pk].has_attached]
    answers = {r.pk: move_to_answer(r) for r in with_attached if _reply_of(r) or _is_silent(r)}
    if not (runs := [run for run in runs if _may_need_reply(run)]):
        return
    with_successors = Conversation.objects.select_related("continued_in")
    conversations = with_successors.in_bulk([run.conversation_id for run in runs])
    parts = []
    for run in runs:
        own = conversations[run.conversation_id]
        conversation = own.continued_in or own
        if own.silences(run.exchange):
            withhold_answers([(run.pk, run.exchange)])
            Message.objects.filter(run=run.pk).mark_unsaid_since(conversation.held_at)
            Run.objects.filter(pk=run.pk).update(reply="", citations=None)
            run.reply, run.citations = "", None
        elif conversation.inbox in get_settings().INBOXES:
            interim = extras[run.pk].interim if run.pk in extras else ()
            parts += _parts_of(run, conversation, interim, answers.get(run.pk))
    exchanges: dict[object, int | None] = {run.pk: run.exchange for run in runs}
    for part in parts:
        part.exchange = exchanges[part.run_id]
    enqueue.enqueue(parts)


def cancel_unsent(parts: OutboundMessageQuerySet) -> bool:
    """Cancel the bot's parts that a takeover keeps from leaving. Return whether there were any."""
    rows = list(parts.values_list("run_id", "exchange", "message_id"))
    parts.cancel()
    confirmed = confirmations.withhold([message for _, _, message in rows if message])
    withhold_answers((run, exchange) for run, exchange, message in rows if message not in confirmed)
    return bool(rows)


def withhold_answers(exchanges: Iterable[tuple[UUID | None, int | None]]) -> None:
    """Mark as internal the final answers that runs gave in these exchanges, or with None in any.

    The contact never got them, so later runs must not think that they were said.
    """
    wanted = {pair for pair in exchanges if pair[0]}
    answers = Message.objects.filter(
        run_id__in=[run_id for run_id, _ in wanted], role=Message.Role.ASSISTANT
    )
    rows = answers.filter(is_confirmation=False).values_list(
        "pk", "run_id", "exchange", "tool_calls"
    )
    final = [
        pk
        for pk, run_id, exchange, calls in rows
        if not calls and wanted & {(run_id, exchange), (run_id, None)}
    ]
    Message.objects.filter(pk__in=final).update(is_internal=True)


def _withhold_cut_short(runs: Sequence[Run]) -> None:
    """Keep back what aborted runs wrote while staff had their conversations."""
    with_successors = Conversation.objects.select_related("continued_in")
    conversations = with_successors.in_bulk([run.conversation_id for run in runs])
    for run in runs:
        if (own := conversations[run.conversation_id]).silences(run.exchange):
            Message.objects.filter(run=run.pk).mark_unsaid_since((own.continued_in or own).held_at)


def _review_web_waits(conversation_ids: Sequence[int]) -> None:
    """End the waits that runs have answered in a web chat, where no outbox will do it.

    A conversation that is locked is passed over, and stays listed until its next reply.
    """
    for pk in conversation_ids:
        if (conversation := waiting.try_lock(pk)) and not conversation.inbox:
            waiting.review_wait(conversation)


def _may_need_reply(run: Run) -> bool:
    if run.conversation_id is None or run.status == Status.ABORTED:
        return False
    if run.end_cause == Run.EndCause.HELD:  # It never began, and staff will answer.
        return False
    has_inbox = run.session_id.partition(":")[0] in get_settings().INBOXES
    return has_inbox or run.may_go_on_in_takeover


def _reply_of(run: Run) -> str:
    # Half a sentence may say the opposite of the whole.
    is_whole = run.status in (Status.COMPLETED, Status.STOPPED, Status.WAITING) and not run.is_cut
    return run.reply if is_whole and run.reply.strip() else ""


def _is_silent(run: Run) -> bool:
    """Whether the run did all that it meant to, and its last turn said nothing."""
    is_done = run.status in (Status.COMPLETED, Status.WAITING)
    return is_done and not (run.is_cut or run.reply.strip())


def _is_answer_due(run: Run) -> bool:
    """Whether the contact began this run, and had no answer before it waited."""
    if not InboundMessage.objects.filter(message__run=run.pk).exists():
        return False
    if run.left_exchange and _is_silent(run) and run.approvals.taken_back().exists():
        return False  # The run that withdrew its request has answered.
    answers = OutboundMessage.objects.filter(run=run.pk, origin__in=(Origin.BOT, Origin.FALLBACK))
    return not (run.left_exchange and answers.filter(exchange__lte=run.left_exchange).exists())


def _parts_of(
    run: Run, conversation: Conversation, interim: Sequence[InterimText], answer: Message | None
) -> list[OutboundMessage]:
    """Build all that the contact is told. `answer` has what the run's tools attached."""
    if run.is_cut:
        answers = Message.objects.filter(run_id=run.pk, role=Message.Role.ASSISTANT)
        answers.filter(is_cut=True).update(is_internal=True)
    reply = _reply_of(run)
    is_owed = not reply and _is_answer_due(run)
    is_always = get_settings().INBOXES[conversation.inbox].SEND_INTERIM_TEXT
    is_wanted = is_always or (is_owed and _is_silent(run))
    interim = worth_sending(run, interim, reply) if is_wanted else []
    parts = []
    if reply or interim or answer:
        before = [each.text for each in interim]
        text = reply
        if reply and run.citations:  # A text of their own, so that no open markup takes them in.
            before, text = [*before, reply], as_text(run.citations)
        parts = _parts_or_failure(run, conversation, Origin.BOT, text, before, answer)
        for part in parts:
            note_places(part, interim)
    if run.status == Status.WAITING and _is_silent(run):  # It may yet answer.
        return parts
    # After a hand-off, nothing else is sure to say that a person will answer. After a
    # confirmation, "please try again" would invite a second booking.
    has_heard = is_owed and ((parts and _is_silent(run)) or confirmations.was_confirmed(run))
    # Whatever the run said before a ceiling stopped it, it did not say that a person will answer.
    is_refused = run.end_cause == Run.EndCause.CEILING and run.answers_contact
    if ((is_owed or is_refused) and conversation.is_held) or (is_owed and not has_heard):
        parts += _parts_or_failure(run, conversation, Origin.FALLBACK, "")
    return parts


def _parts_or_failure(
    run: Run,
    conversation: Conversation,
    origin: str,
    text: str,
    before: Sequence[str] = (),
    answer: Message | None = None,
) -> list[OutboundMessage]:
    """Build the parts of a reply or, if that fails, one failed row.

    A fault in the inbox's settings or its transport must not keep the run from ending.
    """
    try:
        text = _fallback_text(conversation) if origin == Origin.FALLBACK else text
        parts = enqueue.parts_of(
            conversation, origin, text, before=before, run_id=run.pk, message=answer
        )
    except Exception as error:
        problem = locate_error(error)
        logger.error("Run %s has no reply: %s", run.pk, problem, extra={"run_id": str(run.pk)})
        text = "\n\n".join([*before, text]).strip()
        failed = {"status": OutboundMessage.Status.FAILED, "error": problem, "text": text}
        return [OutboundMessage(conversation=conversation, run_id=run.pk, origin=origin, **failed)]
    if origin == Origin.FALLBACK and parts and run.exchange:
        message = _record_fallback(run, text)
        for part in parts:
            part.message = message
    return parts


def _fallback_text(conversation: Conversation) -> str:
    settings = get_inbox(conversation.inbox).for_number(conversation.business_id)
    return str(settings.HAND_OFF_REPLY if conversation.is_held else settings.FALLBACK_REPLY)


def _record_fallback(run: Run, text: str) -> Message:
    """Store a fallback reply as a hidden message, for staff to see.

    It is not the run's, which may be retried, and no model should copy it.
    """
    return Message.objects.create(
        conversation_id=run.conversation_id,
        exchange=run.exchange,
        sequence=AFTER_THE_RUN,
        role=Message.Role.ASSISTANT,
        content=text,
        is_hidden=True,
    )
