"""Commits the progress of all the runs on a loop, many in each transaction."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial

from ...conf import get_settings
from ...db.errors import is_transient
from ...engine.errors import Aborted
from ...engine.interpreter.run import Snapshot
from ...engine.state.host import Offload
from ...engine.state.run import Control
from ...engine.support.secrets import locate_error
from ...ledger.writer import LedgerWriter
from ...models import Run
from ...runtime.connections import Outage
from ..changes import announce_statuses
from .write import Ending, Receipt, Write, store

logger = logging.getLogger("thena_django")

#: How long a write that nobody waits for, such as streamed text, may stay in memory.
LAZY_SECONDS = 0.1
#: The part of that time for which a prompt write waits. An answer that came whole is followed by
#: a commit within it, and so needs none of its own.
PROMPT_SHARE = 0.02
RETRY_SECONDS = 0.25
MAX_BATCH = 200
LOST = "This worker no longer holds the run."


class RunJournal:
    """The `RunStore` of one claimed run. It hands its writes to a `GroupCommitter`."""

    def __init__(self, committer: "GroupCommitter", run: Run, control: Control) -> None:
        self._committer = committer
        self._control = control
        self._waiters: list[asyncio.Future[None]] = []
        self._waiters_in_write = 0
        self._refreshed_at = self._renewed_at = 0.0
        self._ending: Ending | None = None
        self._take_snapshot: Callable[[], Snapshot] | None = None
        self.run_id = str(run.pk)
        self.write = Write(run)
        #: The final receipt: the run was released, or lost. Nothing is written after it.
        self.receipt: Receipt | None = None
        #: Why not even a failure could be stored.
        self.failure: Exception | None = None
        self.has_written_files = False

    def track(self, take_snapshot: Callable[[], Snapshot]) -> None:
        self._take_snapshot = take_snapshot

    async def commit(self) -> None:
        while True:
            await self._wait_for_write()
            if self.receipt:
                raise Aborted(LOST)
            if self.has_fresh_lease:
                return

    @property
    def has_fresh_lease(self) -> bool:
        """Whether the last write is recent enough to prove the lease. A freeze ends that."""
        return time.monotonic() - self._renewed_at < get_settings().LEASE_SECONDS * 0.8

    def commit_soon(self, *, promptly: bool = False) -> None:
        if not self.receipt:
            self._committer.write_soon(self, LAZY_SECONDS * (PROMPT_SHARE if promptly else 1))

    async def finish(self, ending: Ending) -> Receipt:
        self._ending = self._ending or ending
        while not self.receipt:
            await self._wait_for_write()
        return self.receipt

    def abandon(self) -> None:
        self._close(Receipt("lost"))

    def lose(self) -> None:
        """Stop writing, as another worker has the run or it was erased.

        If the run is ending, its last write will find that out.
        """
        if not self._ending:
            self.abandon()

    async def _wait_for_write(self) -> None:
        if not self.receipt:
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            self._committer.write_now(self)
            await waiter

    def refresh_write(self) -> None:
        """Refresh the pending write with the run's latest state.

        Only the callers who are waiting already are released by it.
        """
        self._waiters_in_write, self._refreshed_at = len(self._waiters), time.monotonic()
        if self._take_snapshot:
            self.write.add(self._take_snapshot())
        self.write.ending = self._ending

    def accept(self, receipt: Receipt) -> None:
        if receipt.abort_reason is not None:
            self._control.abort(receipt.abort_reason or None)
        elif receipt.stop_requested:
            self._control.stop()
        for entry in self.write.with_new_files():
            entry.has_stored_files = self.has_written_files = True
        if receipt.state == "lost" or self.write.ending:
            self._close(receipt)
        else:
            self.write, self._renewed_at = self.write.successor(), self._refreshed_at
            self._release(self._waiters_in_write)

    def refuse(self, error: Exception) -> None:
        """Fail the run at its last stored position, as the database will not take this write."""
        extra = {"run_id": self.run_id}
        logger.error("A run could not be stored: %s", locate_error(error), extra=extra)
        if self._take_snapshot is None and self.write.latest is None:
            self.failure = error
            self._close(Receipt("lost"))
            return
        # Only the class: the database's text quotes the row.
        problem = f"{type(error).__name__}: The run's progress could not be stored."
        self._take_snapshot, self.write = None, Write(self.write.run)
        self._ending = Ending(status="failed", error=problem)
        self._control.abort(problem)
        self._committer.write_now(self)

    def _close(self, receipt: Receipt) -> None:
        self.receipt = self.receipt or receipt
        self._take_snapshot = None  # It leads back here, and a cycle would outlive the run.
        self._control.abort(LOST)  # Does nothing if the run has ended.
        self._release(len(self._waiters))

    def _release(self, count: int) -> None:
        served, self._waiters = self._waiters[:count], self._waiters[count:]
        for waiter in served:
            if not waiter.done():
                waiter.set_result(None)


class GroupCommitter:
    """Commits many runs' writes in each transaction.

    While one transaction is in flight the next gathers, so the busier, the larger the batch.
    """

    def __init__(self, offload: Offload, *, may_retry: bool) -> None:
        self._offload = offload
        self._may_retry = may_retry
        self._urgent: dict[RunJournal, None] = {}
        self._lazy: dict[RunJournal, None] = {}
        self._lazy_timer: asyncio.TimerHandle | None = None
        self._has_urgent = asyncio.Event()
        self._outage = Outage("Storing runs")
        self.ledger = LedgerWriter()

    def write_now(self, run: RunJournal) -> None:
        self._lazy.pop(run, None)
        self._urgent[run] = None
        self._has_urgent.set()

    def write_soon(self, run: RunJournal, seconds: float) -> None:
        if run in self._urgent:
            return
        self._lazy[run] = None
        if seconds < LAZY_SECONDS:
            asyncio.get_running_loop().call_later(seconds, self._hurry, run)
        elif self._lazy_timer is None:
            self._lazy_timer = asyncio.get_running_loop().call_later(seconds, self._hurry_lazy)

    def _hurry(self, run: RunJournal) -> None:
        if run in self._lazy:
            self.write_now(run)

    def _hurry_lazy(self) -> None:
        self._lazy_timer = None
        for run in list(self._lazy):
            self.write_now(run)

    async def write_for_ever(self) -> None:
        while True:
            await self._has_urgent.wait()
            batch = list(self._urgent)[:MAX_BATCH]
            for run in batch:
                del self._urgent[run]
            if not self._urgent:
                self._has_urgent.clear()
            if ready := [run for run in batch if not run.receipt and self._refresh(run)]:
                await self._write(ready)

    def _refresh(self, run: RunJournal) -> bool:
        try:
            run.refresh_write()
        except Exception as error:
            run.refuse(error)
            return False
        return True

    async def _write(self, batch: list[RunJournal]) -> None:
        writes, lease = [run.write for run in batch], get_settings().LEASE_SECONDS
        try:
            with self.ledger.sending() as spent:
                receipts = await self._offload(partial(store, writes, lease, spent))
        except Exception as error:
            await self._recover(batch, error)
            return
        self._outage.end()
        statuses = {}
        for run, receipt in zip(batch, receipts, strict=True):
            if receipt.state == "locked":
                self.write_soon(run, LAZY_SECONDS)
                continue
            if receipt.state == "stored":
                statuses[run.run_id] = receipt.columns["status"]
            run.accept(receipt)
        if statuses:
            announce_statuses(statuses)

    async def _recover(self, batch: list[RunJournal], error: Exception) -> None:
        if self._may_retry and is_transient(error):
            self._outage.note(error)
            await asyncio.sleep(RETRY_SECONDS)
            for run in batch:
                self.write_now(run)
        elif len(batch) == 1:
            batch[0].refuse(error)
        else:  # Foreign keys are checked at commit, so a savepoint would not find the bad row.
            for run in batch:
                await self._write([run])
