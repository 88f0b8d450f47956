"""A tool's timeout, which counts only the tool's own time."""

import asyncio

#: A timer that is later than this has waited for a blocked event loop.
LATE_SECONDS = 0.5


class ToolClock:
    """Ends `timeout` some seconds after `start`, so that queueing for a thread does not count."""

    def __init__(self, seconds: float | None) -> None:
        self.timeout = asyncio.timeout(None)
        self.has_started = False
        self._seconds = seconds
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._is_closed = False

    def start(self) -> None:
        """Start the clock, from any thread."""
        self.has_started = True
        if self._seconds is not None:
            self._loop.call_soon_threadsafe(self._set, self._loop.time() + self._seconds)

    def close(self) -> None:
        self._is_closed = True
        if self._timer:
            self._timer.cancel()

    def _set(self, deadline: float, may_extend: bool = True) -> None:
        if not self._is_closed:
            self._timer = self._loop.call_at(deadline, self._expire, deadline, may_extend)

    def _expire(self, deadline: float, may_extend: bool) -> None:
        now = self._loop.time()
        if may_extend and now - deadline > LATE_SECONDS:  # Its result may be lying in wait.
            self._set(now + min(now - deadline, self._seconds or 0), may_extend=False)
        else:
            self.timeout.reschedule(now)
