"""The threads that run blocking code.

`sync_to_async` would put all of a worker's tools on one thread, and `ThreadPoolExecutor` keeps
its threads, and so their database connections, for ever.
"""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from asgiref.sync import SyncToAsync
from django.db import Error, connections

from ..conf import get_settings
from ..db.server_prepare import prepare_on_this_thread

T = TypeVar("T")

#: Under the five seconds that PostgreSQL waits before it refuses to drop a test database.
IDLE_SECONDS = 2.0


class ThreadPool:
    """A bounded pool. A thread keeps its connections while it is busy, and leaves when idle."""

    #: Goes up when the database is seen to fail, after which no older connection is trusted.
    generation = 0

    def __init__(self, name: str, size: Callable[[], int], *, is_for_storage: bool = False) -> None:
        self._name = name
        self._size = size
        self._is_for_storage = is_for_storage
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._jobs: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._has_job = threading.Condition()
        self._threads = self._idle = 0

    def __call__(self, function: Callable[[], T], /) -> Awaitable[T]:
        future: Future[T] = Future()
        with self._has_job:
            self._jobs.append((future, partial(copy_context().run, function)))
            if len(self._jobs) > self._idle and self._threads < self._size():
                # A daemon, so that a tool which never returns cannot keep the process alive.
                threading.Thread(target=self._work, name=self._name, daemon=True).start()
                self._threads += 1
            self._has_job.notify()
        return asyncio.wrap_future(future)

    def _work(self) -> None:
        if self._is_for_storage:
            prepare_on_this_thread()
        generation = ThreadPool.generation
        while job := self._next_job():
            if generation != ThreadPool.generation:
                generation = ThreadPool.generation
                close_connections()
            _run(*job)
            del job  # An idle thread must not keep the last run's context alive.
        close_connections()

    def _next_job(self) -> tuple[Future[Any], Callable[[], Any]] | None:
        with self._has_job:
            self._idle += 1
            self._has_job.wait_for(lambda: self._jobs, IDLE_SECONDS)
            self._idle -= 1
            if self._jobs:
                return self._jobs.popleft()
            self._threads -= 1
            return None


def _run(future: Future[Any], function: Callable[[], Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)
        close_connections(only_unfit=True)


def close_connections(*, only_unfit: bool = False) -> None:
    for connection in connections.all(initialized_only=True):
        if connection.connection is None:
            continue
        is_borrowed = connection.settings_dict["OPTIONS"].get("pool")
        is_fit = connection.autocommit and not (connection.errors_occurred or is_borrowed)
        if not (only_unfit and is_fit):
            with suppress(Error):
                connection.close()


def distrust_connections() -> None:
    ThreadPool.generation += 1
    tend_shared_connection()


def tend_shared_connection() -> None:
    """Async tools reach the ORM through one thread, whose connection no request will renew.

    That thread takes its work in order, so this comes before the next tool's query.
    """
    if _may_tend.acquire(blocking=False):
        with suppress(RuntimeError):  # The interpreter is shutting down.
            SyncToAsync.single_thread_executor.submit(_close_broken_connections)


def _close_broken_connections() -> None:
    _may_tend.release()
    for connection in connections.all(initialized_only=True):
        if connection.connection and not connection.in_atomic_block and not connection.is_usable():
            connection.close()


_may_tend = threading.Lock()


work_pool = ThreadPool("thena-tool", lambda: get_settings().TOOL_THREADS)
hook_pool = ThreadPool("thena-hook", lambda: max(2, get_settings().TOOL_THREADS // 2))
#: The journal, heartbeats, claims and sweeps: one of each at a time, and never user code.
worker_pool = ThreadPool("thena-worker", lambda: 4, is_for_storage=True)
#: Async callers' work that may wait for a storage or a disk.
storage_pool = ThreadPool("thena-storage", lambda: 16)
#: What async callers ask for: starting, aborting and following runs.
caller_pool = ThreadPool("thena-caller", lambda: 4, is_for_storage=True)
