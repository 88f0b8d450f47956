"""Calls the author's code, sync or async, so that it cannot stall or break the engine."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..support.tasks import OrdinaryErrors, wait_through_cancellation
from .host import Host, Offload

#: How long a cancelled coroutine may take to unwind before the run goes on without it.
UNWIND_SECONDS = 1.0


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


async def call_user_code(host: Host, offload: Offload, function: Callable[[], Any]) -> Any:
    """Call `function` inside the site's run scope: on a thread, unless it is async."""

    def in_thread() -> Any:
        with OrdinaryErrors(), host.run_scope():
            return function()

    async def in_task(begin: Callable[[], Awaitable[Any]]) -> Any:
        with OrdinaryErrors(), host.run_scope():
            return await begin()

    if is_async(function):
        return await _await_apart(in_task(function))
    with only_our_cancellation():
        result = await offload(in_thread)
    # A lambda or a sync decorator may stand in front of an async function.
    return await _await_apart(in_task(lambda: result)) if inspect.isawaitable(result) else result


async def _await_apart(work: Awaitable[Any]) -> Any:
    """Await in a task of its own, so that code which ignores cancellation holds nothing up."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        task.cancel()
        await wait_through_cancellation([task], UNWIND_SECONDS)
        raise
    with only_our_cancellation():
        return task.result()


@contextmanager
def only_our_cancellation() -> Iterator[None]:
    """Turn a CancelledError into a RuntimeError, unless this task was cancelled.

    Code that awaits another's cancelled future has failed; it must not pass for a hand-over.
    """
    task = asyncio.current_task()
    try:
        yield
    except asyncio.CancelledError as error:
        if task is None or task.cancelling():
            raise
        raise RuntimeError("The code raised CancelledError, but nobody cancelled it.") from error
