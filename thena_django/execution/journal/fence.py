"""The fenced write: runs' positions, messages and steps, for those whose epoch is current.

It never waits for a run's lock: an abort in someone's long transaction would hold up every run in
the batch. On PostgreSQL it is one statement, which needs no transaction around it.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from ...db.bulk import Row, Upsert, as_json, given, is_postgresql, update_rows
from ...db.clock import database_now
from ...db.compiled import compiled_query
from ...db.server_prepare import execute
from ...db.transactions import writes
from ...engine.budget import BudgetUsage
from ...ledger.writer import add_to_entries
from ...models import step
from ...models.draft_piece import DraftPiece
from ...models.message import Message
from ...models.run import Run
from ...models.status import Status

#: Besides "id" and "epoch", a run's row may give any of these.
_PROGRESS = ("position", "claims_since_progress", *vars(BudgetUsage()))
_messages = Upsert(Message, key=("run_id", "sequence"), changing=("is_hidden", "is_refused"))
_steps = Upsert(step.Step, key=("run_id", "number"), changing=step.CHANGING_COLUMNS)
_pieces = Upsert(
    DraftPiece, key=("run_id", "step_number", "draft_version", "length"), changing=("text",)
)


class LeasedRun(NamedTuple):
    """A run that was written to, and what has been asked of it."""

    id: UUID
    revision: int
    abort_requested_at: datetime | None
    abort_reason: str
    stop_requested_at: datetime | None
    stop_reason: str
    now: datetime


def store_progress(
    runs: Sequence[Row],
    messages: Sequence[Row],
    steps: Sequence[Row],
    pieces: Sequence[Row],
    spent: Sequence[Row],
    lease: float,
) -> dict[UUID, LeasedRun]:
    """Store the runs' progress, renew their leases, and return those that were written to.

    A run that is locked, or under another epoch, is left out. `spent` is the ledger's rows, which
    are stored whatever becomes of the runs.
    """
    write = _in_one_statement if is_postgresql() else _under_the_write_lock
    children = {_messages: messages, _steps: steps, _pieces: pieces}
    return {leased.id: leased for leased in write(runs, children, spent, lease)}


_ADVANCE = f"""
    UPDATE {Run._meta.db_table} AS run SET
        revision = run.revision + 1,
        lease_expires_at = STATEMENT_TIMESTAMP() + make_interval(secs => %s),
        {", ".join(f'"{name}" = COALESCE(given."{name}", run."{name}")' for name in _PROGRESS)}
    FROM {given(Run)}
    WHERE run.id = given.id AND run.epoch = given.epoch AND run.status = '{Status.RUNNING}'
        AND run.id = ANY(ARRAY(
            SELECT id FROM {Run._meta.db_table} WHERE id = ANY(%s::uuid[])
            FOR NO KEY UPDATE SKIP LOCKED
        ))
    RETURNING {", ".join(f"run.{name}" for name in LeasedRun._fields[:-1])}, STATEMENT_TIMESTAMP()
"""


def _in_one_statement(
    runs: Sequence[Row], children: dict[Upsert, Sequence[Row]], spent: Sequence[Row], lease: float
) -> list[LeasedRun]:
    parts = [f"leased AS ({_ADVANCE})"]
    params: list[Any] = [lease, as_json(runs), [run["id"] for run in runs]]
    for upsert, rows in children.items():
        if rows:
            sql = upsert.from_json(rows[0], where="run_id IN (SELECT id FROM leased)")
            parts.append(f"{upsert.model._meta.model_name}s AS ({sql})")
            params.append(as_json(rows))
    if spent:
        parts.append(f"spent AS ({add_to_entries.from_json(spent[0])})")
        params.append(as_json(spent))
    return [
        LeasedRun(*row) for row in execute(f"WITH {', '.join(parts)} SELECT * FROM leased", params)
    ]


@writes
def _under_the_write_lock(
    runs: Sequence[Row], children: dict[Upsert, Sequence[Row]], spent: Sequence[Row], lease: float
) -> list[LeasedRun]:
    claims = {(run["id"], run["epoch"]): run for run in runs}
    found, changes = {}, []
    for row in _running(ids=[run["id"] for run in runs]):
        if run := claims.get((row["id"], row.pop("epoch"))):
            leased = found[row["id"]] = LeasedRun(**row | {"revision": row["revision"] + 1})
            expiry = leased.now + timedelta(seconds=lease)
            changes.append({**run, "revision": leased.revision, "lease_expires_at": expiry})
    update_rows(Run, changes)
    for upsert, rows in children.items():
        upsert([row for row in rows if row["run_id"] in found])
    add_to_entries(spent)
    return list(found.values())


@compiled_query
def _running(*, ids: Any) -> Any:
    rows = Run.objects.filter(pk__in=ids, status=Status.RUNNING)
    return rows.annotate(now=database_now()).values("epoch", *LeasedRun._fields)
