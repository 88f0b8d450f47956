"""The limit on a model call's total time. Any byte, even a comment, puts off `timeout`."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from .failures import Failure

#: Long enough for 50,000 tokens of reasoning at 30 a second.
DEFAULT_SECONDS = 1800


class TimeLimit:
    """The time that one call's requests may take together. Waits between them do not count."""

    def __init__(self, total_timeout: float | None, timeout: float) -> None:
        self._total_timeout = total_timeout
        self._timeout = timeout
        self._spent = 0.0

    @staticmethod
    def problems(seconds: object) -> list[str]:
        if seconds is None or (isinstance(seconds, int | float) and 0 < seconds < math.inf):
            return []
        return [f"total_timeout must be a number of seconds above 0, not {seconds!r}."]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Count the block's time, and cut it with a `Failure` when the time is up."""
        seconds = self._total_timeout or max(DEFAULT_SECONDS, self._timeout)
        began = time.monotonic()
        try:
            async with asyncio.timeout(seconds - self._spent) as timeout:
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            cause = f"did not finish its answer in {seconds:g} seconds (total_timeout)"
            failure = Failure(cause, transient=True)
            failure.may_retry = False  # No time is left for it, but a fallback has its own.
            raise failure from None
        finally:
            self._spent += time.monotonic() - began
