"""Thread pools for blocking code. `pools` declares the instances.

`sync_to_async` would put all of a worker's tools on one thread, and `ThreadPoolExecutor` keeps
its threads, and so their database connections, for ever.
"""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from ..conf import get_settings
from ..db.server_prepare import prepare_on_this_thread
from ..engine.errors import NoFreeThread
from ..engine.support.tasks import OrdinaryErrors
from .connections import close_connections, outage_count
from .fork import per_process

T = TypeVar("T")

#: Under the five seconds that PostgreSQL waits before it refuses to drop a test database.
IDLE_SECONDS = 2.0
#: The part of THREAD_WAIT_SECONDS after which the threads of a pool that stands still are stuck.
OVERDUE_SHARE = 0.25

_this_thread = threading.local()
#: The calls, in any pool, that nobody waits for any more and that still hold a thread.
_abandoned: Callable[[], set[Future[Any]]] = per_process(set)
#: Those, and the overdue ones, for which another thread was allowed.
_replaced: Callable[[], set[Future[Any]]] = per_process(set)


def is_on_reserved_thread() -> bool:
    """Whether this thread is one that the site's receivers must be kept off."""
    return getattr(_this_thread, "is_reserved", False)


def count_abandoned() -> int:
    return len(_abandoned())


def count_stuck() -> int:
    return len(_abandoned() | _replaced())


@dataclass
class _Queue:
    #: In the order of arrival.
    jobs: dict[Future[Any], Callable[[], Any]] = field(default_factory=dict)
    has_job: threading.Condition = field(default_factory=threading.Condition)
    #: The calls on a thread that counts towards the pool's size.
    running: set[Future[Any]] = field(default_factory=set)
    threads: int = 0
    idle: int = 0
    #: When a thread last took a job.
    moved_at: float = 0.0
    #: A call has given up its wait, and no thread has come free since.
    has_refused: bool = False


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
            if not queue.jobs:
                queue.moved_at = time.monotonic()
            queue.jobs[future] = partial(copy_context().run, function)
            self._add_thread_if_needed(queue)
            queue.has_job.notify()
        return future

    def _add_thread_if_needed(self, queue: _Queue) -> None:
        if len(queue.jobs) > queue.idle and queue.threads < self.size():
            # A daemon, so that a tool which never returns cannot keep the process alive.
            threading.Thread(target=self._work, name=self.name, daemon=True).start()
            queue.threads += 1

    def _replace_thread(self, queue: _Queue, future: Future[Any]) -> None:
        """Take its place from the thread of a running call. That thread leaves when it ends."""
        queue.running.remove(future)
        queue.threads -= 1
        self._add_thread_if_needed(queue)

    def _work(self) -> None:
        _this_thread.is_reserved = self._is_reserved
        if self._is_reserved:
            prepare_on_this_thread()
        outages, has_place = outage_count(), True
        while has_place and (job := self._next_job()):
            if outages != outage_count():
                outages = outage_count()
                close_connections()
            _run(*job)
            has_place = self._end_job(job[0])
            del job  # An idle thread must not keep the last run's context alive.
        close_connections()

    def _next_job(self) -> tuple[Future[Any], Callable[[], Any]] | None:
        queue = self._queue()
        with queue.has_job:
            queue.idle += 1
            queue.has_job.wait_for(lambda: queue.jobs, IDLE_SECONDS)
            queue.idle -= 1
            if not queue.jobs:
                queue.threads -= 1
                return None
            queue.running.add(future := next(iter(queue.jobs)))
            queue.moved_at, queue.has_refused = time.monotonic(), False
            return future, queue.jobs.pop(future)

    def _end_job(self, future: Future[Any]) -> bool:
        """Return whether the thread still has its place in the pool."""
        queue = self._queue()
        with queue.has_job:
            _abandoned().discard(future)
            _replaced().discard(future)
            has_place = future in queue.running
            queue.running.discard(future)
            queue.has_refused = False
            return has_place


class SitePool(ThreadPool):
    """A pool for the site's code, which may never return.

    A thread cannot be killed, so a stuck one is replaced, up to MAX_STUCK_THREADS in the process.
    """

    async def __call__(self, function: Callable[[], T], /) -> T:
        """Call `function`, or raise NoFreeThread if the pool stands still for too long."""
        future, queue = self.submit(function), self._queue()
        result = asyncio.wrap_future(future)
        patience = get_settings().THREAD_WAIT_SECONDS
        give_up_at = time.monotonic() + patience
        try:
            while future in queue.jobs and len(queue.jobs) + len(queue.running) > self.size():
                await asyncio.wait([result], timeout=patience * OVERDUE_SHARE / 4)
                self.relieve()
                if self.is_jammed and time.monotonic() >= give_up_at and self._refuse(future):
                    raise NoFreeThread(
                        f"No thread came free in {patience:g} seconds (THREAD_WAIT_SECONDS)."
                    )
            return await result
        except asyncio.CancelledError:
            result.cancel()
            if not self._take_back(future):
                self._abandon(future)
            raise

    @property
    def is_jammed(self) -> bool:
        patience = get_settings().THREAD_WAIT_SECONDS
        return self._queue().has_refused or self._seconds_at_a_standstill() >= patience

    def relieve(self) -> None:
        """Replace abandoned threads and, if calls queue behind them, the overdue ones."""
        queue = self._queue()
        with queue.has_job:
            overdue = get_settings().THREAD_WAIT_SECONDS * OVERDUE_SHARE
            is_stuck = self._seconds_at_a_standstill() >= overdue
            for future in list(queue.running if is_stuck else queue.running & _abandoned()):
                if len(_replaced()) < get_settings().MAX_STUCK_THREADS:
                    _replaced().add(future)
                    self._replace_thread(queue, future)

    def _seconds_at_a_standstill(self) -> float:
        queue = self._queue()
        return time.monotonic() - queue.moved_at if queue.jobs else 0

    def _refuse(self, future: Future[Any]) -> bool:
        queue = self._queue()
        with queue.has_job:
            queue.has_refused |= future in queue.jobs
            return self._take_back(future)

    def _take_back(self, future: Future[Any]) -> bool:
        queue = self._queue()
        with queue.has_job:
            queue.jobs.pop(future, None)
            return future.cancel()

    def _abandon(self, future: Future[Any]) -> None:
        with self._queue().has_job:
            if not future.done():
                _abandoned().add(future)
        self.relieve()


class ReplayPool(ThreadPool):
    """A pool for the site's code in replays. The thread of a call that is cut is replaced.

    It counts those threads apart, as a worker leaves when its runs have too many that are stuck.
    """

    def __init__(self, name: str, size: int | Callable[[], int]) -> None:
        super().__init__(name, size)
        self._cut: Callable[[], set[Future[Any]]] = per_process(set)

    async def __call__(self, function: Callable[[], T], /) -> T:
        future, queue, cut = self.submit(function), self._queue(), self._cut()
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            with queue.has_job:
                if future in queue.running and len(cut) < get_settings().MAX_STUCK_THREADS:
                    cut.add(future)
                    future.add_done_callback(cut.discard)
                    self._replace_thread(queue, future)
            raise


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
