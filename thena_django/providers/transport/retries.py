"""When a failed request is sent again.

The SDKs' own retries are off. They end once a stream has begun, they repeat what cannot succeed,
such as a call with no credit, and their waits cannot be set.
"""

import random
from dataclasses import dataclass

from .failures import Failure

#: The back-off stops growing at this many times `delay`.
MAX_BACKOFF_FACTOR = 16


@dataclass(frozen=True)
class RetryPolicy:
    max_retries: int
    delay: float
    max_retry_after: float

    def wait_after(self, failure: Failure, attempts: int) -> float | None:
        """Seconds until the next attempt, or None to give up."""
        asked = failure.retry_after or 0
        if not failure.may_retry or attempts > self.max_retries or asked > self.max_retry_after:
            return None
        backoff = self.delay * min(1 << (attempts - 1), MAX_BACKOFF_FACTOR)
        # Spread out, or the runs that failed together would come back together.
        return max(asked, backoff / 2) + random.uniform(0, backoff / 2)
