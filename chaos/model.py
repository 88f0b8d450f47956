"""A model that asks for each of its tools once for each message, and fails one call in twenty."""

import random
import re

from tests.support.model_server import Reply, Request, call, http_error

FAILURE_RATE = 0.05
MESSAGE = re.compile(r"c\d+/m\d+")


def messages_in(request: Request, role: str) -> list[str]:
    """The contact's messages, or the final answers to them, that a request holds."""
    texts = (each.get("content") or "" for each in request.messages if each["role"] == role)
    return [
        text for text in (t.removeprefix("Answer to ") for t in texts) if MESSAGE.fullmatch(text)
    ]


class FlakyModel:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self.failures = 0

    def __call__(self, request: Request) -> Reply:
        message, delay = messages_in(request, "user")[-1], self._random.uniform(0.02, 0.2)
        if request.messages[-1]["role"] == "tool":
            reply = Reply(f"Answer to {message}", delay=delay)
        else:
            calls = [call(name, message=message) for name in request.tool_names]
            reply = Reply(tool_calls=calls, delay=delay)
        if self._random.random() >= FAILURE_RATE:
            return reply
        self.failures += 1
        reply.drop_after = self._random.randint(0, 2)
        return self._random.choice([reply, http_error(500), http_error(429)])
