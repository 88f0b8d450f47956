"""Reaching the database from async code, and coping when it is away."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from functools import partial
from typing import Any, ParamSpec, TypeVar

from asgiref.sync import AsyncToSync, sync_to_async
from django.db import DatabaseError, InterfaceError, OperationalError, connection, transaction
from django.db.utils import InternalError

from ..engine.support.secrets import locate_error, mask_secrets, summarise_error
from .threads import caller_pool, distrust_connections, storage_pool

P = ParamSpec("P")
T = TypeVar("T")

logger = logging.getLogger("thena_django")


async def database_call(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run ORM code for an async caller, without tying a connection to that caller."""
    if has_sync_caller():
        return await sync_to_async(function)(*args, **kwargs)
    return await caller_pool(partial(function, *args, **kwargs))


async def storage_call(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """As `database_call`, for code that may also wait for a file: no other caller queues behind."""
    if has_sync_caller():
        return await sync_to_async(function)(*args, **kwargs)
    return await storage_pool(partial(function, *args, **kwargs))


def has_sync_caller() -> bool:
    """Beneath sync code there may be a transaction to join, as in an async test of a TestCase."""
    return bool(getattr(AsyncToSync.executors, "current", None)) or (
        asyncio.get_running_loop() in AsyncToSync.loop_thread_executors
    )


def in_transaction() -> bool:
    return connection.in_atomic_block or not connection.get_autocommit()


class CallersThread:
    """Runs blocking code on the sync thread beneath this coroutine, and so in its transaction."""

    def __init__(self) -> None:
        self._callers_context = copy_context()
        self._calls: set[asyncio.Task[Any]] = set()

    def __call__(self, function: Callable[[], T], /) -> Awaitable[T]:
        call = sync_to_async(partial(copy_context().run, _in_savepoint, function))
        task = asyncio.create_task(call(), context=self._callers_context.copy())
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)
        return asyncio.shield(task)


def _in_savepoint(function: Callable[[], T]) -> T:
    """Keep a failed query from spoiling the caller's transaction.

    Any other error leaves earlier writes in place, as it does on a worker.
    """
    with transaction.atomic():
        try:
            return function()
        except DatabaseError:
            raise
        except BaseException as error:
            failure = error
    raise failure


def is_transient(error: BaseException) -> bool:
    """Whether the database is away or busy, as opposed to refusing what it was given."""
    state = _state_of(error)
    if state.startswith("54"):  # PostgreSQL's "too large", which no repeat will mend.
        return False
    # Class 25 is a transaction that timed out, or a primary that has become a standby.
    is_cut_off = isinstance(error, InternalError) and state.startswith("25")
    return is_cut_off or isinstance(error, OperationalError | InterfaceError)


def is_outage(error: BaseException) -> bool:
    """Transient, and such that a commit may have gone through unseen."""
    is_lock_refused = _state_of(error) in ("55P03", "40P01", "40001")
    return is_transient(error) and not is_lock_refused


def _state_of(error: BaseException) -> str:
    return getattr(error.__cause__, "sqlstate", None) or ""


def describe_for_log(error: BaseException) -> str:
    """With its text only if the database is away or busy. Any other may quote a customer."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(describe_for_log, error.exceptions))
    if is_transient(error):
        return summarise_error(error, mask_secrets).splitlines()[0]
    # The driver's class names the cause, as UndefinedTable does.
    kind = f" ({type(error.__cause__).__name__})" if _state_of(error) else ""
    return locate_error(error) + kind


class Outage:
    """Logs when a task loses the database and when it has it back, not at every attempt."""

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
