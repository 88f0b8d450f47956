"""Calls blocking code from async code, on the right thread.

Beneath sync code that is the waiting thread, whose transaction the call must join, as in an async
test of a `TestCase`. Otherwise it is a pool's, so that no connection is tied to the caller.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, ParamSpec, TypeVar

from asgiref.sync import sync_to_async
from django.db import DatabaseError, transaction

from ..db.errors import is_lock_refused
from ..db.transactions import give_up_waiting, writes
from .asgiref_internals import has_sync_caller
from .fork import per_process
from .pools import (
    awaited_receiver_pool,
    caller_pool,
    control_pool,
    control_retry_pool,
    receiver_pool,
)
from .threads import ThreadPool, is_on_reserved_thread

P = ParamSpec("P")
T = TypeVar("T")

#: How long a control call waits for a locked row: at first, and each time that it comes again.
FIRST_LOCK_WAIT_SECONDS, LATER_LOCK_WAIT_SECONDS = 0.05, 0.25

#: Set while an async caller will wait for the site's code that its call sets off.
_for_the_caller: ContextVar[list[Future[Any]]] = ContextVar("for_the_caller")
_unawaited: Callable[[], set[Future[Any]]] = per_process(set)


async def call_on(
    pool: ThreadPool, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
) -> T:
    if has_sync_caller():
        return await sync_to_async(function)(*args, **kwargs)
    return await pool(partial(function, *args, **kwargs))


async def database_call(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call blocking code that may wait for a lock, or run the site's code."""
    return await call_on(caller_pool, function, *args, **kwargs)


async def control_call(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function` as one transaction, which no other caller's locked row can delay.

    While a row that it needs is locked, it is rolled back and made again on other threads.
    """
    if has_sync_caller():
        return await database_call(function, *args, **kwargs)
    site_code: list[Future[Any]] = []
    attempt = partial(_without_waiting, partial(function, *args, **kwargs), site_code)
    pool, patience = control_pool, FIRST_LOCK_WAIT_SECONDS
    while True:
        try:
            result = await pool(partial(attempt, patience))
            break
        except DatabaseError as error:
            if not is_lock_refused(error):
                raise
        # At once, and in PostgreSQL's queue: a busy journal leaves a row free only for moments.
        pool, patience = control_retry_pool, LATER_LOCK_WAIT_SECONDS
    await _wait_for(site_code)
    return result


@writes
def _without_waiting(function: Callable[[], T], site_code: list[Future[Any]], patience: float) -> T:
    _for_the_caller.set(site_code)
    give_up_waiting(patience)
    return function()


def call_site_code(function: Callable[[], object]) -> None:
    """Call `function` now or, on a reserved thread, leave it to another."""
    if not is_on_reserved_thread():
        function()
    elif (site_code := _for_the_caller.get(None)) is not None:
        site_code.append(awaited_receiver_pool.submit(function))
    else:
        call_unawaited(function)


def call_unawaited(function: Callable[[], object]) -> None:
    """Have `function` called on the receivers' pool, without waiting for it."""
    _unawaited().add(future := receiver_pool.submit(function))
    future.add_done_callback(_unawaited().discard)


async def wait_for_unawaited() -> None:
    """Return when every unawaited call so far has ended."""
    await _wait_for(list(_unawaited()))


def count_unawaited() -> int:
    return len(_unawaited())


async def _wait_for(futures: list[Future[Any]]) -> None:
    # With `wait`, the calls are still made if whoever waits is cancelled.
    if futures:
        await asyncio.wait(map(asyncio.wrap_future, futures))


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
