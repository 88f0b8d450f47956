"""Claims runs while it has room, and hands them back when it has to leave."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

from django.apps import apps

from ... import models
from ...conf import get_settings
from ...db.clock import database_now
from ...engine.definition.registry import registry
from ...engine.support.tasks import wait_through_cancellation
from ...runtime.bridge import count_unawaited, wait_for_unawaited
from ...runtime.connections import outage_count
from ...runtime.poller import Poller
from ...runtime.pools import SITE_POOLS, worker_pool
from ...runtime.threads import count_abandoned, count_stuck
from ...runtime.watchdog import watchdog
from ...telemetry.sdk import get_telemetry
from ..outages.poller import outage_poller
from . import maintenance
from .blocked_loop import BlockedLoop
from .claim import claim_runs
from .fair_share import FairShare
from .runner import Runner, heartbeat_seconds, new_worker_name

logger = logging.getLogger("thena_django")

MAX_CLAIM = 100
#: After the grace period, how long runs that were cut get to store their position.
HAND_BACK_SECONDS = 5.0


def _maintenance_seconds() -> float:
    return min(get_settings().LEASE_SECONDS / 6, 5)


def _has_too_many_abandoned() -> bool:
    return count_abandoned() > get_settings().MAX_STUCK_THREADS


def _is_out_of_threads() -> bool:
    return _has_too_many_abandoned() or any(pool.is_jammed for pool in SITE_POOLS)


class Worker:
    """Claims and executes runs, and does the background jobs that `ThenaConfig` lists."""

    def __init__(
        self,
        *,
        is_embedded: bool = False,
        capacity: int | None = None,
        serves: Callable[[str], bool] = lambda workflow: True,
        owns_process: bool = False,
    ) -> None:
        # With `owns_process` it leaves when it is stuck, for a supervisor to start another.
        self.name = new_worker_name()
        #: Why it drained without being asked to.
        self.fault = ""
        self._serves = serves
        self._owns_process = owns_process
        self._stands_back = False
        self._is_embedded = is_embedded
        self._capacity = capacity or get_settings().MAX_CONCURRENT_RUNS
        self._share = FairShare(self._capacity)
        self._is_draining = False
        self._must_hurry = asyncio.Event()
        self._looked_for_unserved_at = -math.inf
        self._outages, self._trusts_leases_at = outage_count(), 0.0
        self._claimer = Poller("Claiming runs", self._claim)
        self._runner = Runner(self.name, on_room=self.wake)

    @property
    def workflows(self) -> list[str]:
        return sorted(filter(self._serves, list(registry)))

    @property
    def has_room(self) -> bool:
        """Whether it would take another run now."""
        is_full = len(self._runner.attempts) >= self._capacity
        return not (is_full or self._stands_back or self._is_draining)

    def wake(self) -> None:
        self._claimer.wake()

    def drain(self) -> None:
        """Claim no more, let turns finish, and hand the runs back. Asked twice, cut the turns."""
        if self._is_draining:
            self._must_hurry.set()
        self._is_draining = True
        self._claimer.stop()

    async def work(self) -> None:
        """Work until drained. Raises if one of the worker's own tasks dies."""
        logger.info("Worker %s takes up to %d runs at once.", self.name, self._capacity)
        get_telemetry()  # So that it reports the queues before it has had a run.
        config: Any = apps.get_app_config("thena_django")
        jobs: list[Poller] = config.background_jobs(self)
        jobs.append(outage_poller(self._runner.circuits))
        maintainer = Poller("Maintenance", self._maintain, interval=_maintenance_seconds)
        on_blocked = BlockedLoop(self._keep_alive, may_exit=self._owns_process)
        try:
            async with AsyncExitStack() as stack:
                stack.enter_context(watchdog(heartbeat_seconds(), on_blocked))
                tasks = await stack.enter_async_context(asyncio.TaskGroup())
                helpers = [tasks.create_task(f()) for f in (self._runner.support, maintainer.run)]
                polling = [tasks.create_task(job.run()) for job in jobs]
                await self._claimer.run()
                await self._hand_back()
                for job in jobs:  # Only now, so that the last runs' replies are delivered.
                    job.stop()
                await wait_through_cancellation(polling, HAND_BACK_SECONDS)
                for task in helpers + polling:
                    task.cancel()
        finally:
            left = list(self._runner.attempts.values())
            self._runner.abandon()
            await wait_through_cancellation(left, HAND_BACK_SECONDS)
        with suppress(Exception):
            await worker_pool(models.Worker.objects.filter(name=self.name).delete)
        if unsent := count_unawaited():
            logger.warning("Worker %s leaves before %d signals were received.", self.name, unsent)
        logger.info("Worker %s has left.", self.name)

    async def _claim(self, poller: Poller) -> float | None:
        self._leave_if_stuck()
        if not self.has_room:
            return None
        room = min(MAX_CLAIM, self._capacity - len(self._runner.attempts))
        # Signals die with the process, so receivers that cannot keep up must slow the worker.
        if count_unawaited() >= get_settings().MAX_CONCURRENT_RUNS:
            return None
        self._share.note_running(attempt.run for attempt in self._runner.attempts)
        lease = get_settings().LEASE_SECONDS
        claim = partial(claim_runs, room, self.name, lease, self.workflows, self._share)
        for each in (claims := await worker_pool(claim)):
            self._runner.begin(each)
        return 0 if len(claims) == room else None

    def _leave_if_stuck(self) -> None:
        if self._owns_process and _has_too_many_abandoned() and not self._is_draining:
            self.fault = (
                f"{count_abandoned()} threads are stuck in calls that timed out or were aborted "
                "(MAX_STUCK_THREADS)."
            )
            logger.error("Worker %s drains: %s", self.name, self.fault)
            self.drain()

    def _keep_alive(self) -> None:
        self._runner.renew_now()
        self._update_worker_row(is_blocked=True)

    async def _hand_back(self) -> None:
        attempts = self._runner.attempts
        for attempt in attempts:
            attempt.control.draining = True
        with suppress(Exception):
            await worker_pool(self._update_worker_row)
        finished = asyncio.ensure_future(self._finish_runs_and_receivers())
        hurried = asyncio.ensure_future(self._must_hurry.wait())
        grace = get_settings().DRAIN_SECONDS
        try:
            await asyncio.wait([finished, hurried], timeout=grace, return_when="FIRST_COMPLETED")
            for attempt in attempts:
                attempt.cut_short()
            await asyncio.wait([finished], timeout=HAND_BACK_SECONDS)
        finally:
            finished.cancel()
            hurried.cancel()

    async def _finish_runs_and_receivers(self) -> None:
        if tasks := list(self._runner.attempts.values()):
            await asyncio.wait(tasks)
        await wait_for_unawaited()

    async def _maintain(self, poller: Poller) -> None:
        lease = get_settings().LEASE_SECONDS
        # While the database was away nobody could renew. Let the living do so first.
        if self._outages != outage_count():
            self._outages, self._trusts_leases_at = outage_count(), time.monotonic() + lease / 2
        await worker_pool(
            partial(self._run_maintenance, lease, time.monotonic() >= self._trusts_leases_at)
        )

    def _run_maintenance(self, lease: float, trusts_leases: bool) -> None:
        for pool in SITE_POOLS:
            pool.relieve()
        self._update_worker_row()
        self._stands_back = _is_out_of_threads() and self._has_healthy_peer()
        if trusts_leases:
            maintenance.recover_runs(lease)
        maintenance.close_stale_approvals(lease)
        if time.monotonic() - self._looked_for_unserved_at > 60:
            self._looked_for_unserved_at = time.monotonic()
            maintenance.fail_unserved_runs(lease)
            maintenance.tend_ledger()

    def _has_healthy_peer(self) -> bool:
        peers = models.Worker.objects.alive().filter(is_healthy=True, is_draining=False)
        return any(set(self.workflows) <= set(peer.workflows) for peer in peers)

    def _update_worker_row(self, *, is_blocked: bool = False) -> None:
        now = {
            "stuck_threads": count_stuck(),
            "is_healthy": not (is_blocked or _is_out_of_threads()),
            "load": len(self._runner.attempts),
            "is_draining": self._is_draining,
            "workflows": self.workflows,
            "heartbeat_at": database_now(),
            "expires_at": database_now(get_settings().LEASE_SECONDS),
        }
        if not models.Worker.objects.filter(name=self.name).update(**now):
            maintenance.forget_dead_workers()
            models.Worker.objects.create(
                name=self.name, is_embedded=self._is_embedded, capacity=self._capacity, **now
            )
