"""Decides where in its conversation's queue a caller's message goes, and stores it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from django.db import IntegrityError, transaction
from django.db.models import DateTimeField, Value
from django.db.models.functions import Greatest
from django.utils import timezone

from ...conf import get_settings
from ...db.clock import database_now
from ...db.compiled import compiled_query, instance_from
from ...db.errors import may_have_committed
from ...db.transactions import give_up_waiting, writes
from ...engine.errors import IdempotencyConflict, QueueFull, SessionBusy
from ...engine.wording import Code
from ...models import Attachment, Conversation, Message, Run, Status
from ...models.conversation import Visitor
from ...outbox.waiting import is_for_staff
from ...prompts.pinning import pin_versions
from ...telemetry.runs import trace_merge
from .. import queue, transitions
from ..changes import announce_change
from ..files.input import get_limits
from ..files.save import are_files_of
from ..signals import run_finished
from .arrival import Accepted, Arrival, in_new_run, store_arrivals
from .request import RunRequest

T = TypeVar("T")

STORED_AT_ONCE = 2_000


@dataclass(frozen=True)
class InlineLease:
    """The lease of a caller that executes the run itself. In a transaction it has no end."""

    name: str
    seconds: float | None


def accept(request: RunRequest) -> Accepted:
    """Queue the message for a worker."""
    return _store_once(request, _accept_alone)


def accept_together(requests: Sequence[RunRequest]) -> list[Accepted]:
    """Queue them all in one commit. If one would fail or delay others, queue none and return []."""
    try:
        return _accept_without_waiting(requests) if requests else []
    except Exception as error:
        if may_have_committed(error):  # Another try could double them.
            raise
        return []


@writes
def accept_all(requests: Sequence[RunRequest]) -> None:
    """Queue them all in one commit, or raise."""
    for start in range(0, len(requests), STORED_AT_ONCE):
        for batch in _in_batches(requests[start : start + STORED_AT_ONCE]):
            _accept(batch)


def accept_inline(request: RunRequest, lease: InlineLease) -> Accepted | Run:
    """Store the run as running or, storing nothing, return the run that is in its way."""
    return _store_once(request, partial(_accept_inline, lease=lease))


def _store_once(request: RunRequest, store: Callable[[RunRequest], T]) -> T | Accepted:
    try:
        return store(request)
    except IntegrityError:
        if repeat := _find_repeat(request):  # The same key, at the same moment.
            return repeat
        raise


@writes
def _accept_alone(request: RunRequest) -> Accepted:
    return _accept([request])[0]


@writes
def _accept_without_waiting(requests: Sequence[RunRequest]) -> list[Accepted]:
    give_up_waiting()
    # The site's receivers may be slow, and belong in the context of the caller who ended the run.
    has_receivers = run_finished.has_listeners(Run)
    if has_receivers and any(request.on_busy == "interrupt" for request in requests):
        return []
    accepted = [each for batch in _in_batches(requests) for each in _accept(batch)]
    if has_receivers and any(each.is_for_staff for each in accepted):
        transaction.set_rollback(True)
        return []
    return accepted


def _in_batches(requests: Sequence[RunRequest]) -> Iterator[list[RunRequest]]:
    """Split the requests, in order, into batches with at most one of each conversation.

    A request has to see the earlier ones of its conversation.
    """
    batch: dict[object, RunRequest] = {}
    for number, request in enumerate(requests):
        key = (request.tenant, request.session_id) if request.session_id else number
        if key in batch:
            yield list(batch.values())
            batch = {}
        batch[key] = request
    yield list(batch.values())


def _accept(requests: Sequence[RunRequest]) -> list[Accepted]:
    conversations = _enter(requests)
    queues = _queues_of(conversations)
    placed = [
        _find_repeat(request) or _place(request, conversation, queued)
        for request, conversation, queued in zip(requests, conversations, queues, strict=True)
    ]
    store_arrivals([each for each in placed if isinstance(each, Arrival)])
    return [each.accepted() if isinstance(each, Arrival) else each for each in placed]


def _place(request: RunRequest, conversation: Conversation | None, queued: list[Run]) -> Arrival:
    if conversation and request.run_at and request.run_at > timezone.now():
        _check_room(conversation.runs.filter(finished_at=None, run_at__gt=timezone.now()).count())
    elif conversation and not request.from_site and is_for_staff(conversation):
        return _left_for_staff(request, conversation)
    elif conversation and queued:
        _apply_on_busy(request, conversation, queued)
        if request.on_busy == "merge" and (merged := _merge(request, queued[-1])):
            return merged
        if request.on_busy != "interrupt":
            _check_room(sum(run.exchange is None for run in queued))
    due_at = database_now()
    if request.run_at:  # A time in the past must not jump the queue.
        due_at = Greatest(due_at, Value(request.run_at, DateTimeField()))
    return in_new_run(request, conversation, due_at=due_at)


@writes
def _accept_inline(request: RunRequest, lease: InlineLease) -> Accepted | Run:
    (conversation,) = _enter([request])
    if repeat := _find_repeat(request):
        return repeat
    if conversation and not request.from_site and is_for_staff(conversation):
        arrival = _left_for_staff(request, conversation)
    elif conversation and (blocker := _blocking_run(request, conversation)):
        return blocker
    else:
        arrival = in_new_run(
            request,
            conversation,
            status=Status.RUNNING,
            exchange=conversation.last_number if conversation else 1,
            due_at=database_now(),
            started_at=timezone.now(),
            worker=lease.name,
            epoch=1,
            lease_expires_at=database_now(lease.seconds) if lease.seconds else None,
        )
    store_arrivals([arrival])
    if arrival.run.status == Status.RUNNING:
        pin_versions([(arrival.run.pk, request.workflow, request.tenant)])
    return arrival.accepted()


def _blocking_run(request: RunRequest, conversation: Conversation) -> Run | None:
    (queued,) = _queues_of([conversation])
    if queued:
        _apply_on_busy(request, conversation, queued)
        (queued,) = _queues_of([conversation])
    return queued[0] if queued else None


def _enter(requests: Sequence[RunRequest]) -> list[Conversation | None]:
    visitors = [
        Visitor(each.tenant, each.session_id, each.phone_number, each.contact_name, each.user_id)
        for each in requests
        if each.session_id
    ]
    entered = iter(Conversation.objects.enter(*visitors))
    return [next(entered) if request.session_id else None for request in requests]


def _left_for_staff(request: RunRequest, conversation: Conversation) -> Arrival:
    """Put the message in the history, in a run that has ended with no reply."""
    now = timezone.now()
    return in_new_run(
        request,
        conversation,
        status=Status.STOPPED,
        exchange=conversation.last_number,
        stop_requested_at=now,
        stop_reason=Run.EndCause.HELD.reason,
        end_cause=Run.EndCause.HELD.value,
        finished_at=now,
    )


def _queues_of(conversations: Sequence[Conversation | None]) -> list[list[Run]]:
    queues: dict[int, list[Run]] = {c.pk: [] for c in conversations if c and c.last_number > 1}
    for row in _queued_in(conversations=list(queues)):
        queues[row["conversation_id"]].append(instance_from(Run, row))
    return [queues.get(each.pk, []) if each else [] for each in conversations]


@compiled_query
def _queued_in(*, conversations: Any) -> Any:
    return queue.queued_in(conversations).values("id", "conversation_id", "status", "exchange")


def _find_repeat(request: RunRequest) -> Accepted | None:
    if request.idempotency_key is None:
        return None
    same_key = Message.objects.filter(idempotency_key=request.idempotency_key)
    rows = same_key.values_list("pk", "run_id", "run__workflow", "content", "has_files")
    for pk, run_id, workflow, content, has_files in rows:
        if (workflow, content) != (request.workflow, request.message):
            raise IdempotencyConflict(
                "This idempotency key was already used for a different workflow or message."
            )
        if (has_files or request.files) and not are_files_of(pk, request.files):
            raise IdempotencyConflict("This idempotency key was already used with other files.")
        return Accepted(run_id, is_repeat=True)
    return None


def _apply_on_busy(request: RunRequest, conversation: Conversation, queued: list[Run]) -> None:
    if request.on_busy == "reject":
        raise SessionBusy(f"The conversation is busy: run {queued[0].pk} is {queued[0].status}.")
    for each in queued:
        if request.on_busy == "interrupt":
            _interrupt(transitions.lock_run(each.pk), conversation)
        elif each.status == Status.WAITING and not request.from_site:
            run = transitions.lock_run(each.pk)
            if transitions.reject_for_new_message(run):
                announce_change(run)


def _interrupt(run: Run, conversation: Conversation) -> None:
    if run.left_exchange or run.from_site:  # It answers no message that this one could replace.
        return
    lasting = run.approvals.pending().filter(outlives_messages=True)
    if run.status == Status.WAITING and (lasting.exists() or run.pending_waits):
        # Only its other requests keep it in line, and an abort would drop these with them.
        if transitions.reject_for_new_message(run):
            announce_change(run)
        return
    if run.exchange is None and not run.is_finished:
        # What the contact wrote must reach the run that takes this one's place.
        run.messages.update(exchange=conversation.take_number())
    if transitions.request_abort(run, Run.EndCause.INTERRUPTED, None):
        announce_change(run)


def _merge(request: RunRequest, last: Run) -> Arrival | None:
    """Add the message to a run that no worker has begun, if that would do the same with it."""
    if last.exchange is not None:
        return None
    run = transitions.lock_run(last.pk)
    theirs = (run.workflow, run.phone_number, run.user_id, run.data, run.budget)
    ours = (request.workflow, request.phone_number, request.user_id, request.data, request.budget)
    is_apart = run.retries or run.run_at or run.batch_id or run.priority != request.priority
    is_apart = is_apart or run.left_exchange or run.from_site or request.from_site
    if theirs != ours or run.is_finished or is_apart:
        return None
    if (count := run.messages.count()) >= get_settings().MAX_QUEUED_RUNS:
        return None
    if request.files and not _has_room_for_files(run, request):
        return None
    known = set(run.memory_entries.values_list("text", flat=True))
    notes = [note for note in request.state if note not in known]
    trace_merge(run, request.caller_span)
    return Arrival(request, run, count + 1, notes)


def _has_room_for_files(run: Run, request: RunRequest) -> bool:
    """Whether the run's files and the request's together fit in one request to the model."""
    sizes = list(Attachment.objects.filter(message__run=run).values_list("size", flat=True))
    sizes += [len(part.content) for part in request.files]
    return all(map(get_limits().allowance().take, sizes))


def _check_room(queued: int) -> None:
    if queued >= (limit := get_settings().MAX_QUEUED_RUNS):
        raise QueueFull(Code.QUEUE_FULL(limit=limit))
