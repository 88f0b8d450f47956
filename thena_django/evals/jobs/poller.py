"""The background job that works on replays, with what a worker's live runs leave of it."""

import asyncio
import time
from functools import partial

from asgiref.sync import async_to_sync

from ...conf import get_settings
from ...engine.definition.registry import registry
from ...engine.state.abort_signal import AbortSignal
from ...engine.support.tasks import wait_through_cancellation
from ...execution.worker.lanes import due_lanes
from ...execution.worker.worker import Worker
from ...models import Replay
from ...runtime.poller import Poller, every
from ...runtime.pools import replay_queue_pool, wait_pool
from ...runtime.topics import CONTROL
from . import queue
from .attempt import attempt
from .queue import Claim, Report

#: Between claims. It bounds the share of a worker's time that replays take when the model is fast.
REST_SECONDS = 0.05


def replay_poller(worker: Worker) -> Poller:
    job = ReplayJob(worker)
    return Poller(
        "Replaying",
        job.poll,
        topic=CONTROL,
        interval=every(1, is_idle=lambda: job.is_idle),
        rest=REST_SECONDS,
        finishes_tasks=False,  # A worker that leaves hands its results back.
    )


class ReplayJob:
    """One worker's share of the job."""

    def __init__(self, worker: Worker) -> None:
        self.is_idle = True
        self._worker = worker
        self._held: dict[Claim, AbortSignal] = {}
        self._renewed_at = 0.0

    async def poll(self, poller: Poller) -> float | None:
        if not (capacity := get_settings().MAX_CONCURRENT_REPLAYS):
            return None
        if self._held:
            await self._keep_or_cut()
        else:
            # On a thread that has a connection already: opening one costs more than the query.
            self.is_idle = not await wait_pool(queue.has_replays)
        room = capacity - len(self._held)
        has_suspect = any(claim.is_suspect for claim in self._held)
        if not self.is_idle and room > 0 and not has_suspect and self._worker.has_room:
            take = partial(_claim_unless_runs_wait, room, self._worker.workflows, not self._held)
            for claim in await replay_queue_pool(take):
                self._held[claim] = AbortSignal()
                poller.start(self._work_on(claim, poller))
        return min(get_settings().POLL_SECONDS, _renewal_seconds()) if self._held else None

    async def _keep_or_cut(self) -> None:
        held = dict(self._held)
        if time.monotonic() - self._renewed_at >= _renewal_seconds():
            self._renewed_at = time.monotonic()
            await replay_queue_pool(partial(queue.renew, held))
        for claim in await replay_queue_pool(partial(queue.find_lost, held)):
            held[claim].trigger()

    async def _work_on(self, claim: Claim, poller: Poller) -> None:
        cut, report = self._held[claim], Report()
        work = asyncio.ensure_future(attempt(claim, cut, report))
        settle = partial(replay_queue_pool, partial(queue.settle, claim, report))
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError:
            cut.trigger()
            await wait_through_cancellation([work])
            await settle()
            raise
        else:
            await poller.outage.wait_out(lambda: asyncio.shield(settle()))
        finally:
            del self._held[claim]


def _renewal_seconds() -> float:
    return get_settings().LEASE_SECONDS / 4


def _claim_unless_runs_wait(room: int, workflows: list[str], is_idle: bool) -> list[Claim]:
    return [] if due_lanes(workflows) else queue.claim(room, workflows, is_idle=is_idle)


def work_off_replays() -> None:
    """Do every result that is due, one at a time. A replay that waits for a provider tries once."""
    if not queue.has_replays():
        return
    Replay.objects.filter(finished_at=None).update(probe_at=None)
    while claims := queue.claim(1, list(registry), is_idle=True):
        async_to_sync(attempt, force_new_loop=True)(claims[0], AbortSignal(), report := Report())
        queue.settle(claims[0], report)
