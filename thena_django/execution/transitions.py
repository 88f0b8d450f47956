"""Changes of a run's status that come from outside the worker that has its lease.

Each function takes a run that the caller's transaction has locked with `lock_run`.
"""

import json
from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.db.models import BigIntegerField, F, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from ..conf import get_settings
from ..db.clock import database_now
from ..engine.errors import UnknownRun
from ..engine.interpreter.unbegun import NOT_MADE, unbegun_calls
from ..engine.wording import Code, with_code
from ..models.approval import Approval
from ..models.conversation import Conversation
from ..models.message import Message
from ..models.run import UNPARKED, Run
from ..models.status import EndCause, Status
from ..models.step import Step
from ..models.wait import Wait
from ..notices.events import note_run_ends
from ..outbox.replies import queue_replies
from ..outbox.waiting import start_waiting
from .history_notes import drop_closing_notes, mark_aborted
from .line import withdraw_placeholders
from .record import keep_crashes, keep_failure
from .signals import approval_expired, send_on_commit


def lock_run(run_id: UUID) -> Run:
    try:
        return Run.objects.select_for_update(no_key=True).get(pk=run_id)
    except Run.DoesNotExist:
        raise UnknownRun(f"No run has the id {run_id}.") from None


def request_abort(run: Run, why: str | EndCause, by: Any) -> bool:
    """Record an abort, and end the run at once if no worker has a live lease on it.

    False means that it was asked before, or that the run has ended.
    """
    if run.is_finished:
        return False
    is_first = run.abort_requested_at is None
    if is_first:
        reason, cause = _reason_and_cause(why)
        _change(
            run,
            abort_requested_at=timezone.now(),
            abort_reason=reason,
            end_cause=cause,
            ended_by=by,
        )
    if not _has_live_lease(run):
        if run.status == Status.RUNNING:
            keep_crashes([run], get_settings().LEASE_SECONDS)
        end_unleased(run, Status.ABORTED)
    return is_first


def request_stop(run: Run, why: str | EndCause, by: Any) -> bool:
    """Record a stop, and end the run at once if it has not begun or has left the line.

    False means that a stop or an abort was asked before, or that the run has ended.
    """
    if run.is_finished or run.stop_requested_at or run.abort_requested_at:
        return False
    reason, cause = _reason_and_cause(why)
    _change(run, stop_requested_at=timezone.now(), stop_reason=reason, end_cause=cause, ended_by=by)
    if run.exchange is None:
        end_unleased(run, Status.STOPPED)
    else:  # A worker ends the turn, so that the model's calls get their results.
        if run.is_parked:
            _change(run, due_at=database_now())
        decide(run, run.approvals.all(), Approval.Status.CANCELLED, Code.STOPPED_UNDECIDED(), by)
        if run.status == Status.WAITING:
            requeue(run)
    return True


def retry(run: Run) -> bool:
    """Put a failed run at the end of its conversation's queue, with its position kept."""
    if run.status != Status.FAILED:
        return False
    run.approvals.filter(status=Approval.Status.CANCELLED).delete()  # They are asked again.
    keep_failure(run)
    drop_closing_notes(run)
    requeue(
        run,
        exchange=None,
        left_at=None,
        due_at=database_now(),
        finished_at=None,
        retries=run.retries + 1,
        claims_since_progress=0,
        reply="",  # What its tools confirmed has gone out.
        error="",
        traceback="",
        stop_requested_at=None,
        stop_reason="",
        coded_reason=None,
        end_cause="",
        ended_by=None,
    )
    return True


def decide(
    run: Run, approvals: QuerySet[Approval], status: str, reason: str, by: Any, **columns: Any
) -> bool:
    """Decide those of the run's `approvals` that are pending, and let it go on."""
    decided = approvals.filter(status=Approval.Status.PENDING).update(
        status=status,
        decided_by=by,
        decided_at=timezone.now(),
        **with_code("reason", reason) | columns,
    )
    if decided and status != Approval.Status.CANCELLED:
        _leave_outcome_to_staff(run)
    if decided and run.status == Status.WAITING:
        requeue(run)
    elif decided:  # Its worker looks at the approvals again before it lets the run wait.
        _change(run)
    return bool(decided)


def reject_for_new_message(run: Run) -> bool:
    in_the_way = run.approvals.filter(outlives_messages=False)
    return decide(run, in_the_way, Approval.Status.REJECTED, Code.WROTE_UNDECIDED(), None)


def expire_approvals(run: Run) -> bool:
    late = run.approvals.pending().filter(expires_at__lte=database_now())
    if not (call_ids := tuple(late.values_list("call_id", flat=True))):
        return False
    send_on_commit(approval_expired, run.pk, call_ids)
    overdue = run.approvals.filter(call_id__in=call_ids)
    return decide(run, overdue, Approval.Status.EXPIRED, Code.NOBODY_DECIDED(), None)


