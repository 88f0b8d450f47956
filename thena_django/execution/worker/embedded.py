"""The worker that lives inside the ASGI server."""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from ...conf import get_settings
from ...db.errors import describe_for_log
from ...runtime.loop import spawn
from .consumer import serve
from .worker import Worker

logger = logging.getLogger("thena_django")


class EmbeddedWorker:
    """An ASGI application for the "lifespan" scope. Daphne has none: see `attach_to_daphne`."""

    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Start on the running loop, unless it has started or `EMBEDDED_WORKER` is off."""
        if self._task is None and get_settings().EMBEDDED_WORKER:
            self._worker = Worker(is_embedded=True)
            self._task = spawn(self._work(), "thena-embedded-worker")

    async def drain(self) -> None:
        worker, task = self._worker, self._task
        self._worker = self._task = None
        if worker and task:
            worker.drain()
            await task

    def attach_to_daphne(self) -> None:
        """Start and drain with Daphne. Anywhere else, as in a test, its reactor never runs."""
        if (reactor := sys.modules.get("twisted.internet.reactor")) is None:
            return
        from twisted.internet.defer import Deferred

        def drain() -> Any:
            return Deferred.fromFuture(asyncio.ensure_future(self.drain()))

        reactor.callLater(0, self.start)
        reactor.addSystemEventTrigger("before", "shutdown", drain)

    async def __call__(
        self,
        scope: Any,
        receive: Callable[[], Awaitable[Any]],
        send: Callable[[Any], Awaitable[None]],
    ) -> None:
        await receive()
        self.start()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self.drain()
        await send({"type": "lifespan.shutdown.complete"})

    async def _work(self) -> None:
        while worker := self._worker:
            try:
                await serve(worker)
            except Exception as error:
                # A worker process would exit here, but this one must not take the site with it.
                cause = describe_for_log(error)
                logger.error("The embedded worker died, and starts again. %s", cause)
                await asyncio.sleep(1)
                self._worker = self._worker and Worker(is_embedded=True)
