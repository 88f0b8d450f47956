"""Looks after the database connections of threads that no request will clean up."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from django.db import Error, connections

from ..conf import get_settings
from ..db.django_internals import answers_ping, driver_connection, is_in_atomic_block, is_reusable
from ..db.errors import describe_for_log, is_transient
from .asgiref_internals import submit_to_shared_thread
from .fork import per_process

T = TypeVar("T")

logger = logging.getLogger("thena_django")

_outages = 0
_shared_check_lock = per_process(threading.Lock)


def outage_count() -> int:
    """Count the database failures seen so far. A connection older than the last is not trusted."""
    return _outages


def distrust_connections() -> None:
    global _outages
    _outages += 1
    check_shared_connection()


def close_connections(*, only_unfit: bool = False) -> None:
    """Close this thread's connections, or only those that the next job could not use."""
    for connection in connections.all(initialized_only=True):
        if driver_connection(connection) is None:
            continue
        is_borrowed = connection.settings_dict["OPTIONS"].get("pool")
        if not (only_unfit and is_reusable(connection) and not is_borrowed):
            with suppress(Error):
                connection.close()


def release_connections() -> None:
    """Close this thread's connections before a long wait, unless they are in a transaction."""
    for connection in connections.all(initialized_only=True):
        if not is_in_atomic_block(connection.alias):
            connection.close()


def check_shared_connection() -> None:
    """Close the async ORM's connection if it is broken, since no request will renew it.

    Its thread takes work in order, so this comes before the next async tool's query.
    """
    if _shared_check_lock().acquire(blocking=False):
        with suppress(RuntimeError):  # The interpreter is shutting down.
            submit_to_shared_thread(_close_broken_connections)


def _close_broken_connections() -> None:
    _shared_check_lock().release()
    for connection in connections.all(initialized_only=True):
        is_idle = driver_connection(connection) and not is_in_atomic_block(connection.alias)
        if is_idle and not answers_ping(connection):
            connection.close()


class Outage:
    """Logs when a task starts to fail and when it works again, not at every attempt."""

    def __init__(self, task: str) -> None:
        self._task = task
        self._is_on = False

    def note(self, error: BaseException) -> None:
        if is_transient(error):
            distrust_connections()
        if not self._is_on:
            cause = describe_for_log(error)
            logger.warning("%s failed, and will be tried again. %s", self._task, cause)
        self._is_on = True

    def end(self) -> None:
        if self._is_on:
            logger.info("%s works again.", self._task)
        self._is_on = False

    async def wait_out(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat `attempt` for as long as the database is away or busy."""
        while True:
            try:
                return await attempt()
            except Exception as error:
                if not is_transient(error):
                    raise
                self.note(error)
            await asyncio.sleep(get_settings().POLL_SECONDS)
