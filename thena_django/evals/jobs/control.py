"""How a replay ends. Whoever changes a replay and its results locks the replay first."""

from django.db.models import QuerySet
from django.utils import timezone

from ...db.transactions import writes
from ...engine.wording import Code, with_code
from ...models import Replay, ReplayResult
from ...runtime.notify import wake_on_commit
from ...runtime.topics import CONTROL


@writes
def abort_replay(replay: Replay) -> bool:
    """End the replay, and cut its calls in flight. False means that it had ended already."""
    locked = lock_replay(replay.pk)
    if locked is None or locked.is_finished:
        return False
    end_early(locked, Replay.Status.ABORTED, Code.REPLAY_ABORTED())
    replay.refresh_from_db()
    return True


def lock_replay(pk: int) -> Replay | None:
    return Replay.objects.filter(pk=pk).select_for_update(no_key=True).defer("change").first()


def unfinished_results(replay: Replay) -> QuerySet[ReplayResult]:
    statuses = ReplayResult.Status.QUEUED, ReplayResult.Status.RUNNING
    return replay.results.filter(status__in=statuses)


def complete_if_done(replay: Replay) -> bool:
    if is_done := not unfinished_results(replay).exists():
        _finish(replay, Replay.Status.COMPLETED, "")
    return is_done


def end_early(replay: Replay, status: Replay.Status, reason: str) -> None:
    """Skip what is left. The workers find that they have lost those results, and cut them."""
    skipped = with_code("problem", reason) | {"status": ReplayResult.Status.SKIPPED}
    unfinished_results(replay).update(lease_expires_at=None, **skipped)
    _finish(replay, status, reason if status == Replay.Status.STOPPED else "")
    wake_workers()


def wake_workers() -> None:
    # Every worker listens to this group already, and one more would cost the idle ones.
    wake_on_commit(CONTROL)


def _finish(replay: Replay, status: Replay.Status, reason: str) -> None:
    columns = with_code("stop_reason", reason) | {"status": status, "finished_at": timezone.now()}
    Replay.objects.filter(pk=replay.pk).update(**columns)
    vars(replay).update(columns)
