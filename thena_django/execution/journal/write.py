"""Writes many runs' progress in one commit, each fenced by its claim's epoch."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from ...db.bulk import Row, insert_variations, update_rows
from ...db.transactions import release_locks_if_frozen, writes
from ...engine.citations import StoredCitation
from ...engine.interpreter.run import Snapshot
from ...engine.messages import ApprovalRequest
from ...engine.state.reply.extras import ReplyExtras
from ...engine.state.transcript import Entry
from ...engine.waits import PendingWait
from ...engine.wording import encode
from ...ledger.ceilings import is_ceiling_reason
from ...models import Approval, MemoryEntry, Message, Run, Status, message, step
from ...models.run import UNPARKED
from ...models.status import UNFINISHED
from ...notices.events import note_approvals, note_run_ends
from ...outbox import confirmations
from ...outbox.outage_notice import queue_outage_notices
from ...outbox.replies import queue_replies
from ..approvals.store import store_requests
from ..files.save import save_files
from ..history_notes import mark_aborted
from ..line import close_exchange, leaving_columns, withdraw_placeholders
from ..missing_answers import store_unanswered
from ..outages.parking import Parking
from ..transitions import answer_unbegun_calls, close_loose_ends
from ..waits.store import store_waits
from .conversation_state import store_state
from .drafts import StepRows, StoredDraft, delete_pieces, split_drafts
from .fence import LeasedRun, store_progress


@dataclass(frozen=True, kw_only=True)
class Ending:
    """The status and results with which an attempt releases its run."""

    status: str
    output: Any = None
    typed_output: Any = None
    reply: str = ""
    is_cut: bool = False
    citations: list[StoredCitation] | None = None
    extras: ReplyExtras = field(default_factory=ReplyExtras)
    error: str = ""
    traceback: str = ""
    abort_reason: str = ""
    stop_reason: str = ""
    awaiting_approval: Sequence[ApprovalRequest] = ()
    waits: Sequence[PendingWait] = ()
    leaves_line: bool = False
    parking: Parking | None = None
    unanswered: Sequence[dict[str, str]] = ()
    #: Stored whatever the status. See `replay_data`.
    replay_columns: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Write:
    """All that one run has yet to store. It grows until a transaction takes it."""

    run: Run
    latest: Snapshot | None = None
    entries: dict[str, Entry] = field(default_factory=dict)
    steps: dict[int, dict[str, Any]] = field(default_factory=dict)
    notes: dict[str, list[str]] = field(default_factory=dict)
    past_kept: list[Entry] | None = None
    conversation_state: dict[str, Any] | None = None
    ending: Ending | None = None
    #: The long drafts as earlier writes left them, by their step's number.
    drafts: dict[int, StoredDraft] = field(default_factory=dict)
    step_rows: StepRows = field(default_factory=StepRows)

    def add(self, snapshot: Snapshot) -> None:
        self.latest = snapshot
        self.entries.update((entry.sequence, entry) for entry in snapshot.entries)
        self.steps.update((fields["number"], fields) for fields in snapshot.steps)
        self.step_rows = split_drafts(self.run.pk, self.steps.values(), self.drafts)
        self.notes.update(snapshot.notes)
        self.conversation_state = snapshot.conversation_state or self.conversation_state
        if snapshot.past_kept is not None:
            self.past_kept = snapshot.past_kept

    def successor(self) -> "Write":
        """Return the empty write that follows this one, now that it is stored."""
        return Write(self.run, drafts=self.step_rows.drafts if self.latest else self.drafts)

    def with_new_files(self) -> list[Entry]:
        return [e for e in self.entries.values() if e.message.parts and not e.has_stored_files]


@dataclass(frozen=True)
class Receipt:
    #: "locked" means that another transaction has the row, "lost" that the claim is gone.
    state: Literal["stored", "locked", "lost"]
    #: Columns of the Run row as this write left them.
    columns: dict[str, Any] = field(default_factory=dict)
    #: The reason, if an abort has been asked for.
    abort_reason: str | None = None
    stop_requested: bool = False
    new_approvals: tuple[str, ...] = ()

    @property
    def has_left_line(self) -> bool:
        return "left_at" in self.columns and self.columns["exchange"] is None

    def applied_to(self, run: Run) -> Run:
        changed = copy(run)
        vars(changed).update(self.columns)
        return changed


def store(batch: Sequence[Write], lease: float, spent: Sequence[Row] = ()) -> list[Receipt]:
    is_progress_alone = all(
        not (write.ending or write.notes or write.conversation_state or write.with_new_files())
        and write.past_kept is None
        for write in batch
    )
    receipts = (_store if is_progress_alone else _store_atomically)(batch, lease, spent)
    return [receipts.get(write) or _receipt_for_unwritten(write) for write in batch]


@writes
def _store_atomically(
    batch: Sequence[Write], lease: float, spent: Sequence[Row]
) -> dict[Write, Receipt]:
    release_locks_if_frozen(lease)
    return _store(batch, lease, spent)


def _store(batch: Sequence[Write], lease: float, spent: Sequence[Row]) -> dict[Write, Receipt]:
    # A worker that took back its own abandoned run may have two writes for it.
    newest = {write.run.pk: write for write in sorted(batch, key=lambda write: write.run.epoch)}
    claims = list(newest.values())
    pieces = [piece for write in claims for piece in write.step_rows.pieces]
    leased = store_progress(
        _positions(claims), _messages(claims), _steps(claims), pieces, spent, lease
    )
    receipts = {newest[pk]: _store_remainder(newest[pk], row) for pk, row in leased.items()}
    if endings := {write: receipt for write, receipt in receipts.items() if write.ending}:
        _store_endings(endings)
    return receipts


def _store_endings(receipts: dict[Write, Receipt]) -> None:
    update_rows(Run, [receipt.columns for receipt in receipts.values()])
    store_unanswered((write.run, write.ending.unanswered) for write in receipts if write.ending)
    ended = {w: r.applied_to(w.run) for w, r in receipts.items() if "finished_at" in r.columns}
    for write, run in ended.items():
        # The engine ends its own steps, but not those that a crash or a pause left open.
        is_as_it_ended = write.latest and write.ending and write.ending.status == run.status
        if run.epoch > 1 or not is_as_it_ended:
            close_loose_ends([run.pk], run.status)
        if run.status in (Status.ABORTED, Status.STOPPED) and write.latest:
            answer_unbegun_calls(run, write.latest.position)
        withdraw_placeholders(run)
        if run.status == Status.ABORTED:
            mark_aborted(run)
    left = {w: _as_it_left(w.run, r) for w, r in receipts.items() if r.has_left_line}
    for run in left.values():
        close_exchange(run)
    answering = ended | left
    confirmed = _confirm_before_pause({w: r for w, r in receipts.items() if w not in answering})
    parked = [w.run for w, r in receipts.items() if r.columns.get("parked_at")]
    queue_outage_notices([run for run in parked if not (run.parked_at or run.pk in confirmed)])
    if answering:
        extras = {write.run.pk: write.ending.extras for write in answering if write.ending}
        queue_replies(list(answering.values()), extras)
    if ended:
        note_run_ends(list(ended.values()))
    for write, run in answering.items():
        receipts[write].columns["reply"] = run.reply  # It may have been withheld, or added to.
        receipts[write].columns["citations"] = run.citations


def _confirm_before_pause(receipts: dict[Write, Receipt]) -> set[UUID]:
    """Deliver the confirmations of runs that will give no reply for now, and return their ids."""
    paused = {
        write.run.pk: write
        for write, receipt in receipts.items()
        if write.ending and write.ending.extras.confirmations
        if receipt.columns["status"] == Status.WAITING or receipt.columns.get("parked_at")
    }
    dues = confirmations.take_due([write.run for write in paused.values()], said={})
    confirmations.deliver(dues, as_reply=False)
    for due in dues:  # For an inline caller, who follows no events.
        receipts[paused[due.run.pk]].columns["reply"] = confirmations.text_of(due.messages)
    return {due.run.pk for due in dues}


def _as_it_left(run: Run, receipt: Receipt) -> Run:
    """The run with its reply, and still with the exchange that it answers for."""
    left = copy(run)
    left.status = Status.WAITING
    left.reply, left.is_cut = receipt.columns["reply"], receipt.columns["is_cut"]
    left.citations = receipt.columns["citations"]
    return left


def _receipt_for_unwritten(write: Write) -> Receipt:
    columns = Run.objects.filter(pk=write.run.pk, epoch=write.run.epoch).values().first()
    if columns and columns["status"] == Status.RUNNING:
        return Receipt("locked")
    # An earlier try did commit, though the connection broke before it could say so.
    return Receipt("stored", dict(columns)) if columns and write.ending else Receipt("lost")


def _positions(batch: Sequence[Write]) -> list[Row]:
    rows: list[Row] = []
    for write in batch:
        rows.append(row := {"id": write.run.pk, "epoch": write.run.epoch})
        if latest := write.latest:
            row.update(vars(latest.usage), position=latest.position)
            if latest.has_progressed:
                row["claims_since_progress"] = 0
    return rows


def _messages(batch: Sequence[Write]) -> list[Row]:
    now = timezone.now()
    return [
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


def _steps(batch: Sequence[Write]) -> Sequence[Row]:
    rows = [row for write in batch for row in write.step_rows.steps]
    return rows if settings.USE_TZ else [step.with_stored_times(row) for row in rows]


def _hide_past(run: Run, kept: list[Entry]) -> None:
    past = Message.objects.in_history().filter(
        conversation=run.conversation_id, exchange__lt=run.exchange
    )
    past = past.exclude(run=run.pk)  # The engine hides those itself.
    places = {(entry.exchange, entry.sequence) for entry in kept}
    near = past.filter(exchange__in={exchange for exchange, _ in places})
    kept_ids = [
        row[0] for row in near.values_list("pk", "exchange", "sequence") if row[1:] in places
    ]
    past.exclude(pk__in=kept_ids).update(is_hidden=True)


def _store_notes(run: Run, bucket: str, texts: list[str]) -> None:
    stored = MemoryEntry.objects.filter(run_id=run.pk, bucket=bucket)
    known = list(stored.order_by("pk").values_list("text", flat=True))
    if known != texts[: len(known)]:
        stored.delete()
        known = []
    note = MemoryEntry(run_id=run.pk, tenant=run.tenant, bucket=bucket)
    insert_variations(note, [{"text": text} for text in texts[len(known) :]])


def _store_files(run: Run, entries: list[Entry]) -> None:
    parts = {entry.sequence: entry.message.parts for entry in entries}
    rows = Message.objects.filter(run_id=run.pk, sequence__in=parts)
    save_files((pk, parts[sequence]) for pk, sequence in rows.values_list("pk", "sequence"))


def _store_remainder(write: Write, row: LeasedRun) -> Receipt:
    """Store what is left of a write whose progress was taken, and say how the run now stands."""
    if write.past_kept is not None and write.run.conversation_id:
        _hide_past(write.run, write.past_kept)
    if entries := write.with_new_files():
        _store_files(write.run, entries)
    delete_pieces(write.run.pk, write.step_rows.ended)
    if write.conversation_state:
        store_state(write.run, write.conversation_state)
    for bucket, texts in write.notes.items():
        _store_notes(write.run, bucket, texts)
    columns = {"id": row.id, "status": Status.RUNNING.value, "revision": row.revision}
    new_approvals: tuple[str, ...] = ()
    if ending := write.ending:
        columns |= ending.replay_columns
        ending, new_approvals = _apply_requests(ending, write.run, row)
        columns |= _parking_columns(ending, write.run, row)
        columns |= _ending_columns(ending, row) | (vars(write.latest.usage) if write.latest else {})
        if ending.status == Status.WAITING:
            columns |= _waiting_columns(ending, write.run, row.now)
    return Receipt(
        "stored",
        columns,
        abort_reason=row.abort_reason if row.abort_requested_at else None,
        stop_requested=row.stop_requested_at is not None,
        new_approvals=new_approvals,
    )


def _apply_requests(ending: Ending, run: Run, row: LeasedRun) -> tuple[Ending, tuple[str, ...]]:
    """Change the ending to honour an abort or a stop, and store the approvals that it needs.

    Whoever was told that an abort or stop was taken must see the run end that way.
    """
    if row.abort_requested_at:
        return Ending(status="aborted", abort_reason=row.abort_reason), ()
    status, new_approvals = ending.status, ()
    if row.stop_requested_at:
        status = {"completed": "stopped", "waiting": "queued"}.get(status, status)
    if status == "waiting" and ending.awaiting_approval:
        status, new_approvals = _ask_for_approval(run, ending.awaiting_approval, row.now)
    stop_reason = row.stop_reason or ending.stop_reason
    return Ending(**vars(ending) | {"status": status, "stop_reason": stop_reason}), new_approvals


def _ask_for_approval(run: Run, calls: Sequence[ApprovalRequest], now: datetime) -> tuple[str, Any]:
    known = dict(Approval.objects.filter(run_id=run.pk).values_list("call_id", "status"))
    new = store_requests(run, [call for call in calls if call.id not in known], now)
    note_approvals(run, new)
    # Someone may have decided one call while the run was busy with another.
    is_decided = any(known.get(call.id, "pending") != "pending" for call in calls)
    return "queued" if is_decided else "waiting", tuple(approval.call_id for approval in new)


def _waiting_columns(ending: Ending, run: Run, now: datetime) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    # Also for a wait that is over already: the next answer would otherwise replace this one.
    if ending.leaves_line:
        said = ("output", "typed_output", "reply", "is_cut", "citations")
        columns = leaving_columns(run, now) | {name: getattr(ending, name) for name in said}
    if store_waits(run, ending.waits, now):
        columns |= {"status": Status.QUEUED.value} | ({"due_at": now} if columns else {})
    return columns


def _parking_columns(ending: Ending, run: Run, row: LeasedRun) -> dict[str, Any]:
    if ending.parking and ending.status == Status.QUEUED and not row.stop_requested_at:
        return ending.parking.columns(row.now)
    return UNPARKED if run.parked_at else {}


def _ending_columns(ending: Ending, row: LeasedRun) -> dict[str, Any]:
    columns: dict[str, Any] = {
        "status": ending.status,
        "lease_expires_at": None,
        "claims_since_progress": 0,
    }
    if ending.status in UNFINISHED:
        return columns
    coded_reason = encode(ending.error or ending.abort_reason or ending.stop_reason)
    columns |= vars(ending) | {"finished_at": row.now, "coded_reason": coded_reason}
    if ending.status == Status.STOPPED and is_ceiling_reason(ending.stop_reason):
        columns["end_cause"] = Run.EndCause.CEILING.value
    del columns["waits"], columns["leaves_line"], columns["unanswered"], columns["replay_columns"]
    del columns["awaiting_approval"], columns["parking"], columns["extras"]
    # Only a failed run can go on, so only it keeps its position.
    return columns if ending.status == Status.FAILED else columns | {"position": ""}
