"""A worker's periodic jobs: recover dead workers' runs, and close what was left waiting."""

import logging
from collections.abc import Callable
from uuid import UUID

from django.db.models import Exists, OuterRef

from ...db.clock import database_now
from ...db.transactions import release_locks_if_frozen, writes
from ...ledger.compaction import compact
from ...ledger.watch import watch_ceilings
from ...models import Approval, Run, Status, Worker
from ...notices.watch import note_deaths
from .. import queue, transitions
from ..changes import announce_change

logger = logging.getLogger("thena_django")

#: A dead worker stays in the admin this long, so that staff can see that it died.
DEAD_WORKER_SECONDS = 60 * 60
#: Longer than a deploy, during which only the new workers know a new workflow.
UNSERVED_SECONDS = 15 * 60
#: Each inline run may leave an entry in the ledger, but recovering runs must not wait long.
COMPACTIONS_AT_ONCE = 10


def recover_runs(lease: float) -> list[UUID]:
    """Return the runs that had lost their worker. Those that were locked are left for next time."""
    if lost := list(queue.abandoned().order_by().values_list("pk", flat=True)[:200]):
        _recover_runs(lease)
    return lost


@writes
def _recover_runs(lease: float) -> None:
    for run in queue.recover_abandoned(lease):
        logger.warning(
            "Run %s lost its worker %s, and is now %s.",
            *(run.pk, run.worker, run.status),
            extra={"run_id": str(run.pk)},
        )
        announce_change(run)


def close_stale_approvals(lease: float) -> None:
    # From the approvals, and not from the waiting runs: a great many of those may be asleep.
    pending = Approval.objects.filter(status=Approval.Status.PENDING, run__status=Status.WAITING)
    if not pending.exists():
        return
    overdue = pending.filter(expires_at__lte=database_now())
    # A message that came while the run was still running found no approval to reject.
    followers = queue.due().filter(
        conversation=OuterRef("run__conversation"), run_at=None, left_exchange=0, from_site=False
    )
    followed = pending.filter(
        Exists(followers), run__exchange__isnull=False, outlives_messages=False
    )
    for approvals, change in (
        (overdue, transitions.expire_approvals),
        (followed, transitions.reject_for_new_message),
    ):
        if run_ids := list(approvals.values_list("run", flat=True)[:200]):
            _change_runs(run_ids, change, lease)


@writes
def _change_runs(run_ids: list[UUID], change: Callable[[Run], bool], lease: float) -> None:
    release_locks_if_frozen(lease)
    for run in Run.objects.filter(pk__in=run_ids).select_for_update(skip_locked=True, no_key=True):
        if change(run):
            announce_change(run)


def fail_unserved_runs(lease: float) -> None:
    """Fail old queued runs whose workflow no worker knows, if other runs wait behind them.

    A run of a workflow that was removed must not silence its conversation for ever.
    """
    known = {name for names in Worker.objects.values_list("workflows", flat=True) for name in names}
    behind = queue.due().filter(conversation=OuterRef("conversation"), workflow__in=known)
    stale = queue.due().filter(Exists(behind), due_at__lt=database_now(-UNSERVED_SECONDS))
    if run_ids := list(stale.exclude(workflow__in=known).values_list("pk", flat=True)[:200]):
        _change_runs(run_ids, _fail_as_unserved, lease)


def _fail_as_unserved(run: Run) -> bool:
    if is_queued := run.status == Status.QUEUED:
        error = f"UnknownWorkflow: No worker knows {run.workflow!r}, and messages wait behind it."
        transitions.end_unleased(run, Status.FAILED, error=error)
    return is_queued


def tend_ledger() -> None:
    for _ in range(COMPACTIONS_AT_ONCE):
        if not compact():
            break
    watch_ceilings()  # No call may follow the one that came near a ceiling.


def forget_dead_workers() -> None:
    long_dead = Worker.objects.filter(expires_at__lt=database_now(-DEAD_WORKER_SECONDS))
    note_deaths(long_dead)  # Nobody may have been up to notice.
    long_dead.delete()
