"""An event loop that lasts, for connections that callers on any thread or loop must share."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, Coroutine
from concurrent.futures import Future
from contextlib import aclosing, suppress
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_starting = threading.Lock()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="thena-providers", daemon=True).start()
    return loop


os.register_at_fork(after_in_child=_loop.cache_clear)


def submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    with _starting:
        return asyncio.run_coroutine_threadsafe(coroutine, _loop())


async def relayed(pieces: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """Read `pieces` on the background loop, and yield them on the caller's."""
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[bytes | None] = asyncio.Queue()

    def hand_over(piece: bytes | None) -> None:
        with suppress(RuntimeError):  # The caller has left, and its loop is closed.
            loop.call_soon_threadsafe(queue.put_nowait, piece)

    async def read() -> None:
        async with aclosing(pieces):
            async for piece in pieces:
                hand_over(piece)

    reading = submit(read())
    reading.add_done_callback(lambda _: hand_over(None))
    try:
        while (piece := await queue.get()) is not None:
            yield piece
        reading.result()
    finally:
        reading.cancel()
