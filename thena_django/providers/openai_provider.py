"""The provider for OpenAI, and for every server that speaks one of its two formats."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal, get_args

from ..engine.errors import did_you_mean
from ..engine.provider import ChatRequest, ChatResponse, Provider, TextSink, TokenUsage
from . import prices
from .model_call import ModelCall, problems_of
from .openai_chat import CHAT
from .openai_responses import RESPONSES
from .shaping.quirks import Quirk, Quirks
from .transport.connection import Connection
from .wire import WireFormat

Api = Literal["auto", "chat", "responses"]


class OpenAIProvider(Provider):
    """Calls a model through the `openai` package, over Chat Completions or Responses.

    It holds no connection of its own, so a factory may build one for each run.
    """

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
        api: Api = "auto",
        documents: bool = False,
        client: Any = None,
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
        self.api = api
        self._connection = Connection("openai", base_url, api_key, extra_headers, client)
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
        return self._problems() + self._wire_for(frozenset()).problems(self._options)

    async def chat(self, request: ChatRequest, sink: TextSink) -> ChatResponse:
        options = self._options | request.options
        call = ModelCall(self, self._connection, self._wire_for, request, options, sink)
        return await call.answer(self._problems())

    def outage_key(self) -> str:
        return self._connection.key_for(self.model)

    def list_price(self, model: str, usage: TokenUsage) -> Decimal | None:
        tier = str(self._options.get("service_tier") or "")
        return prices.list_price(model, self._connection.base_url, usage, tier)

    def _wire_for(self, quirks: Quirks) -> WireFormat:
        was_sent_there = self.api == "auto" and Quirk.RESPONSES_API in quirks
        return RESPONSES if self.api == "responses" or was_sent_there else CHAT

    def _problems(self) -> list[str]:
        problems = self._connection.problems() + problems_of(self)
        if self.api not in (known := get_args(Api)):
            problems.append(f"api cannot be {self.api!r}. {did_you_mean(self.api, known)}")
        return problems
