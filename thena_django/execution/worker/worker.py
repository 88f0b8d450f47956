"""Claims runs while it has room, and hands them back when it has to leave."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from ... import models
from ...conf import get_settings
from ...db.clock import database_now
from ...engine.definition.registry import registry
from ...engine.support.tasks import wait_through_cancellation, wait_until_set
from ...runtime.database import Outage
from ...runtime.threads import ThreadPool, worker_pool
from ..journal.load import claim_runs
from . import maintenance
from .runner import Runner, new_holder_name

logger = logging.getLogger("thena_django")

MAX_CLAIM = 100
#: After the grace period, how long runs that were cut get to store their position.
HAND_BACK_SECONDS = 5.0

#: More work for every worker, added by the layers above, such as delivering replies. Each gets
#: an event that is set when the worker leaves; it then finishes what it has in hand, and returns.
duties: list[Callable[[asyncio.Event], Coroutine[Any, Any, None]]] = []


class Worker:
    def __init__(self, *, is_embedded: bool = False, capacity: int | None = None) -> None:
        self.name = new_holder_name()
        self._is_embedded = is_embedded
        self._capacity = capacity or get_settings().MAX_CONCURRENT_RUNS
        self._may_have_work = asyncio.Event()
        self._must_leave = asyncio.Event()
        self._must_hurry = asyncio.Event()
        self._looked_for_unserved_at = -math.inf
        self._runner = Runner(self.name, on_room=self.wake)

    def wake(self) -> None:
        self._may_have_work.set()

    def drain(self) -> None:
        """Claim no more, let turns finish, and hand the runs back. Asked twice, cut the turns."""
        if self._must_leave.is_set():
            self._must_hurry.set()
        self._must_leave.set()
        self.wake()

    async def work(self) -> None:
        """Return once drained. Raises if one of the worker's own tasks dies."""
        logger.info("Worker %s takes up to %d runs at once.", self.name, self._capacity)
        try:
            async with asyncio.TaskGroup() as tasks:
                helpers = [tasks.create_task(f()) for f in (self._runner.support, self._keep_house)]
                runs_are_gone = asyncio.Event()
                others = [tasks.create_task(duty(runs_are_gone)) for duty in duties]
                await self._claim_until_told_to_leave()
                await self._hand_back()
                runs_are_gone.set()
                await wait_through_cancellation(others, HAND_BACK_SECONDS)
                for helper in helpers + others:
                    helper.cancel()
        finally:
            left = list(self._runner.attempts.values())
            self._runner.abandon()
            await wait_through_cancellation(left, HAND_BACK_SECONDS)
        with suppress(Exception):
            await worker_pool(models.Worker.objects.filter(name=self.name).delete)
        logger.info("Worker %s has left.", self.name)

    async def _claim_until_told_to_leave(self) -> None:
        outage = Outage("Claiming runs")
        while not self._must_leave.is_set():
            self._may_have_work.clear()
            settings = get_settings()
            if (room := min(MAX_CLAIM, self._capacity - len(self._runner.attempts))) > 0:
                try:
                    claim = partial(claim_runs, room, self.name, settings.LEASE_SECONDS)
                    claims = await worker_pool(claim)
                except Exception as error:
                    outage.note(error)
                else:
                    outage.end()
                    for each in claims:
                        self._runner.begin(each)
                    if len(claims) == room:
                        continue
            await wait_until_set(self._may_have_work, settings.POLL_SECONDS)

    async def _hand_back(self) -> None:
        attempts = self._runner.attempts
        for attempt in attempts:
            attempt.control.draining = True
        with suppress(Exception):
            await worker_pool(self._report)
        if attempts:
            finished = asyncio.ensure_future(asyncio.wait(list(attempts.values())))
            hurried = asyncio.ensure_future(self._must_hurry.wait())
            grace = get_settings().DRAIN_SECONDS
            await asyncio.wait([finished, hurried], timeout=grace, return_when="FIRST_COMPLETED")
            for attempt in attempts:
                attempt.cut_short()
            await asyncio.wait([finished], timeout=HAND_BACK_SECONDS)
            finished.cancel()
            hurried.cancel()

    async def _keep_house(self) -> None:
        outage = Outage("Housekeeping")
        generation, trusts_leases_at = ThreadPool.generation, 0.0
        while True:
            lease = get_settings().LEASE_SECONDS
            # While the database was away nobody could renew. Let the living do so first.
            if generation != ThreadPool.generation:
                generation, trusts_leases_at = ThreadPool.generation, time.monotonic() + lease / 2
            try:
                await worker_pool(partial(self._tidy, lease, time.monotonic() >= trusts_leases_at))
            except Exception as error:
                outage.note(error)
            else:
                outage.end()
            await asyncio.sleep(min(lease / 6, 5))

    def _tidy(self, lease: float, trusts_leases: bool) -> None:
        self._report()
        if trusts_leases:
            maintenance.recover_runs(lease)
        maintenance.settle_approvals(lease)
        if time.monotonic() - self._looked_for_unserved_at > 60:
            self._looked_for_unserved_at = time.monotonic()
            maintenance.fail_unserved_runs(lease)

    def _report(self) -> None:
        now = {
            "load": len(self._runner.attempts),
            "is_draining": self._must_leave.is_set(),
            "workflows": sorted(registry),
            "heartbeat_at": database_now(),
            "expires_at": database_now(get_settings().LEASE_SECONDS),
        }
        if not models.Worker.objects.filter(name=self.name).update(**now):
            maintenance.forget_dead_workers()
            models.Worker.objects.create(
                name=self.name, is_embedded=self._is_embedded, capacity=self._capacity, **now
            )
