"""Lets the async callers on a loop share their trips to the database."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Generic, TypeVar

from .asgiref_internals import has_sync_caller
from .bridge import call_on
from .loop import spawn
from .pools import client_pool
from .threads import ThreadPool

T = TypeVar("T")
R = TypeVar("R")

MAX_BATCH = 100
_Place = tuple[asyncio.AbstractEventLoop, Hashable]


class Batcher(Generic[T, R]):
    """Gathers items while one call of `call_batch` is in flight, and gives them to the next.

    `call_batch` returns a result for each item, in order. What it raises, every caller gets.
    """

    def __init__(
        self,
        call_batch: Callable[[list[T]], Sequence[R]],
        pool: ThreadPool = client_pool,
        max_size: int | None = MAX_BATCH,
    ) -> None:
        self._call_batch = call_batch
        self._pool = pool
        self._max_size = max_size
        self._queues: dict[_Place, dict[asyncio.Future[R], T]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def __call__(self, item: T, key: Hashable = None) -> R:
        """Return the result for `item`. Only items with the same `key` go together."""
        loop = asyncio.get_running_loop()
        if (queue := self._queues.get(place := (loop, key))) is None:
            queue = self._queues[place] = {}
            self._tasks.add(task := spawn(self._call_batches(place, queue)))
            task.add_done_callback(partial(self._forget, place, queue))
        answer: asyncio.Future[R] = loop.create_future()
        queue[answer] = item
        return await answer

    async def _call_batches(self, place: _Place, queue: dict[asyncio.Future[R], T]) -> None:
        while waiting := [answer for answer in queue if not answer.done()][: self._max_size]:
            try:
                results = await self._pool(partial(self._call_batch, [queue[w] for w in waiting]))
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
        del self._queues[place]

    def _forget(
        self, place: _Place, queue: dict[asyncio.Future[R], T], task: asyncio.Task[None]
    ) -> None:
        self._tasks.discard(task)
        if self._queues.get(place) is queue:  # Cancelled, as when its loop shuts down.
            del self._queues[place]
            for answer in queue:
                answer.cancel()


class SharedReading(Generic[T, R]):
    """Gives the callers with the same key one reading, made by `read` from all their items.

    Whoever comes during a reading waits for the next, since this one may have missed their news.
    """

    def __init__(self, read: Callable[[list[T]], R], pool: ThreadPool) -> None:
        self._read = read
        self._pool = pool
        self._batcher = Batcher[T, R](lambda items: [read(items)] * len(items), pool, None)

    async def __call__(self, item: T, key: Hashable) -> R:
        if has_sync_caller():  # It must see its own transaction.
            return await call_on(self._pool, self._read, [item])
        return await self._batcher(item, key)
