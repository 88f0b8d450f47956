"""Charges a worker's death to the author's code that was running, and tries that code apart.

A crash cannot be recorded when it happens. So the position lists the calls that are in flight,
and a list that is not empty at the next attempt names the suspects.
"""

import asyncio
import json
import threading
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import cache
from typing import Any

from ..errors import Aborted, CannotResume
from ..support.tasks import wait_until_set
from ..wording import Code

#: After so many deaths during one tool, step or hook it is tried alone, and then its run fails.
#: A kill from outside looks like the call's doing, so one death alone is not taken as proof.
ALONE_FROM_CRASHES, MAX_CRASHES = 2, 4
#: For how long a suspect keeps other suspects waiting: at its first trial, and at a lone one.
FIRST_TRIAL_SECONDS, LONE_TRIAL_SECONDS = 2.0, 120.0
#: A lone trial holds every other call back too: until those in flight end, and then while it runs.
SETTLE_SECONDS, ALONE_SECONDS = 2.0, 3.0
#: A call that has queued for a thread this long is stored as not begun.
QUEUED_SECONDS = 0.25
#: In a frame, beside "started": the call was cleared to begin, and did not.
UNBEGUN = "unbegun"
#: A label is one of these, a space and a name.
_KINDS = {"tool": Code.THE_TOOL, "step": Code.THE_STEP, "function": Code.THE_FUNCTION}


def in_words(label: str) -> str:
    kind, name = label.split(" ", 1)
    return _KINDS[kind](name=name)


def has_begun(progress: dict[str, Any]) -> bool:
    """Whether the tool or step with these frame values may have taken effect."""
    return "started" in progress and not progress.get(UNBEGUN)


class Suspects:
    """A run's calls in flight, and how often its worker has died during each kind."""

    def __init__(self, retries: int, stored: dict[str, Any] | None) -> None:
        self.in_flight: dict[Activity, None] = {}
        self._retries = retries
        #: By label: the deaths, and the digest of the last call's arguments.
        self._crashes: dict[str, tuple[int, int]] = {}
        if stored and stored["retries"] == retries:  # A retry gets a fresh allowance.
            self._crashes = stored["crashes"]
            for label, digest in stored["in_flight"].items():
                self._crashes[label] = (self.crashes_of(label) + 1, digest)

    def crashes_of(self, label: str) -> int:
        return self._crashes.get(label, (0, 0))[0]

    def acquit(self, call: "Activity") -> None:
        """Clear the same call's record. With other arguments, it may only have been luckier."""
        if call.label in self._crashes and self._crashes[call.label][1] == call.digest:
            del self._crashes[call.label]

    def raise_if_guilty(self) -> None:
        for label in self._crashes:
            if self.crashes_of(label) >= MAX_CRASHES:
                raise CannotResume(Code.WORKER_DIED(times=MAX_CRASHES, suspect=in_words(label)))

    def as_json(self) -> dict[str, Any] | None:
        if not (self.in_flight or self._crashes):
            return None
        in_flight = {call.label: call.digest for call in self.in_flight}
        return {"retries": self._retries, "crashes": self._crashes, "in_flight": in_flight}


class Activity:
    """One call of the author's code. It keeps the position true while it queues for a thread."""

    def __init__(
        self, suspects: Suspects, label: str, arguments: object, progress: dict[str, Any]
    ) -> None:
        self.label = label
        self.digest = zlib.crc32(json.dumps(arguments, default=str).encode())
        self._suspects = suspects
        #: What an earlier attempt began stays begun.
        self._progress = {} if has_begun(progress) else progress
        self._lock = threading.Lock()
        self._is_pending = True
        self._has_queued = self._is_withdrawn = self._is_closed = False

    def mark(self) -> None:
        """List the call as in flight, for the commit that comes before it."""
        self._suspects.in_flight[self] = None
        self._progress.pop(UNBEGUN, None)

    def enter(self) -> None:
        """Note that the commit is made, and that from here on anything may take effect."""
        self._is_pending = False

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._withdraw_if_pending()
        self._suspects.in_flight.pop(self, None)

    @contextmanager
    def queueing(
        self, commit: Callable[[], Awaitable[None]], commit_soon: Callable[[], None]
    ) -> Iterator[Callable[[], None]]:
        """Wait for a thread in the block. Yields what that thread calls before the code."""
        loop = asyncio.get_running_loop()
        self._is_pending, self._has_queued = not self._has_queued, True  # Middleware may repeat it.

        def withdraw() -> None:
            with self._lock:
                if self._withdraw_if_pending():
                    commit_soon()

        async def mark_again() -> None:
            if not self._is_closed:
                self._is_withdrawn = False
                self.mark()
                await commit()

        def begin() -> None:
            while True:
                with self._lock:
                    if self._is_closed:
                        raise Aborted("Nobody waits for this call any more.")
                    if not self._is_withdrawn:
                        self._is_pending = False
                        return
                asyncio.run_coroutine_threadsafe(mark_again(), loop).result()

        timer = loop.call_later(QUEUED_SECONDS, withdraw)
        try:
            yield begin
        finally:
            timer.cancel()

    def _withdraw_if_pending(self) -> bool:
        if self._is_pending:
            self._is_withdrawn = self._progress[UNBEGUN] = True
            self._suspects.in_flight.pop(self, None)
        return self._is_pending


class Trials:
    """Keeps the suspects on one event loop apart, so that the next death tells which it was."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._in_flight = 0
        self._is_quiet, self._is_open = asyncio.Event(), asyncio.Event()
        self._is_quiet.set()
        self._is_open.set()

    @asynccontextmanager
    async def admit(self, crashes: int) -> AsyncIterator[None]:
        """Wait until a call with so many deaths on its record may be made."""
        is_alone = crashes >= ALONE_FROM_CRASHES
        with ExitStack() as stack:
            if crashes:
                await self._turn.acquire()
                seconds = LONE_TRIAL_SECONDS if is_alone else FIRST_TRIAL_SECONDS
                stack.enter_context(_at_the_end_or_after(seconds, self._turn.release))
            else:
                await self._is_open.wait()
            if is_alone:
                self._is_open.clear()
                seconds = SETTLE_SECONDS + ALONE_SECONDS
                stack.enter_context(_at_the_end_or_after(seconds, self._is_open.set))
                await wait_until_set(self._is_quiet, SETTLE_SECONDS)
            self._count(1)
            stack.callback(self._count, -1)
            yield

    def _count(self, calls: int) -> None:
        self._in_flight += calls
        (self._is_quiet.clear if self._in_flight else self._is_quiet.set)()


@contextmanager
def _at_the_end_or_after(seconds: float, function: Callable[[], None]) -> Iterator[None]:
    timer = asyncio.get_running_loop().call_later(seconds, once := cache(function))
    try:
        yield
    finally:
        timer.cancel()
        once()
