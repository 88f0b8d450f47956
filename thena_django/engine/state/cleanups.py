"""The functions given to `ctx.on_dispose`."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable

from ..errors import Aborted
from ..support.secrets import trace_without_text
from ..support.tasks import wait_through_cancellation
from .host import Host
from .user_code import call_user_code

logger = logging.getLogger("thena_django")

#: A clean-up that hangs would hold its conversation for ever.
CLEANUP_SECONDS = 30.0

Cleanup = Callable[[], object]


class Cleanups:
    """One workflow's clean-ups: each runs once, last in first out."""

    def __init__(self, run_id: str, host: Host) -> None:
        self._run_id = run_id
        self._host = host
        self._stack: list[Cleanup] = []
        self._has_run = False
        self._lock = threading.Lock()

    def add(self, function: Cleanup) -> None:
        if not callable(function):
            raise TypeError(f"on_dispose takes a function, not {type(function).__name__}.")
        self._stack.append(function)

    async def run(self) -> None:
        """Run them all, even if the calling task is cancelled meanwhile."""
        if function := self._pop():
            await wait_through_cancellation([asyncio.create_task(self._run_from(function))])

    async def arun_late(self) -> None:
        """In a task that outlived its workflow, run what it added after the end."""
        if self._has_run:
            await self.run()

    def run_late(self) -> None:
        """On a thread that outlived its workflow, run what it added after the end."""
        while function := self._pop(only_if_late=True):
            try:
                if inspect.isawaitable(result := function()):
                    asyncio.run(_awaiting(result))
            except (Exception, Aborted) as error:
                self._log(error)

    async def _run_from(self, function: Cleanup | None) -> None:
        while function:
            try:
                async with asyncio.timeout(CLEANUP_SECONDS):
                    await call_user_code(self._host, self._host.offload_hooks, function)
            except (Exception, Aborted) as error:
                self._log(error)
            function = self._pop()

    def _pop(self, *, only_if_late: bool = False) -> Cleanup | None:
        # Under a lock, so that one added just as the last ends is run by one side or the other.
        with self._lock:
            if only_if_late and not self._has_run:
                return None
            if self._stack:
                return self._stack.pop()
            self._has_run = True
            return None

    def _log(self, error: BaseException) -> None:
        details, run_id = self._host.mask(trace_without_text(error)), self._run_id
        logger.error("A clean-up of run %s failed:\n%s", run_id, details, extra={"run_id": run_id})


async def _awaiting(result: Awaitable[object]) -> None:
    await result
