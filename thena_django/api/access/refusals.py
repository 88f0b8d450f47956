"""Counts each user's refused requests towards USER_RATE_LIMIT.

They are kept in the process's memory. The aim is to spare its processor, and a row for each
would turn a request that stores nothing into a write.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Hashable

from django.utils.translation import gettext as _

from ...conf import from_settings, get_settings
from ...conf.chats import parse_rate
from ...runtime.fork import per_process
from ..errors import Refusal
from .callers import Caller

#: A smaller body costs no more to refuse than a GET to answer, so only a run's start counts.
LARGE_BODY_BYTES = 16 * 1024
_COUNTED_STATUSES = (400, 403, 413, 422)

_lock = per_process(threading.Lock)


def get_rate() -> tuple[int, int] | None:
    """Return the requests that are allowed, and in how many seconds."""
    rate = get_settings().USER_RATE_LIMIT
    return parse_rate(rate) if rate else None


def count_refusal(caller: Caller, refusal: Refusal) -> None:
    """Note a refusal, if the request itself was at fault. It makes no query."""
    if refusal.status not in _COUNTED_STATUSES or not (rate := get_rate()):
        return
    (count, period), now, by_user = rate, time.monotonic(), _refusal_times()
    with _lock():
        times = by_user.pop(_key_of(caller), None) or deque(maxlen=count)
        times.append(now)
        by_user[_key_of(caller)] = times
        while by_user[oldest := next(iter(by_user))][-1] <= now - period:
            del by_user[oldest]


def ages_of_refusals(caller: Caller) -> list[float]:
    """Return how many seconds ago each of the caller's latest refusals was."""
    with _lock():
        return [time.monotonic() - at for at in _refusal_times().get(_key_of(caller), ())]


def seconds_to_wait(ages: list[float]) -> int:
    """Return the wait until one more request is allowed, given the ages of the earlier ones."""
    if (rate := get_rate()) is None or len(ages) < rate[0]:
        return 0
    return max(0, math.ceil(rate[1] - sorted(ages)[rate[0] - 1]))


def check_refusals(caller: Caller) -> None:
    """Raise a 429 if refusals alone have used up the caller's rate."""
    if (wait := seconds_to_wait(ages_of_refusals(caller))) and not caller.may("act_as"):
        raise rate_limited(wait)


def rate_limited(wait: int) -> Refusal:
    detail = _("Too many messages. Try again in %(seconds)d s.") % {"seconds": wait}
    return Refusal(429, "rate_limited", detail, headers={"Retry-After": str(wait)})


@from_settings
def _refusal_times() -> dict[Hashable, deque[float]]:
    """By user, in the order of their last refusal."""
    return {}


def _key_of(caller: Caller) -> Hashable:
    # SQLite gives a primary key again after a rollback, as between a site's tests.
    return caller.user.pk, getattr(caller.user, "date_joined", None)
