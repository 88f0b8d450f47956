"""Lets the async callers on a loop share their trips to the database."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, TypeVar

from .loop import spawn
from .threads import caller_pool

T = TypeVar("T")
R = TypeVar("R")

MAX_BATCH = 100


class Gathered(Generic[T, R]):
    """Calls `together` on a thread, with all that was asked while its last call was in flight.

    `together` returns a result for each item, in order. What it raises, every caller gets.
    """

    def __init__(self, together: Callable[[list[T]], Sequence[R]]) -> None:
        self._together = together
        self._lines: dict[asyncio.AbstractEventLoop, dict[asyncio.Future[R], T]] = {}
        self._servers: set[asyncio.Task[None]] = set()

    async def __call__(self, item: T) -> R:
        loop = asyncio.get_running_loop()
        if (line := self._lines.get(loop)) is None:
            line = self._lines[loop] = {}
            self._servers.add(server := spawn(self._serve(line)))
            server.add_done_callback(partial(self._leave, line))
        answer: asyncio.Future[R] = loop.create_future()
        line[answer] = item
        return await answer

    async def _serve(self, line: dict[asyncio.Future[R], T]) -> None:
        while waiting := [answer for answer in line if not answer.done()][:MAX_BATCH]:
            try:
                results = await caller_pool(partial(self._together, [line[w] for w in waiting]))
            except Exception as error:
                for answer in waiting:
                    if not answer.done():
                        answer.set_exception(error)
            else:
                for answer, result in zip(waiting, results, strict=True):
                    if not answer.done():
                        answer.set_result(result)
            for answer in [answer for answer in line if answer.done()]:
                del line[answer]
        del self._lines[asyncio.get_running_loop()]

    def _leave(self, line: dict[asyncio.Future[R], T], server: asyncio.Task[None]) -> None:
        self._servers.discard(server)
        if self._lines.get(server.get_loop()) is line:  # Cancelled, as when its loop shuts down.
            del self._lines[server.get_loop()]
            for answer in line:
                answer.cancel()
