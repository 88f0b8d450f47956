"""`Poller`: the one loop that looks for work in the database."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import nullcontext
from typing import Any

from ..conf import get_settings
from ..engine.support.secrets import locate_error
from ..engine.support.tasks import wait_through_cancellation, wait_until_set
from .connections import Outage
from .loop import on_this_loop
from .notify import subscribe

logger = logging.getLogger("thena_django")

#: Polls once. It may return the seconds until the next poll, in place of the interval.
Poll = Callable[["Poller"], Awaitable[float | None]]

#: A job that has nothing to do polls this many times more rarely: each poll costs an idle worker.
IDLE_POLLS = 10


def every(polls: int, *, is_idle: Callable[[], bool] = lambda: False) -> Callable[[], float]:
    """Return an interval of `polls` times POLL_SECONDS, or of IDLE_POLLS times while idle."""
    return lambda: get_settings().POLL_SECONDS * (IDLE_POLLS if is_idle() else polls)


class Poller:
    """Calls `poll` at an interval, and sooner when it is woken, until it is stopped.

    A wake may be lost, so it only saves waiting. An error that `survives` accepts is logged once
    and the polling goes on; any other ends it.
    """

    def __init__(
        self,
        name: str,
        poll: Poll,
        *,
        topic: str = "",
        interval: Callable[[], float] = every(1),  # noqa: B008
        rest: float = 0,
        survives: Callable[[Exception], bool] = lambda error: True,
        finishes_tasks: bool = True,
    ) -> None:
        # `rest` is the least time between polls, so that many wakes are served in one.
        self.name = name
        self.outage = Outage(name)
        self._poll = poll
        self._topic = topic
        self._interval = interval
        self._rest = rest
        self._survives = survives
        self._finishes_tasks = finishes_tasks
        self._is_woken = asyncio.Event()
        self._is_stopped = False
        #: Each with whether it takes a slot.
        self._tasks: dict[asyncio.Task[None], bool] = {}

    def wake(self, news: object = None) -> None:
        self._is_woken.set()

    def stop(self) -> None:
        """Stop polling. `run` returns once its tasks have finished, or been cancelled."""
        self._is_stopped = True
        self.wake()

    def start(self, work: Coroutine[Any, Any, None], *, takes_slot: bool = True) -> None:
        """Run `work` as a task beside the polling. One that takes a slot wakes it by ending."""
        self._tasks[task := asyncio.create_task(work)] = takes_slot
        task.add_done_callback(self._forget)

    @property
    def slots_taken(self) -> int:
        return sum(self._tasks.values())

    async def run(self, *, waits_first: bool = False) -> None:
        pause = self._interval() if waits_first else 0
        try:
            with subscribe(self._topic, on_this_loop(self.wake)) if self._topic else nullcontext():
                while await self._wait(pause):
                    pause = await self._poll_once()
            if self._finishes_tasks and self._tasks:
                await asyncio.wait(self._tasks)
        finally:
            for task in self._tasks:
                task.cancel()
            await wait_through_cancellation(list(self._tasks))

    async def _wait(self, seconds: float) -> bool:
        """Wait for a wake, for at most `seconds`. False means that the poller was stopped."""
        if seconds and not self._is_stopped:
            await wait_until_set(self._is_woken, seconds)
        self._is_woken.clear()
        return not self._is_stopped

    async def _poll_once(self) -> float:
        try:
            pause = await self._poll(self)
        except Exception as error:
            if not self._survives(error):
                raise
            pause = None
            self.outage.note(error)
        else:
            self.outage.end()
        if self._rest:
            await asyncio.sleep(self._rest)
        return self._interval() if pause is None else pause

    def _forget(self, task: "asyncio.Task[None]") -> None:
        if self._tasks.pop(task):
            self.wake()
        if not task.cancelled() and (error := task.exception()):
            # Its row's lease will run out, and a worker will claim it again.
            logger.error("%s: a task was dropped. %s", self.name, locate_error(error))
