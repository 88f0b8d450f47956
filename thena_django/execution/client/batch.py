"""`start_many`: queue a batch of runs, and follow or abort them as one."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Unpack
from uuid import UUID

from django.db.models import Count, QuerySet

from ...engine.errors import RunAborted, RunFailed, ThenaError, UnknownRun
from ...models import Run
from ...runtime.bridge import call_on, control_call, database_call
from ...runtime.pools import upload_pool
from .. import control
from ..intake.batch import accept_batch
from ..intake.request import RunOptions
from .handle import RunHandle
from .result import RunResult, read_outcomes, result_of

BatchItem = str | Mapping[str, Any]
_READ_AT_ONCE = 1_000


@dataclass(frozen=True, kw_only=True)
class BatchProgress:
    """How many of a batch's runs have each status."""

    queued: int = 0
    running: int = 0
    waiting: int = 0
    completed: int = 0
    stopped: int = 0
    aborted: int = 0
    failed: int = 0

    @property
    def total(self) -> int:
        return sum(vars(self).values())

    @property
    def finished(self) -> int:
        return self.completed + self.stopped + self.aborted + self.failed

    @property
    def is_finished(self) -> bool:
        return self.finished == self.total


class BatchHandle:
    """A reference to the runs of one `start_many`. Its `batch_id` finds them from any process."""

    def __init__(self, batch_id: str | UUID) -> None:
        try:
            self._id = UUID(str(batch_id))
        except ValueError:
            raise UnknownRun(f"{batch_id!r:.80} is not a batch's id.") from None
        self.batch_id = str(self._id)

    def __repr__(self) -> str:
        return f"BatchHandle({self.batch_id!r})"

    def handles(self) -> list[RunHandle | None]:
        """The runs, in the order of the items. None stands for one that was deleted."""
        found: dict[Any, UUID] = dict(self._runs().values_list("batch_index", "pk"))
        places = range(max(found, default=-1) + 1)
        return [RunHandle(found[index]) if index in found else None for index in places]

    def progress(self) -> BatchProgress:
        return BatchProgress(**dict(self._runs().values_list("status").annotate(Count("pk"))))

    def results(self, timeout: float | None = None) -> list[RunResult | ThenaError]:
        """Wait for every run, or raise TimeoutError. In the order of the items.

        A run with no result has its error in its place: RunFailed, RunAborted or UnknownRun.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        while last := self._last_unfinished():
            with suppress(RunFailed, RunAborted, UnknownRun):
                last.result(_seconds_until(deadline))
        return self._read_results()

    def abort(self, reason: object = None, *, by: Any = None) -> int:
        """Abort the runs that have not ended, and return how many those were."""
        return control.abort_many(self._runs(), reason, by)

    async def ahandles(self) -> list[RunHandle | None]:
        """The async twin of `handles`."""
        return await database_call(self.handles)

    async def aprogress(self) -> BatchProgress:
        """The async twin of `progress`."""
        return await database_call(self.progress)

    async def aresults(self, timeout: float | None = None) -> list[RunResult | ThenaError]:
        """The async twin of `results`."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while last := await database_call(self._last_unfinished):
            with suppress(RunFailed, RunAborted, UnknownRun):
                await last.aresult(_seconds_until(deadline))
        return await database_call(self._read_results)

    async def aabort(self, reason: object = None, *, by: Any = None) -> int:
        """The async twin of `abort`."""
        return await control_call(self.abort, reason, by=by)

    def _runs(self) -> QuerySet[Run]:
        return Run.objects.filter(batch_id=self._id)

    def _last_unfinished(self) -> RunHandle | None:
        unfinished = self._runs().filter(finished_at=None).order_by("batch_index")
        return RunHandle(pk) if (pk := unfinished.values_list("pk", flat=True).last()) else None

    def _read_results(self) -> list[RunResult | ThenaError]:
        ids = [UUID(each.run_id) if each else UUID(int=0) for each in self.handles()]
        parts = (ids[start : start + _READ_AT_ONCE] for start in range(0, len(ids), _READ_AT_ONCE))
        return [_result_or_error(run) for part in parts for run in read_outcomes(part)]


def start_many(
    workflow: str,
    items: Iterable[BatchItem],
    *,
    run_at: datetime | None = None,
    priority: int | None = None,
    **options: Unpack[RunOptions],
) -> BatchHandle:
    """Queue a run for each item, all or none. It joins the caller's transaction, if there is one.

    An item is a message, or a dict of "message" and its own arguments, over those given for all.
    """
    shared = {"run_at": run_at, "priority": priority, **options}
    return BatchHandle(accept_batch(workflow, items, shared))


async def astart_many(
    workflow: str,
    items: Iterable[BatchItem],
    *,
    run_at: datetime | None = None,
    priority: int | None = None,
    **options: Unpack[RunOptions],
) -> BatchHandle:
    """The async twin of `start_many`."""
    call = partial(start_many, workflow, items, run_at=run_at, priority=priority, **options)
    return await call_on(upload_pool, call)


def _seconds_until(deadline: float | None) -> float | None:
    return None if deadline is None else max(0, deadline - time.monotonic())


def _result_or_error(run: Run | None) -> RunResult | ThenaError:
    try:
        return result_of(run) if run else UnknownRun("The run was deleted.")
    except (RunFailed, RunAborted) as error:
        return error.with_traceback(None)
