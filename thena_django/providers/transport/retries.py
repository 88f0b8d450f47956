"""When a failed request is sent again.

The SDKs' own retries are off. They end once a stream has begun, they repeat what cannot succeed,
such as a call with no credit, and their waits cannot be set.
"""

import asyncio
import logging
import random
from dataclasses import dataclass

from .failures import Failure

# Sites filter their logs by this name.
logger = logging.getLogger("thena_django.providers.openai_provider")

#: The back-off stops growing at this many times `delay`.
MAX_BACKOFF_FACTOR = 16


@dataclass(frozen=True)
class RetryPolicy:
    max_retries: int
    delay: float
    max_retry_after: float

    async def pause(self, failure: Failure, attempts: int, model: str) -> bool:
        """Wait until the next attempt is due. False means that there is to be none."""
        asked = failure.retry_after or 0
        if not failure.may_retry or attempts > self.max_retries or asked > self.max_retry_after:
            return False
        backoff = self.delay * min(1 << (attempts - 1), MAX_BACKOFF_FACTOR)
        # Spread out, or the runs that failed together would come back together.
        wait = max(asked, backoff / 2) + random.uniform(0, backoff / 2)
        logger.info("The server of %r %s. Retrying in %.1f s.", model, failure.cause, wait)
        await asyncio.sleep(wait)
        return True
