"""Keeps a process's calls to one server within what the server takes.

The bound is the provider's `max_concurrency`, and below that whatever the server's 429s teach.
"""

import asyncio
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field

from ...engine.ambient import current_tenant, current_urgency
from ...runtime.fork import per_process
from .failures import Failure

#: Of the calls that the server was taking when it refused one more. The rest is left to others.
BACKED_OFF_SHARE = 0.9
#: For so long after a 429 the bound grows by one in each round of calls, and then it doubles.
WARY_SECONDS = 5.0
#: A server that was only busy with others' calls, and has answered one of ours since, is not down.
ALIVE_SECONDS = 15.0
#: A call's later 429s use up its retries: the server may never take this request.
MAX_BUSY_REFUSALS = 20


@dataclass(eq=False)
class Slot:
    """One request's place: first in the queue, then among those in flight."""

    limit: float
    tenant: str = field(default_factory=current_tenant)
    urgency: tuple[int, bool] = field(default_factory=current_urgency)
    #: Resolves to None when it may go, or to the refusal that it shares with another request.
    turn: Future[Failure | None] = field(default_factory=Future)


class Gate:
    """The queue before one server. Any thread and event loop may use it."""

    def __init__(self) -> None:
        self.holders = 0
        self._lock = threading.Lock()
        self._waiting: list[Slot] = []
        self._in_flight: set[Slot] = set()
        self._learnt = math.inf
        self._paused_until = self._refused_at = self._busy_but_alive_at = -math.inf

    async def enter(self, max_concurrency: int | None) -> Slot:
        """Wait for a turn. Raises the `Failure` of a request ahead that the server refused."""
        slot = Slot(max_concurrency or math.inf)
        with self._lock:
            if not self._waiting and self._has_room(slot):
                self._in_flight.add(slot)
                return slot
            self._waiting.append(slot)
        turn = asyncio.wrap_future(slot.turn)
        try:
            while not turn.done():
                # In slices, as a pause may begin or end with no request to tell of it.
                await asyncio.wait([turn], timeout=self._admit() or 1)
        except asyncio.CancelledError:
            self.leave(slot)
            raise
        if failure := turn.result():
            raise copy(failure)
        return slot

    def leave(self, slot: Slot, *, has_succeeded: bool = False) -> None:
        with self._lock:
            self._in_flight.discard(slot)
            with suppress(ValueError):
                self._waiting.remove(slot)
            if has_succeeded and self._learnt < math.inf:
                self._busy_but_alive_at = now = time.monotonic()
                self._learnt += 1 / self._learnt if now - self._refused_at < WARY_SECONDS else 1
        self._admit()

    def back_off(self, slot: Slot, failure: Failure) -> bool:
        """Take note of a 429. True means that the server is only busy, so that it costs no retry.

        If it takes nothing at all, the requests in the queue share the refusal and are not sent.
        """
        with self._lock:
            self._in_flight.discard(slot)
            self._learnt = max(1, min(self._bound(), len(self._in_flight) * BACKED_OFF_SHARE))
            self._refused_at = now = time.monotonic()
            self._paused_until = max(self._paused_until, now + (failure.retry_after or 0))
            if self._in_flight or now - self._busy_but_alive_at < ALIVE_SECONDS:
                return True
            refused, self._waiting = self._waiting, []
        for each in refused:
            each.turn.set_result(failure)
        return False

    def _bound(self) -> float:
        """What was learnt, and one more for each quiet second, since calls may take minutes."""
        quiet = time.monotonic() - max(self._refused_at, self._paused_until) - WARY_SECONDS
        return self._learnt + max(0, quiet)

    def _has_room(self, slot: Slot) -> bool:
        is_under = len(self._in_flight) + 1 <= min(slot.limit, self._bound())
        return is_under and time.monotonic() >= self._paused_until

    def _admit(self) -> float:
        """Let requests go while there is room, and return the seconds that a pause still lasts."""
        with self._lock:
            while self._waiting and self._has_room(self._waiting[0]):
                held = Counter(slot.tenant for slot in self._in_flight)
                slot = max(self._waiting, key=lambda each: (each.urgency, -held[each.tenant]))
                self._waiting.remove(slot)
                self._in_flight.add(slot)
                slot.turn.set_result(None)
            return max(0, self._paused_until - time.monotonic())


_gates: Callable[[], dict[str, Gate]] = per_process(dict)
_gates_lock = per_process(threading.Lock)


@contextmanager
def gate_for(key: str) -> Iterator[Gate]:
    """Hold a server's gate. It lasts while any call does, so an idle process forgets it."""
    with _gates_lock():
        gate = _gates().get(key) or _gates().setdefault(key, Gate())
        gate.holders += 1
    try:
        yield gate
    finally:
        with _gates_lock():
            gate.holders -= 1
            if not gate.holders:
                _gates().pop(key, None)
