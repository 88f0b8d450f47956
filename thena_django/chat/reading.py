"""Holds each visitor's readings to READ_RATE_LIMIT.

They are counted in the process's memory: a row would turn every poll into a write.
"""

import math
import threading
from time import monotonic

from ..api.access.refusals import rate_limited
from ..conf import from_settings
from ..conf.chats import parse_rate
from ..runtime.fork import per_process
from .visitors import get_chat

_lock = per_process(threading.Lock)


def count_reading(chat: str, whose: str) -> None:
    """Count one, or raise a 429. `whose` is "" for a visitor who has nothing to read."""
    if not (whose and (rate := get_chat(chat).READ_RATE_LIMIT)):
        return
    (limit, seconds), periods = parse_rate(rate), _periods(chat)
    with _lock():
        now = monotonic()
        while periods and periods[oldest := next(iter(periods))][0] <= now:
            del periods[oldest]
        ends_at, used = periods.get(whose, (now + seconds, 0))
        if used >= limit:
            raise rate_limited(math.ceil(ends_at - now))
        periods[whose] = ends_at, used + 1


@from_settings
def _periods(chat: str) -> dict[str, tuple[float, int]]:
    """When each visitor's period ends and how much of it they have used, the oldest first."""
    return {}
