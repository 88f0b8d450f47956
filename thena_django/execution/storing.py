"""Writes many runs' progress in one transaction, each fenced by its claim's epoch."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple
from uuid import UUID

from django.utils import timezone

from ..conf import get_settings
from ..engine.events import StepRecord
from ..engine.execution import Snapshot
from ..engine.history import Entry
from ..engine.messages import ToolCall
from ..memory.facts import without_facts
from ..models import Approval, MemoryEntry, Message, Run, Status, Step, message, step
from ..models.bulk import in_one_trip, insert_rows, update_rows
from ..models.clock import database_now
from ..models.prepared import prepared
from ..models.status import UNFINISHED
from ..models.transactions import release_locks_if_frozen, writes
from ..models.transitions import close_loose_ends, runs_ending


@dataclass(frozen=True, kw_only=True)
class Ending:
    """How the holder lets go of a run."""

    status: str
    output: Any = None
    typed_output: Any = None
    reply: str = ""
    error: str = ""
    traceback: str = ""
    abort_reason: str = ""
    stop_reason: str = ""
    awaiting_approval: Sequence[ToolCall] = ()


@dataclass(eq=False)
class Write:
    """All that one run has yet to store. It grows until a transaction takes it."""

    run: Run
    latest: Snapshot | None = None
    entries: dict[str, Entry] = field(default_factory=dict)
    steps: dict[int, StepRecord] = field(default_factory=dict)
    notes: dict[str, list[str]] = field(default_factory=dict)
    past_kept: list[Entry] | None = None
    ending: Ending | None = None

    def add(self, snapshot: Snapshot) -> None:
        self.latest = snapshot
        self.entries.update((entry.sequence, entry) for entry in snapshot.entries)
        self.steps.update((record.number, record) for record in snapshot.steps)
        self.notes.update(snapshot.notes)
        if snapshot.past_kept is not None:
            self.past_kept = snapshot.past_kept


@dataclass(frozen=True)
class Receipt:
    #: "locked" means that another transaction has the row, "lost" that the claim is gone.
    state: Literal["stored", "locked", "lost"]
    #: The columns of the Run row as this write left them.
    columns: dict[str, Any] = field(default_factory=dict)
    #: The reason, if an abort has been asked for.
    abort_reason: str | None = None
    stop_requested: bool = False
    new_approvals: tuple[str, ...] = ()

    def applied_to(self, run: Run) -> Run:
        changed = copy(run)
        vars(changed).update(self.columns)
        return changed


class _Row(NamedTuple):
    id: UUID
    epoch: int
    status: str
    revision: int
    crashes: int
    abort_requested_at: datetime | None
    abort_reason: str
    stop_requested_at: datetime | None
    stop_reason: str
    now: datetime


@writes
def store(batch: Sequence[Write], lease: float) -> list[Receipt]:
    release_locks_if_frozen(lease)
    rows = _lock(batch)
    held = [write for write in batch if _is_held(write, rows.get(write.run.pk))]
    receipts = {write: _settle(write, rows[write.run.pk], lease) for write in held}
    # One statement for each set of columns: progress, or an ending.
    shapes: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for receipt in receipts.values():
        shapes.setdefault(tuple(receipt.columns), []).append(receipt.columns)
    with in_one_trip():
        _store_messages(held)
        _store_steps(held)
        for same_shape in shapes.values():
            update_rows(Run, same_shape)
    ended = {w: r.applied_to(w.run) for w, r in receipts.items() if "finished_at" in r.columns}
    for write, run in ended.items():
        # The engine ends its own steps, but not those that a crash or a pause left open.
        is_as_it_ended = write.latest and write.ending and write.ending.status == run.status
        if run.epoch > 1 or not is_as_it_ended:
            close_loose_ends([run.pk], run.status)
    if ended:
        runs_ending.send(Run, runs=list(ended.values()))
    return [receipts.get(write) or _refusal(write, rows.get(write.run.pk)) for write in batch]


def _lock(batch: Sequence[Write]) -> dict[UUID, _Row]:
    return {row["id"]: _Row(**row) for row in _unlocked(ids=[write.run.pk for write in batch])}


@prepared
def _unlocked(*, ids: Any) -> Any:
    # Never wait: an abort in someone's long transaction would hold up every run in the batch.
    rows = Run.objects.filter(pk__in=ids).select_for_update(skip_locked=True, no_key=True)
    return rows.annotate(now=database_now()).values(*_Row._fields)


def _is_held(write: Write, row: _Row | None) -> bool:
    return row is not None and (row.epoch, row.status) == (write.run.epoch, Status.RUNNING)


def _refusal(write: Write, row: _Row | None) -> Receipt:
    same_claim = Run.objects.filter(pk=write.run.pk, epoch=write.run.epoch)
    if row is None:
        return Receipt("locked" if same_claim.exists() else "lost")
    # An earlier try did commit, though the connection broke before it could say so.
    if write.ending and (columns := same_claim.values().first()):
        return Receipt("stored", dict(columns))
    return Receipt("lost")


def _store_messages(batch: Sequence[Write]) -> None:
    now = timezone.now()
    rows = [
        message.columns_of(entry)
        | {
            "run_id": write.run.pk,
            "conversation_id": write.run.conversation_id,
            "exchange": write.run.exchange,
            "created_at": now,
        }
        for write in batch
        for entry in write.entries.values()
    ]
    insert_rows(Message, rows, key=("run_id", "sequence"), changing=("is_hidden",))
    for write in batch:
        if write.past_kept is not None and write.run.conversation_id:
            _hide_past(write.run, write.past_kept)
        for bucket, texts in write.notes.items():
            _store_notes(write.run, bucket, texts)


def _hide_past(run: Run, kept: list[Entry]) -> None:
    past = Message.objects.in_history().filter(
        conversation=run.conversation_id, exchange__lt=run.exchange
    )
    places = {(entry.exchange, entry.sequence) for entry in kept}
    near = past.filter(exchange__in={exchange for exchange, _ in places})
    kept_ids = [
        row[0] for row in near.values_list("pk", "exchange", "sequence") if row[1:] in places
    ]
    past.exclude(pk__in=kept_ids).update(is_hidden=True)


def _store_notes(run: Run, bucket: str, texts: list[str]) -> None:
    texts = without_facts(texts)  # They are the conversation's, and a copy could not be forgotten.
    stored = MemoryEntry.objects.filter(run_id=run.pk, bucket=bucket)
    known = list(stored.order_by("pk").values_list("text", flat=True))
    if known != texts[: len(known)]:
        stored.delete()
        known = []
    MemoryEntry.objects.bulk_create(
        MemoryEntry(run_id=run.pk, tenant=run.tenant, bucket=bucket, text=text)
        for text in texts[len(known) :]
    )


def _store_steps(batch: Sequence[Write]) -> None:
    rows = [
        step.columns_of(record) | {"run_id": write.run.pk}
        for write in batch
        for record in write.steps.values()
    ]
    insert_rows(Step, rows, key=("run_id", "number"), changing=step.CHANGING_COLUMNS)


def _settle(write: Write, row: _Row, lease: float) -> Receipt:
    columns: dict[str, Any] = {
        "id": row.id,
        "status": Status.RUNNING.value,
        "revision": row.revision + 1,
        "lease_expires_at": row.now + timedelta(seconds=lease),
    }
    if latest := write.latest:
        crashes = 0 if latest.has_progressed else row.crashes
        columns |= vars(latest.usage) | {"position": latest.position, "crashes": crashes}
    new_approvals: tuple[str, ...] = ()
    if ending := write.ending:
        ending, new_approvals = _as_requests_leave_it(ending, write.run, row)
        columns |= _ending_columns(ending, row)
    return Receipt(
        "stored",
        columns,
        abort_reason=row.abort_reason if row.abort_requested_at else None,
        stop_requested=row.stop_requested_at is not None,
        new_approvals=new_approvals,
    )


def _as_requests_leave_it(ending: Ending, run: Run, row: _Row) -> tuple[Ending, tuple[str, ...]]:
    """Whoever was told that an abort or stop was taken must see the run end that way."""
    if row.abort_requested_at:
        return Ending(status="aborted", abort_reason=row.abort_reason), ()
    status, new_approvals = ending.status, ()
    if row.stop_requested_at:
        status = {"completed": "stopped", "waiting": "queued"}.get(status, status)
    if status == "waiting":
        status, new_approvals = _ask_for_approval(run, ending.awaiting_approval, row.now)
    stop_reason = row.stop_reason or ending.stop_reason
    return Ending(**vars(ending) | {"status": status, "stop_reason": stop_reason}), new_approvals


def _ask_for_approval(run: Run, calls: Sequence[ToolCall], now: datetime) -> tuple[str, Any]:
    known = dict(Approval.objects.filter(run_id=run.pk).values_list("call_id", "status"))
    expires_at = now + timedelta(seconds=get_settings().APPROVAL_SECONDS)
    new = Approval.objects.bulk_create(
        Approval(
            run_id=run.pk, call_id=c.id, tool=c.name, arguments=c.arguments, expires_at=expires_at
        )
        for c in calls
        if c.id not in known
    )
    # Someone may have decided one call while the run was busy with another.
    is_decided = any(known.get(call.id, "pending") != "pending" for call in calls)
    return "queued" if is_decided else "waiting", tuple(approval.call_id for approval in new)


def _ending_columns(ending: Ending, row: _Row) -> dict[str, Any]:
    columns: dict[str, Any] = {"status": ending.status, "lease_expires_at": None, "crashes": 0}
    if ending.status in UNFINISHED:
        return columns
    columns |= vars(ending) | {"finished_at": row.now}
    del columns["awaiting_approval"]
    # Only a failed run can go on, so only it keeps its position.
    return columns if ending.status == Status.FAILED else columns | {"position": ""}