def _leave_outcome_to_staff(run: Run) -> None:
    """If staff have silenced the bot, have the contact wait for them to say what was decided."""
    own = Conversation.objects.filter(pk=run.conversation_id or 0)
    going_on = own.values_list(Coalesce("continued_in", "pk", output_field=BigIntegerField()))
    held = Conversation.objects.held().filter(pk__in=going_on)
    # Whoever has its lock is staff at work on it, or the contact, who then waits anyway.
    for conversation in held.select_for_update(skip_locked=True, no_key=True):
        if conversation.pk != run.conversation_id or conversation.silences(run.exchange):
            start_waiting(conversation)


def requeue(run: Run, **changes: Any) -> None:
    """Queue the run to go on. One that left its conversation's line rejoins it at the end."""
    changes = UNPARKED | changes
    if run.status == Status.WAITING:  # It asks again for the waits that it still needs.
        Wait.objects.pending().filter(run_id=run.pk).delete()
        changes |= {"due_at": database_now()} if run.exchange is None else {}
    _change(run, status=Status.QUEUED, epoch=run.epoch + 1, lease_expires_at=None, **changes)


def end_unleased(run: Run, status: str, **changes: Any) -> None:
    """End a run that has no live lease. The new epoch fences a worker that only seems dead."""
    if status != Status.FAILED:
        answer_unbegun_calls(run, run.position)
    if run.status == Status.WAITING:
        Wait.objects.pending().filter(run_id=run.pk).delete()
    if run.left_exchange:  # That reply went out before the wait.
        changes |= {"reply": "", "is_cut": False, "citations": None}
    _change(
        run,
        status=status,
        finished_at=timezone.now(),
        epoch=run.epoch + 1,
        lease_expires_at=None,
        position=run.position if status == Status.FAILED else "",
        **UNPARKED | changes,
    )
    close_loose_ends([run.pk], status)
    withdraw_placeholders(run)
    if status == Status.ABORTED:
        mark_aborted(run)
    queue_replies([run])
    note_run_ends([run])


def abort_unbegun(runs: QuerySet[Run], reason: str, by: Any) -> list[Run]:
    """End those of `runs` that no worker has ever had, in one write, and return them."""
    unbegun = runs.filter(status=Status.QUEUED, epoch=0, finished_at=None)
    ended = list(unbegun.order_by("pk").select_for_update(no_key=True).defer("data"))
    now = timezone.now()
    changes = {"status": Status.ABORTED, "finished_at": now, "epoch": 1, "ended_by": by}
    changes |= {"abort_requested_at": now, "abort_reason": reason}
    unbegun.update(revision=F("revision") + 1, **changes)
    for run in ended:
        vars(run).update(status=Status.ABORTED, finished_at=now)
    note_run_ends(ended)
    return ended


def answer_unbegun_calls(run: Run, position: str) -> None:
    """Give a result to the calls that an ending run never began.

    With none, later runs would be told that they may have taken effect.
    """
    if not (calls := list(unbegun_calls(json.loads(position)["root"])) if position else []):
        return
    places = [place for call in calls for place in (call.request, call.place)]
    stored = {m.sequence: m for m in Message.objects.filter(run_id=run.pk, sequence__in=places)}
    Message.objects.bulk_create(
        Message(
            run_id=run.pk,
            conversation_id=run.conversation_id,
            exchange=request.exchange,
            sequence=call.place,
            lane=request.lane,
            is_internal=request.is_internal,
            role=Message.Role.TOOL,
            tool_call_id=request.tool_calls[call.number]["id"],
            name=request.tool_calls[call.number]["name"],
            content=NOT_MADE,
            is_error=True,
        )
        for call in calls
        if call.place not in stored and (request := stored.get(call.request))
    )


def close_loose_ends(run_ids: Collection[UUID], status: str) -> None:
    """Leave no step open and no approval pending in runs that have ended."""
    now = timezone.now()
    Step.objects.filter(run_id__in=run_ids, ended_at=None).update(
        status=Step.Status.CANCELLED if status == Status.COMPLETED else status, ended_at=now
    )
    Approval.objects.filter(run_id__in=run_ids, status=Approval.Status.PENDING).update(
        status=Approval.Status.CANCELLED, decided_at=now
    )


def _reason_and_cause(why: str | EndCause) -> tuple[str, str]:
    return (why.reason, why.value) if isinstance(why, EndCause) else (why, "")


def _has_live_lease(run: Run) -> bool:
    if run.status != Status.RUNNING:
        return False
    return not Run.objects.filter(pk=run.pk, lease_expires_at__lt=database_now()).exists()


def _change(run: Run, **changes: Any) -> None:
    changes["revision"] = run.revision + 1
    for name, value in changes.items():
        setattr(run, name, value)
    run.save(update_fields=changes)
