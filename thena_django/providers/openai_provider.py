"""The provider for OpenAI, and for every server that speaks its Chat Completions format."""

import asyncio
import logging
import math
import random
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from ..engine.chat import ChatRequest, ChatResponse, Provider, TextSink
from ..engine.errors import ProviderError
from .answer import AnswerReader
from .endpoint import Endpoint
from .failures import Failure
from .guard import real_models
from .wire import RESERVED_FIELDS, encode_request

logger = logging.getLogger(__name__)

#: The back-off stops growing at this many times `retry_delay`.
MAX_BACKOFF_FACTOR = 16
Exchange = Callable[[Endpoint, bytes, float, AnswerReader], Awaitable[None]]
_exchange: Exchange | None = None


class OpenAIProvider(Provider):
    """Holds no connection of its own, so a factory may build one for each run."""

    def __init__(
        self,
        *,
        model: str,
        base_url: str | None = None,
        api_key: str | None = None,
        stream: bool = True,
        timeout: float = 120,
        max_retries: int = 2,
        retry_delay: float = 0.5,
        max_retry_after: float = 120,
        temperature: float | None = None,
        top_p: float | None = None,
        max_tokens: int | None = None,
        max_completion_tokens: int | None = None,
        frequency_penalty: float | None = None,
        presence_penalty: float | None = None,
        seed: int | None = None,
        stop: str | Sequence[str] | None = None,
        reasoning_effort: str | None = None,
        parallel_tool_calls: bool | None = None,
        send_response_format: bool = True,
        vision: bool = False,
        extra_body: Mapping[str, Any] | None = None,
        extra_headers: Mapping[str, str] | None = None,
    ) -> None:
        self.model = model
        self.timeout = timeout
        self.max_retries = max_retries
        self.retry_delay = retry_delay
        self.max_retry_after = max_retry_after
        self.send_response_format = send_response_format
        self.vision = vision
        self._endpoint = Endpoint(base_url, api_key, extra_headers or {})
        self._options = {
            "stream": stream,
            "temperature": temperature,
            "top_p": top_p,
            "max_tokens": max_tokens,
            "max_completion_tokens": max_completion_tokens,
            "frequency_penalty": frequency_penalty,
            "presence_penalty": presence_penalty,
            "seed": seed,
            "stop": stop,
            "reasoning_effort": reasoning_effort,
            "parallel_tool_calls": parallel_tool_calls,
            **(extra_body or {}),
        }

    def __repr__(self) -> str:
        return f"{type(self).__name__}(model={self.model!r})"

    def check(self) -> list[str]:
        return self._problems(self._options)

    async def chat(self, request: ChatRequest, sink: TextSink) -> ChatResponse:
        real_models.check(self.model)
        options = self._options | request.options
        if problems := self._problems(options):
            raise ProviderError(f"The model {self.model!r} cannot be called. {' '.join(problems)}")
        body = encode_request(
            self.model,
            request,
            options,
            with_response_format=self.send_response_format,
            with_images=self.vision,
        )
        exchange = await asyncio.to_thread(_import_exchange) if _exchange is None else _exchange
        attempts = 0
        while True:
            attempts += 1
            answer = AnswerReader(sink)
            try:
                await exchange(self._endpoint, body, self.timeout, answer)
                return answer.finish(self.model)
            except Failure as caught:
                failure = caught
            # Outside the `except`, so that our error has no context in which a key could lie.
            sink.reset()
            wait = self._wait_after(failure, attempts)
            if wait is None:
                raise failure.as_error(self.model, self._endpoint, attempts)
            logger.info("The server of %r %s. Retrying in %.1f s.", self.model, failure.cause, wait)
            await asyncio.sleep(wait)
            real_models.check(self.model)

    def _wait_after(self, failure: Failure, attempts: int) -> float | None:
        """Seconds until the next attempt, or None to give up."""
        asked = failure.retry_after or 0
        if not failure.transient or attempts > self.max_retries or asked > self.max_retry_after:
            return None
        backoff = self.retry_delay * min(1 << (attempts - 1), MAX_BACKOFF_FACTOR)
        # Spread out, or the runs that failed together would come back together.
        return max(asked, backoff / 2) + random.uniform(0, backoff / 2)

    def _problems(self, options: Mapping[str, Any]) -> list[str]:
        problems = self._endpoint.problems()
        if not self.model:
            problems.append("model is empty. Give the name that the server knows it by.")
        for name in ("timeout", "max_retries", "retry_delay", "max_retry_after"):
            value = getattr(self, name)
            if not isinstance(value, int | float) or not 0 <= value < math.inf:
                problems.append(f"{name} must be a number that is not negative, not {value!r}.")
        if self.timeout == 0:
            problems.append("timeout must be more than 0 seconds.")
        return problems + [
            f"{name!r} cannot be set in extra_body or model_options."
            for name in RESERVED_FIELDS
            if name in options
        ]


def _import_exchange() -> Exchange:
    """Importing aiohttp takes too long for every `manage.py`, or for a running loop."""
    global _exchange
    from .exchange import exchange

    _exchange = exchange
    return exchange
