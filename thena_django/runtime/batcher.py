"""Lets the async callers on a loop share their trips to the database."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, TypeVar

from .loop import spawn
from .pools import client_pool

T = TypeVar("T")
R = TypeVar("R")

MAX_BATCH = 100


class Batcher(Generic[T, R]):
    """Gathers items while one call of `call_batch` is in flight, and gives them to the next.

    `call_batch` returns a result for each item, in order. What it raises, every caller gets.
    """

    def __init__(self, call_batch: Callable[[list[T]], Sequence[R]]) -> None:
        self._call_batch = call_batch
        self._queues: dict[asyncio.AbstractEventLoop, dict[asyncio.Future[R], T]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def __call__(self, item: T) -> R:
        loop = asyncio.get_running_loop()
        if (queue := self._queues.get(loop)) is None:
            queue = self._queues[loop] = {}
            self._tasks.add(task := spawn(self._call_batches(queue)))
            task.add_done_callback(partial(self._forget, queue))
        answer: asyncio.Future[R] = loop.create_future()
        queue[answer] = item
        return await answer

    async def _call_batches(self, queue: dict[asyncio.Future[R], T]) -> None:
        while waiting := [answer for answer in queue if not answer.done()][:MAX_BATCH]:
            try:
                results = await client_pool(partial(self._call_batch, [queue[w] for w in waiting]))
            except Exception as error:
                for answer in waiting:
                    if not answer.done():
                        answer.set_exception(error)
            else:
                for answer, result in zip(waiting, results, strict=True):
                    if not answer.done():
                        answer.set_result(result)
            for answer in [answer for answer in queue if answer.done()]:
                del queue[answer]
        del self._queues[asyncio.get_running_loop()]

    def _forget(self, queue: dict[asyncio.Future[R], T], task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if self._queues.get(task.get_loop()) is queue:  # Cancelled, as when its loop shuts down.
            del self._queues[task.get_loop()]
            for answer in queue:
                answer.cancel()
