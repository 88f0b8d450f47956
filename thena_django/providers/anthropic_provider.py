"""The provider for Anthropic, and for every server that speaks its Messages format."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal

from ..engine.provider import ChatRequest, ChatResponse, Provider, TextSink, TokenUsage
from . import prices
from .anthropic_messages import MESSAGES
from .model_call import ModelCall, problems_of
from .transport.connection import Connection

_CACHE_MARKS = {
    True: {"type": "ephemeral"},
    "1h": {"type": "ephemeral", "ttl": "1h"},
    False: None,
}


class AnthropicProvider(Provider):
    """Calls a model through the `anthropic` package, which is the extra `anthropic`.

    It holds no connection of its own, so a factory may build one for each run.
    """

    def __init__(
        self,
        *,
        model: str,
        base_url: str | None = None,
        api_key: str | None = None,
        client: Any = None,
        stream: bool = True,
        timeout: float = 120,
        max_retries: int = 2,
        retry_delay: float = 0.5,
        max_retry_after: float = 120,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        stop: str | Sequence[str] | None = None,
        thinking: Mapping[str, Any] | None = None,
        reasoning_effort: str | None = None,
        parallel_tool_calls: bool | None = None,
        cache: bool | Literal["1h"] = True,
        send_response_format: bool = True,
        vision: bool = True,
        documents: bool = True,
        extra_body: Mapping[str, Any] | None = None,
        extra_headers: Mapping[str, str] | None = None,
        max_concurrency: int | None = None,
        total_timeout: float | None = None,
    ) -> None:
        self.model = model
        self.max_concurrency = max_concurrency
        self.timeout = timeout
        self.total_timeout = total_timeout
        self.max_retries = max_retries
        self.retry_delay = retry_delay
        self.max_retry_after = max_retry_after
        self.send_response_format = send_response_format
        self.vision = vision
        self.documents = documents
        self._cache = cache
        self._connection = Connection("anthropic", base_url, api_key, extra_headers, client)
        self._options = {
            "stream": stream,
            "max_tokens": max_tokens,
            "temperature": temperature,
            "top_p": top_p,
            "stop": stop,
            "thinking": thinking,
            "reasoning_effort": reasoning_effort,
            "parallel_tool_calls": parallel_tool_calls,
            "cache_control": _CACHE_MARKS.get(cache),
            **(extra_body or {}),
        }

    def __repr__(self) -> str:
        return f"{type(self).__name__}(model={self.model!r})"

    def check(self) -> list[str]:
        return self._problems() + MESSAGES.problems(self._options)

    async def chat(self, request: ChatRequest, sink: TextSink) -> ChatResponse:
        options = self._options | request.options
        call = ModelCall(self, self._connection, lambda quirks: MESSAGES, request, options, sink)
        return await call.answer(self._problems())

    def outage_key(self) -> str:
        return self._connection.key_for(self.model)

    def list_price(self, model: str, usage: TokenUsage) -> Decimal | None:
        return prices.list_price(model, self._connection.base_url, usage)

    def _problems(self) -> list[str]:
        problems = self._connection.problems() + problems_of(self)
        if self._cache not in _CACHE_MARKS:
            problems.append(f"cache must be True, False or '1h', not {self._cache!r}.")
        if not isinstance(self._options["thinking"], Mapping | None):
            problems.append("thinking must be a dict, such as {'type': 'adaptive'}.")
        return problems
