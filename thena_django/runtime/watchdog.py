"""`Watchdog`: a thread that notices when an event loop is blocked."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from traceback import FrameSummary, StackSummary, walk_stack

from .connections import close_connections

#: How late the loop must be to count as blocked.
BLOCKED_SECONDS = 1.0


@dataclass(frozen=True)
class Blockage:
    #: On the monotonic clock. It is the same for as long as the loop stays blocked.
    since: float
    #: The innermost frame comes first.
    stack: list[FrameSummary]

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.since


@contextmanager
def watchdog(interval: float, on_blocked: Callable[[Blockage], None]) -> Iterator[None]:
    """Call `on_blocked` on a thread of its own, at each interval while this loop is blocked."""
    loop, loop_thread = asyncio.get_running_loop(), threading.get_ident()
    has_ended = threading.Event()
    due_at, timer = 0.0, None

    def tick() -> None:
        nonlocal due_at, timer
        due_at, timer = time.monotonic() + interval, loop.call_later(interval, tick)

    def watch() -> None:
        looked_at = time.monotonic()
        while not has_ended.wait(interval):
            # If this thread is as late as the loop, the whole process was frozen.
            was_frozen = time.monotonic() - looked_at > interval + BLOCKED_SECONDS
            if time.monotonic() - due_at > BLOCKED_SECONDS and not was_frozen:
                frames = walk_stack(sys._current_frames().get(loop_thread))
                on_blocked(Blockage(due_at, StackSummary.extract(frames, lookup_lines=False)))
            else:
                close_connections()
            looked_at = time.monotonic()
        close_connections()

    tick()
    threading.Thread(target=watch, name="thena-watchdog", daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()
        if timer:
            timer.cancel()
