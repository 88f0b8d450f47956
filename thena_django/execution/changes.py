"""Announces changes of runs, and watches for them."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any
from uuid import UUID

from django.db import transaction

from ..db.compiled import compiled_query
from ..db.django_internals import commit_hooks
from ..models import Run, Status
from ..models.status import UNFINISHED
from ..runtime.bridge import call_site_code
from ..runtime.fork import per_process
from ..runtime.notify import announce
from ..runtime.topics import CHANGES, CONTROL, RUNS, News
from ..runtime.watcher import RowWatcher
from ..telemetry.runs import record_ends_on_commit
from .signals import run_finished, send_for_run

#: The status that a watcher is given for a run that no longer exists.
ERASED = "erased"
ERASED_REASON = "The run was erased."


def announce_statuses(statuses: Mapping[str, str]) -> None:
    announce(CHANGES, statuses)
    if Status.QUEUED in statuses.values():
        announce(RUNS)


def announce_change(*runs: Run) -> None:
    """Once the transaction commits, tell the runs' workers and viewers, and idle workers."""
    requests = {
        str(run.pk): {"abort": run.abort_requested_at is not None, "reason": run.abort_reason}
        for run in runs
        if run.status == Status.RUNNING and (run.abort_requested_at or run.stop_requested_at)
    }
    if statuses := {str(run.pk): str(run.status) for run in runs}:
        if ended := [run for run in runs if run.is_finished]:
            record_ends_on_commit(ended)
        _on_commit(statuses, requests, [run.pk for run in ended])


def announce_queued(runs: list[Run]) -> None:
    if runs:
        _on_commit({str(run.pk): Status.QUEUED.value for run in runs}, {}, [])


def announce_erased(run_ids: list[UUID]) -> None:
    """Once the transaction commits, cut these runs short and tell their viewers."""
    statuses = dict.fromkeys(map(str, run_ids), ERASED)
    _on_commit(statuses, {pk: {"abort": True, "reason": ERASED_REASON} for pk in statuses}, run_ids)


def _on_commit(statuses: News, requests: News, ended: list[UUID]) -> None:
    def tell() -> None:
        if requests:
            announce(CONTROL, requests)
        announce_statuses(statuses)
        if ended:
            announce(RUNS)  # The next in their conversations may go.
        for run_id in ended if run_finished.has_listeners(Run) else ():
            call_site_code(partial(send_for_run, run_finished, run_id))

    vars(tell)["announces_runs"] = True
    transaction.on_commit(tell, robust=True)


def has_uncommitted_changes() -> bool:
    """Whether the caller's transaction has started or changed a run that no worker can see yet."""
    return any(hasattr(hook, "announces_runs") for hook in commit_hooks())


def watch_run(run_id: str, changed: Callable[[str], object]) -> AbstractContextManager[None]:
    """Call `changed(status)`, on any thread, when the run may have changed."""
    return _watcher().watch(run_id, changed)


def watch_for_end(run_id: str, ended: Callable[[], object]) -> AbstractContextManager[None]:
    return watch_run(run_id, lambda status: None if status in UNFINISHED else ended())


def _read_revisions(run_ids: list[str]) -> dict[str, tuple[str, int]]:
    rows = _revisions(ids=list(map(UUID, run_ids)))
    found = {str(row["id"]): (row["status"], row["revision"]) for row in rows}
    return dict.fromkeys(run_ids, (ERASED, 0)) | found


@compiled_query
def _revisions(*, ids: Any) -> Any:
    return Run.objects.filter(pk__in=ids).values("id", "status", "revision")


_watcher = per_process(lambda: RowWatcher("Watching runs", _read_revisions, CHANGES))
