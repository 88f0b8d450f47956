"""Stores a caller's message, in its conversation's line."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

from django.db import IntegrityError
from django.db.models import DateTimeField, Value
from django.db.models.functions import Greatest
from django.utils import timezone

from ..conf import get_settings
from ..engine.errors import IdempotencyConflict, QueueFull, SessionBusy
from ..engine.history import sequence_of
from ..models import Conversation, MemoryEntry, Message, Run, Status, queue, transitions
from ..models.bulk import insert_instance
from ..models.clock import database_now
from ..models.contact import phone_key
from ..models.prepared import instance_from, prepared
from ..models.transactions import writes
from .control import announce_change
from .request import RunRequest

T = TypeVar("T")


@dataclass(frozen=True)
class Accepted:
    run_id: UUID
    #: The idempotency key had begun this run before.
    is_repeat: bool = False
    #: Staff hold the conversation, so the run ended as it was stored.
    is_for_staff: bool = False
    #: The message that was stored, if one was.
    message_id: int | None = None


@dataclass(frozen=True)
class Holder:
    """A caller that executes the run itself. In a transaction it needs no lease."""

    name: str
    lease: float | None


def accept(request: RunRequest) -> Accepted:
    """Queue the message for a worker."""
    return _once(request, _accept)


def accept_to_hold(request: RunRequest, holder: Holder) -> Accepted | Run:
    """Store the run as running or, storing nothing, return the run that is in its way."""
    return _once(request, partial(_accept_to_hold, holder=holder))


def _once(request: RunRequest, store: Callable[[RunRequest], T]) -> T | Accepted:
    try:
        return store(request)
    except IntegrityError:
        if repeat := _find_repeat(request):  # The same key, at the same moment.
            return repeat
        raise


@writes
def _accept(request: RunRequest) -> Accepted:
    conversation = _enter(request)
    if repeat := _find_repeat(request):
        return repeat
    if conversation and request.run_at and request.run_at > timezone.now():
        _check_room(conversation.runs.filter(finished_at=None, run_at__gt=timezone.now()).count())
    elif conversation and conversation.is_for_staff():
        return _leave_for_staff(request, conversation)
    elif conversation and (line := _line_of(conversation)):
        _make_way(request, conversation, line)
        if request.on_busy == "merge" and (merged := _merge(request, line[-1])):
            return merged
        if request.on_busy != "interrupt":
            _check_room(sum(run.exchange is None for run in line))
    due_at = database_now()
    if request.run_at:  # A time in the past must not jump the line.
        due_at = Greatest(due_at, Value(request.run_at, DateTimeField()))
    return _create(request, conversation, due_at=due_at)


@writes
def _accept_to_hold(request: RunRequest, holder: Holder) -> Accepted | Run:
    conversation = _enter(request)
    if repeat := _find_repeat(request):
        return repeat
    if conversation and conversation.is_for_staff():
        return _leave_for_staff(request, conversation)
    if conversation and (line := _line_of(conversation)):
        _make_way(request, conversation, line)
        if line := _line_of(conversation):
            return line[0]
    return _create(
        request,
        conversation,
        status=Status.RUNNING,
        exchange=conversation.last_number if conversation else 1,
        due_at=database_now(),
        started_at=timezone.now(),
        worker=holder.name,
        epoch=1,
        lease_expires_at=database_now(holder.lease) if holder.lease else None,
    )


def _enter(request: RunRequest) -> Conversation | None:
    if not request.session_id:
        return None
    return Conversation.objects.enter(
        request.tenant,
        request.session_id,
        phone_number=request.phone_number,
        contact_name=request.contact_name,
        user=request.user,
    )


def _leave_for_staff(request: RunRequest, conversation: Conversation) -> Accepted:
    """The message joins the history, in a run that has ended with no reply."""
    now = timezone.now()
    accepted = _create(
        request,
        conversation,
        status=Status.STOPPED,
        exchange=conversation.last_number,
        stop_requested_at=now,
        stop_reason=Run.EndCause.HELD.reason,
        end_cause=Run.EndCause.HELD.value,
        finished_at=now,
    )
    return replace(accepted, is_for_staff=True)


def _line_of(conversation: Conversation) -> list[Run]:
    if conversation.last_number == 1:
        return []
    return [instance_from(Run, row) for row in _in_line(conversation=conversation.pk)]


@prepared
def _in_line(*, conversation: Any) -> Any:
    return queue.in_line(conversation).values("id", "status", "exchange")


def _find_repeat(request: RunRequest) -> Accepted | None:
    if request.idempotency_key is None:
        return None
    same_key = Message.objects.filter(idempotency_key=request.idempotency_key)
    for run_id, workflow, content in same_key.values_list("run_id", "run__workflow", "content"):
        if (workflow, content) != (request.workflow, request.message):
            raise IdempotencyConflict(
                "This idempotency key was already used for a different workflow or message."
            )
        return Accepted(run_id, is_repeat=True)
    return None


def _make_way(request: RunRequest, conversation: Conversation, line: list[Run]) -> None:
    if request.on_busy == "reject":
        raise SessionBusy(f"The conversation is busy: run {line[0].pk} is {line[0].status}.")
    for each in line:
        if request.on_busy == "interrupt":
            _interrupt(transitions.lock_run(each.pk), conversation)
        elif each.status == Status.WAITING:
            run = transitions.lock_run(each.pk)
            if transitions.reject_for_new_message(run):
                announce_change(run)


def _interrupt(run: Run, conversation: Conversation) -> None:
    if run.exchange is None and not run.is_finished:
        # What the contact wrote must reach the run that takes this one's place.
        run.messages.update(exchange=conversation.take_number())
    if transitions.request_abort(run, Run.EndCause.INTERRUPTED, None):
        announce_change(run)


def _merge(request: RunRequest, last: Run) -> Accepted | None:
    """Add the message to a run that no worker has begun, if that would do the same with it."""
    if last.exchange is not None:
        return None
    run = transitions.lock_run(last.pk)
    theirs = (run.workflow, run.phone_number, run.user_id, run.data, run.budget)
    user_id = request.user.pk if request.user else None
    ours = (request.workflow, request.phone_number, user_id, request.data, request.budget)
    if theirs != ours or run.is_finished or run.retries or run.run_at:
        return None
    if (count := run.messages.count()) >= get_settings().MAX_QUEUED_RUNS:
        return None
    known = set(run.memory_entries.values_list("text", flat=True))
    notes = [note for note in request.state if note not in known]
    return _store_input(request, run, count + 1, notes)


def _check_room(queued: int) -> None:
    if queued >= (limit := get_settings().MAX_QUEUED_RUNS):
        raise QueueFull(f"The conversation has {limit} queued runs already (MAX_QUEUED_RUNS).")


def _create(request: RunRequest, conversation: Conversation | None, **columns: Any) -> Accepted:
    run = Run(
        workflow=request.workflow,
        conversation=conversation,
        number=conversation.last_number if conversation else 0,
        tenant=request.tenant,
        session_id=request.session_id,
        phone_number=request.phone_number,
        phone_key=phone_key(request.phone_number),
        contact_name=request.contact_name,
        user=request.user,
        data=request.data,
        budget=request.budget,
        run_at=request.run_at,
        **columns,
    )
    return _store_input(request, insert_instance(run), 1, request.state)


def _store_input(request: RunRequest, run: Run, number: int, notes: list[str]) -> Accepted:
    message = Message(
        run=run,
        conversation_id=run.conversation_id,
        exchange=run.exchange,
        sequence=sequence_of(number),
        role=Message.Role.USER,
        content=request.message,
        idempotency_key=request.idempotency_key,
    )
    insert_instance(message)
    if notes:
        MemoryEntry.objects.bulk_create(
            MemoryEntry(run=run, tenant=run.tenant, text=note) for note in notes
        )
    announce_change(run)
    return Accepted(run.pk, message_id=message.pk)
