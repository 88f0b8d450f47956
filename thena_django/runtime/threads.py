"""A thread pool for blocking code. `pools` declares the instances.

`sync_to_async` would put all of a worker's tools on one thread, and `ThreadPoolExecutor` keeps
its threads, and so their database connections, for ever.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from ..db.server_prepare import prepare_on_this_thread
from ..engine.support.tasks import OrdinaryErrors
from .connections import close_connections, outage_count
from .fork import per_process

T = TypeVar("T")
_Job = tuple[Future[Any], Callable[[], Any]]

#: Under the five seconds that PostgreSQL waits before it refuses to drop a test database.
IDLE_SECONDS = 2.0

_this_thread = threading.local()


def is_on_reserved_thread() -> bool:
    """Whether this thread is one that the site's receivers must be kept off."""
    return getattr(_this_thread, "is_reserved", False)


@dataclass
class _Queue:
    jobs: deque[_Job] = field(default_factory=deque)
    has_job: threading.Condition = field(default_factory=threading.Condition)
    threads: int = 0
    idle: int = 0


class ThreadPool:
    """A bounded pool. A thread keeps its connections while it is busy, and leaves when idle."""

    def __init__(
        self, name: str, size: int | Callable[[], int], *, is_reserved: bool = False
    ) -> None:
        self.name = name
        self.size = size if callable(size) else lambda: size
        self._is_reserved = is_reserved
        self._queue = per_process(_Queue)

    def __call__(self, function: Callable[[], T], /) -> Awaitable[T]:
        return asyncio.wrap_future(self.submit(function))

    def submit(self, function: Callable[[], T], /) -> Future[T]:
        """Queue a call, which runs in a copy of the caller's context."""
        future: Future[T] = Future()
        queue = self._queue()
        with queue.has_job:
            queue.jobs.append((future, partial(copy_context().run, function)))
            if len(queue.jobs) > queue.idle and queue.threads < self.size():
                # A daemon, so that a tool which never returns cannot keep the process alive.
                threading.Thread(target=self._work, name=self.name, daemon=True).start()
                queue.threads += 1
            queue.has_job.notify()
        return future

    def _work(self) -> None:
        _this_thread.is_reserved = self._is_reserved
        if self._is_reserved:
            prepare_on_this_thread()
        outages = outage_count()
        while job := self._next_job():
            if outages != outage_count():
                outages = outage_count()
                close_connections()
            _run(*job)
            del job  # An idle thread must not keep the last run's context alive.
        close_connections()

    def _next_job(self) -> _Job | None:
        queue = self._queue()
        with queue.has_job:
            queue.idle += 1
            queue.has_job.wait_for(lambda: queue.jobs, IDLE_SECONDS)
            queue.idle -= 1
            if queue.jobs:
                return queue.jobs.popleft()
            queue.threads -= 1
            return None


def _run(future: Future[Any], function: Callable[[], Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            with OrdinaryErrors():
                result = function()
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(result)
        close_connections(only_unfit=True)
