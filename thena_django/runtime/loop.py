"""The background event loop: for announcements, watchers, and async work that sync code begins."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import aclosing, suppress
from contextvars import Context, copy_context
from typing import Any, TypeVar

from .fork import per_process

T = TypeVar("T")


def spawn(coroutine: Coroutine[Any, Any, T], name: str | None = None) -> "asyncio.Task[T]":
    """Start a task in a fresh context: it inherits no request's executor and no run's values."""
    return asyncio.create_task(coroutine, name=name, context=Context())


def on_this_loop(function: Callable[..., object]) -> Callable[..., None]:
    """Wrap `function` so that any thread may have it called on the running loop."""
    loop, thread = asyncio.get_running_loop(), threading.current_thread()

    def call(*args: Any) -> None:
        # Waking a loop takes a system call, which its own thread can do without.
        is_loop_thread = threading.current_thread() is thread
        with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            (loop.call_soon if is_loop_thread else loop.call_soon_threadsafe)(function, *args)

    return call


class BackgroundLoop:
    """An event loop on a thread of its own, started at first use."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """Start `coroutine` on this loop, in a fresh context."""
        return Context().run(asyncio.run_coroutine_threadsafe, coroutine, self._running_loop())

    def call_soon(self, function: Callable[[], object]) -> None:
        self._running_loop().call_soon_threadsafe(function, context=Context())

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run `coroutine` on this loop with the caller's context, and block until it ends."""
        if threading.current_thread() is self._thread:  # An async tool has made a blocking call.
            with ThreadPoolExecutor(1) as aside:
                return aside.submit(copy_context().run, asyncio.run, coroutine).result()
        return asyncio.run_coroutine_threadsafe(coroutine, self._running_loop()).result()

    async def call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Await `coroutine` on this loop with the caller's context. A cancellation reaches it."""
        running = asyncio.run_coroutine_threadsafe(coroutine, self._running_loop())
        return await asyncio.wrap_future(running)

    async def relay(self, items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        """Read `items` on this loop with the caller's context, and yield them on the caller's."""
        queue: asyncio.Queue[tuple[T, ...]] = asyncio.Queue()
        put = on_this_loop(queue.put_nowait)

        async def read() -> None:
            async with aclosing(items):
                async for item in items:
                    put((item,))

        reading = asyncio.run_coroutine_threadsafe(read(), self._running_loop())
        reading.add_done_callback(lambda _: put(()))
        try:
            while taken := await queue.get():
                yield taken[0]
            reading.result()
        finally:
            reading.cancel()

    def _running_loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = loop = asyncio.new_event_loop()
                self._thread = threading.Thread(None, loop.run_forever, "thena-loop", daemon=True)
                self._thread.start()
            return self._loop


background_loop = per_process(BackgroundLoop)
