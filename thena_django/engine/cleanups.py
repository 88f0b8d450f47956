"""The functions given to `ctx.on_dispose`."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable

from .calling import call_user_code
from .concurrency import wait_through_cancellation
from .errors import Aborted
from .host import Host
from .masking import format_traceback

logger = logging.getLogger("thena_django")

#: A clean-up that hangs would hold its conversation for ever.
CLEANUP_SECONDS = 30.0


class Cleanups:
    """One workflow's clean-ups: each runs once, last in first out."""

    def __init__(self, run_id: str, host: Host) -> None:
        self._run_id = run_id
        self._host = host
        self._stack: list[Callable[[], object]] = []
        self._has_run = False

    def add(self, function: Callable[[], object]) -> None:
        if not callable(function):
            raise TypeError(f"on_dispose takes a function, not {type(function).__name__}.")
        self._stack.append(function)

    async def run(self) -> None:
        """Run them all, even if the calling task is cancelled meanwhile."""
        if self._stack:
            await wait_through_cancellation([asyncio.create_task(self._run_all())])
        self._has_run = True

    def run_late(self) -> None:
        """On a thread that outlived its workflow, run what it added after the end."""
        while self._has_run and (function := self._pop()):
            try:
                if inspect.isawaitable(result := function()):
                    asyncio.run(_awaiting(result))
            except (Exception, Aborted) as error:
                self._log(error)

    async def _run_all(self) -> None:
        while function := self._pop():
            try:
                async with asyncio.timeout(CLEANUP_SECONDS):
                    await call_user_code(self._host, self._host.offload_hooks, function)
            except (Exception, Aborted) as error:
                self._log(error)
        self._has_run = True

    def _pop(self) -> Callable[[], object] | None:
        try:
            return self._stack.pop()
        except IndexError:
            return None

    def _log(self, error: BaseException) -> None:
        details = format_traceback(error, self._host.mask)
        logger.error("A clean-up failed:\n%s", details, extra={"run_id": self._run_id})


async def _awaiting(result: Awaitable[object]) -> None:
    await result
