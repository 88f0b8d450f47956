"""Running things side by side without leaving a task behind."""

import asyncio
from collections.abc import Collection, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from ..errors import Suspended


class OrdinaryErrors:
    """Turns SystemExit and StopIteration into RuntimeError.

    The first would end the event loop with every run on it, and a future that is given the second
    never resolves. This is a class because `contextmanager` raises a StopIteration again.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, SystemExit | StopIteration):
            raise RuntimeError(f"The code raised {type(error).__name__}.") from error


async def run_together(coroutines: Sequence[Coroutine[Any, Any, None]]) -> None:
    """Run coroutines at once. One that fails cancels the rest; one that is suspended does not."""
    if len(coroutines) == 1:
        await coroutines[0]
        return
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    # Not `asyncio.wait`, which would go over all the tasks each time that one ends.
    ended: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()
    places = {task: place for place, task in enumerate(tasks)}
    for task in tasks:
        task.add_done_callback(ended.put_nowait)
    try:
        while places:
            done = [await ended.get(), *(ended.get_nowait() for _ in range(ended.qsize()))]
            for task in sorted(done, key=places.pop):
                if not isinstance(task.exception(), Suspended):
                    task.result()
    finally:
        for task in tasks:
            task.cancel()
        await wait_through_cancellation(tasks)
    if pauses := [error for task in tasks if isinstance(error := task.exception(), Suspended)]:
        down = next((pause.down for pause in pauses if pause.down), None)
        raise Suspended(
            [call for pause in pauses for call in pause.awaiting_approval],
            down,
            waits=[wait for pause in pauses for wait in pause.waits],
            keeps_place=any(pause.keeps_place for pause in pauses),
        )


async def wait_until_set(event: asyncio.Event, seconds: float) -> None:
    """Wait for at most `seconds`. Before Python 3.12, `wait_for` may swallow a cancellation."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def wait_through_cancellation(
    tasks: Collection["asyncio.Future[Any]"], patience: float | None = None
) -> None:
    """Wait for `tasks`, for at most `patience` seconds. A cancellation is raised afterwards."""
    loop = asyncio.get_running_loop()
    deadline = None if patience is None else loop.time() + patience
    cancelled: asyncio.CancelledError | None = None
    for task in tasks:
        task.add_done_callback(_mark_error_as_seen)
    while pending := [task for task in tasks if not task.done()]:
        remaining = None if deadline is None else deadline - loop.time()
        if remaining is not None and remaining <= 0:
            break
        try:
            await asyncio.wait(pending, timeout=remaining)
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled


def _mark_error_as_seen(task: "asyncio.Future[Any]") -> None:
    if not task.cancelled():
        task.exception()
