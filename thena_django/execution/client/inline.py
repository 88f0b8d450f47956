"""Executes runs for a caller who waits, with no worker."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from ...engine.state.host import Listener
from ...engine.support.tasks import wait_through_cancellation
from ...engine.wording import Code
from ...runtime.bridge import CallersThread
from ...runtime.loop import spawn
from ...runtime.pools import awaited_receiver_pool
from ..journal.load import Claim
from ..worker.attempt import Attempt, SendAtEnd
from ..worker.runner import Runner, new_worker_name

CANCELLED = Code.CALLER_CANCELLED()
#: How long a cancelled caller waits for its run's abort to be stored.
PATIENCE_SECONDS = 35.0


@dataclass
class _Shared:
    runner: Runner
    support: "asyncio.Task[None]"
    callers: int = 0


#: Callers on one loop share a runner, and so share commits and heartbeats.
_shared: dict[object, _Shared] = {}


def inline_name() -> str:
    return new_worker_name("inline")


async def execute_inline(
    claims: Sequence[Claim],
    listeners: Sequence[Listener],
    *,
    is_atomic: bool,
    send_at_end: SendAtEnd = awaited_receiver_pool,
    may_park: bool = False,
) -> list[Attempt]:
    """Execute the claims. A caller who waits has no use for a run that waits out an outage."""
    async with _runner(is_atomic) as shared:
        begin = partial(shared.runner.begin, may_park=may_park)
        attempts = [begin(claim, listeners, send_at_end) for claim in claims]
        tasks = [shared.runner.attempts[attempt] for attempt in attempts]
        try:
            for task in tasks:
                await asyncio.wait([task, shared.support], return_when=asyncio.FIRST_COMPLETED)
                (task if task.done() else shared.support).result()
        except asyncio.CancelledError:
            for attempt in attempts:
                attempt.control.abort(CANCELLED)
            await wait_through_cancellation(tasks, PATIENCE_SECONDS)
            raise
    for attempt in attempts:
        if attempt.journal.failure:
            raise attempt.journal.failure
    return attempts


@asynccontextmanager
async def _runner(is_atomic: bool) -> AsyncIterator[_Shared]:
    key = object() if is_atomic else asyncio.get_running_loop()
    if key not in _shared:
        runner = Runner(inline_name(), CallersThread() if is_atomic else None)
        _shared[key] = _Shared(runner, spawn(runner.support()))
    shared = _shared[key]
    shared.callers += 1
    try:
        yield shared
    finally:
        shared.callers -= 1
        if not shared.callers:
            del _shared[key]
            shared.runner.abandon()
            shared.support.cancel()
            await wait_through_cancellation([shared.support])
