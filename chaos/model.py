"""The models: one that is flaky, one that is slow, and one that takes few calls at once."""

import asyncio
import random
import re

from tests.support.model_server import Reply, Request, call, http_error

FAILURE_RATE = 0.05
MOST_AT_ONCE = 20
#: How the result reads of a call that waited while its conversation went on.
LATE_RESULT = "that was waiting"
MESSAGE = re.compile(r"c\d+/m\d+")


def messages_in(request: Request, role: str) -> list[str]:
    """The contact's messages, or the final answers to them, that a request holds."""
    texts = (each.get("content") or "" for each in request.messages if each["role"] == role)
    return [
        text for text in (t.removeprefix("Answer to ") for t in texts) if MESSAGE.fullmatch(text)
    ]


class FlakyModel:
    """Asks for each of its tools once for each message, and fails one call in twenty."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self.failures = self.calls_while_down = 0
        self.is_down = False

    def __call__(self, request: Request) -> Reply:
        if self.is_down:
            self.calls_while_down += 1
            return http_error(503)
        message, delay = messages_in(request, "user")[-1], self._random.uniform(0.02, 0.2)
        last = request.messages[-1]
        has_result = last["role"] == "tool" or LATE_RESULT in (last.get("content") or "")
        # It never gives up on the poison tool.
        if (has_result and "convert" not in request.tool_names) or not request.tool_names:
            reply = Reply(f"Answer to {message}", delay=delay)
        else:
            calls = [call(name, message=message) for name in request.tool_names]
            reply = Reply(tool_calls=calls, delay=delay)
        if self._random.random() >= FAILURE_RATE:
            return reply
        self.failures += 1
        reply.drop_after = self._random.randint(0, 2)
        return self._random.choice([reply, http_error(500), http_error(429)])


def slow_model(request: Request) -> Reply:
    return Reply("Done", delay=1)


class LimitedModel:
    def __init__(self) -> None:
        self.refused = self._busy = 0

    async def __call__(self, request: Request) -> Reply:
        if self._busy >= MOST_AT_ONCE:
            self.refused += 1
            return http_error(429, "Too many concurrent requests.")
        self._busy += 1
        try:
            await asyncio.sleep(0.2)
        finally:
            self._busy -= 1
        return Reply("Done")
