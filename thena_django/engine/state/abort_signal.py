"""The flag that tells a run's code, on any thread, that the run was aborted."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..errors import Aborted


class AbortSignal:
    """The flag that says that a run was aborted. It is set once, and never cleared."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._lock = threading.Lock()
        self._reason: object = None
        self._watchers: set[Callable[[], None]] = set()

    @property
    def aborted(self) -> bool:
        """Whether the run was aborted. A stop does not set it."""
        return self._event.is_set()

    @property
    def reason(self) -> object:
        """What the first abort gave as its reason, or None."""
        return self._reason

    def raise_if_aborted(self) -> None:
        """Leave the calling code at once, past any `except Exception`, if the run was aborted."""
        if self.aborted:
            raise Aborted(self._reason)

    def wait_sync(self, timeout: float | None = None) -> bool:
        """Block until the abort or the timeout. True means aborted."""
        return self._event.wait(timeout)

    async def wait(self) -> None:
        """Return when the run is aborted."""
        aborted = asyncio.Event()
        with self.watch(aborted.set):
            await aborted.wait()

    def trigger(self, reason: object = None) -> bool:
        """Set the signal. False means that it was set already; the first reason stays."""
        with self._lock:
            if self.aborted:
                return False
            self._reason = reason
            self._event.set()
            watchers = list(self._watchers)
        for watcher in watchers:
            watcher()
        return True

    @contextmanager
    def watch(self, callback: Callable[[], object]) -> Iterator[None]:
        """Call `callback` on the running loop if the signal is set before or during the block."""
        loop = asyncio.get_running_loop()

        def watcher() -> None:
            with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
                loop.call_soon_threadsafe(callback)

        with self._lock:
            self._watchers.add(watcher)
            if self.aborted:
                watcher()
        try:
            yield
        finally:
            with self._lock:
                self._watchers.discard(watcher)
