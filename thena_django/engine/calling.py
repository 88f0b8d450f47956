"""Calls the author's code, sync or async, so that it cannot stall or break the engine."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .concurrency import wait_through_cancellation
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
        with _ordinary_errors(), host.run_scope():
            return function()

    async def in_task(begin: Callable[[], Awaitable[Any]]) -> Any:
        with _ordinary_errors(), host.run_scope():
            return await begin()

    if is_async(function):
        return await _await_apart(in_task(function))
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
    if task.cancelled():
        raise RuntimeError("The code raised CancelledError, though the run did not cancel it.")
    return task.result()


@contextmanager
def _ordinary_errors() -> Iterator[None]:
    # SystemExit would end the event loop with every run on it; a future refuses StopIteration.
    try:
        yield
    except (SystemExit, StopIteration) as error:
        raise RuntimeError(f"The code raised {type(error).__name__}.") from error
