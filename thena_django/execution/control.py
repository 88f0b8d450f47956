"""Abort, stop, retry and approve: written to the row first, and announced after the commit."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from ..conf.functions import get_mask
from ..db.transactions import writes
from ..engine.errors import UnknownApproval
from ..engine.support.secrets import summarise_error
from ..engine.support.values import clean_text
from ..engine.wording import keep_code
from ..models import Run, Status
from . import transitions
from .changes import announce_change

MAX_REASON_LENGTH = 2_000
ANNOUNCED_AT_ONCE = 1_000


@writes
def abort(run_id: UUID, reason: object, by: Any) -> bool:
    run = transitions.lock_run(run_id)
    was_finished = run.is_finished
    is_first = transitions.request_abort(run, describe_reason(reason), by)
    if not was_finished:
        announce_change(run)
    return is_first


@writes
def abort_many(runs: QuerySet[Run], reason: object, by: Any) -> int:
    ended = transitions.abort_unbegun(runs, describe_reason(reason), by)
    for start in range(0, len(ended), ANNOUNCED_AT_ONCE):
        announce_change(*ended[start : start + ANNOUNCED_AT_ONCE])
    begun = runs.filter(finished_at=None).order_by("pk").values_list("pk", flat=True)
    return len(ended) + sum(abort(run_id, reason, by) for run_id in begun)


@writes
def stop(run_id: UUID, reason: object, by: Any) -> bool:
    run = transitions.lock_run(run_id)
    return _announce_if_changed(run, transitions.request_stop(run, describe_reason(reason), by))


@writes
def retry(run_id: UUID) -> bool:
    run = transitions.lock_run(run_id)
    return _announce_if_changed(run, transitions.retry(run))


@writes
def fail(run_id: UUID, problem: str) -> None:
    """End a run that nobody is executing, and nobody could."""
    if not (run := transitions.lock_run(run_id)).is_finished:
        transitions.end_unleased(run, Status.FAILED, error=f"CannotResume: {problem}")
        announce_change(run)


@writes
def decide(
    run_id: UUID,
    call_id: str,
    status: str,
    reason: object,
    by: Any,
    edited: dict[str, Any] | None = None,
) -> bool:
    run = transitions.lock_run(run_id)
    approval = run.approvals.filter(call_id=clean_text(str(call_id)))
    if not approval.exists():
        raise UnknownApproval(f"Run {run_id} never asked for approval of {call_id!r:.100}.")
    if transitions.expire_approvals(run):  # Late is late, even if no worker has said so yet.
        announce_change(run)
    why, columns = describe_reason(reason), {"edited_arguments": edited} if edited else {}
    return _announce_if_changed(run, transitions.decide(run, approval, status, why, by, **columns))


def describe_reason(reason: object) -> str:
    if isinstance(reason, BaseException):
        return summarise_error(reason, get_mask())[:MAX_REASON_LENGTH]
    return "" if reason is None else keep_code(reason, clean_text(str(reason))[:MAX_REASON_LENGTH])


def _announce_if_changed(run: Run, has_changed: bool) -> bool:
    if has_changed:
        announce_change(run)
    return has_changed
