"""An event loop on a thread of its own, for inline runs and announcements from sync code."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import Context
from typing import Any, TypeVar

T = TypeVar("T")


def spawn(coroutine: Coroutine[Any, Any, T], name: str | None = None) -> "asyncio.Task[T]":
    """A task in a fresh context: it inherits no request's executor and no run's values."""
    return asyncio.create_task(coroutine, name=name, context=Context())


class BackgroundLoop:
    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return Context().run(asyncio.run_coroutine_threadsafe, coroutine, self._running_loop())

    def call_soon(self, function: Callable[[], object]) -> None:
        self._running_loop().call_soon_threadsafe(function, context=Context())

    def _running_loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(
                    target=self._loop.run_forever, name="thena-loop", daemon=True
                ).start()
            return self._loop


background = BackgroundLoop()
