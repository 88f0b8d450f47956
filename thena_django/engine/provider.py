"""The interface between the engine and a model back end."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Protocol

from .ambient import current_tenant
from .messages import ChatMessage, Reasoning, ToolCall


@dataclass(frozen=True)
class ToolSpec:
    """A tool as the model sees it."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class ChatRequest:
    """One call to a model. The first message is the only system message, if there is one."""

    messages: tuple[ChatMessage, ...]
    tools: tuple[ToolSpec, ...] = ()
    #: The JSON Schema that the answer must match.
    output_schema: dict[str, Any] | None = None
    #: The agent's sampling options, which override the provider's.
    options: dict[str, Any] = field(default_factory=dict)
    #: False keeps the text from viewers until the whole answer has been accepted.
    live: bool = True
    #: The name of the agent that asks. It is not sent.
    agent: str = ""


@dataclass(frozen=True)
class TokenUsage:
    """What one call to a model used, as its server counted."""

    input_tokens: int = 0
    output_tokens: int = 0
    #: The part of `input_tokens` that the provider read from its cache.
    cached_tokens: int = 0
    #: The part of `input_tokens` that it wrote to its cache.
    cache_write_tokens: int = 0
    #: The part of `output_tokens` that the model spent on thinking.
    reasoning_tokens: int = 0
    #: The part of `cache_write_tokens` that is kept for an hour, which costs more.
    cache_write_1h_tokens: int = 0


@dataclass(frozen=True)
class ChatResponse:
    """A model's whole answer."""

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    #: None when the server did not say; the engine then estimates.
    usage: TokenUsage | None = None
    #: The name under which the call is priced; by default the provider's `model`.
    model: str = ""
    #: "length" and "content_filter" say that the model did not finish.
    finish_reason: str = "stop"
    reasoning: Reasoning | None = None
    #: The limit on output tokens that the site set for this call, if it set one.
    token_limit: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens."""

    input: Decimal
    output: Decimal
    cached_input: Decimal | None = None
    cache_write: Decimal | None = None

    def of(self, usage: TokenUsage) -> Decimal:
        cached_price = self.input if self.cached_input is None else self.cached_input
        write_price = self.input if self.cache_write is None else self.cache_write
        total = (
            (usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens) * self.input
            + usage.cached_tokens * cached_price
            + usage.cache_write_tokens * write_price
            + usage.output_tokens * self.output
        )
        return total / 1_000_000


class TextSink(Protocol):
    """Receives an answer's text while it is being written."""

    def write(self, text: str) -> None:
        """Show more of the answer to viewers."""

    def reset(self) -> None:
        """Take back what was written, because the attempt failed."""


class Provider(ABC):
    """A model back end. One instance serves many runs at once, on any event loop."""

    model: str = ""

    @property
    def models(self) -> tuple[str, ...]:
        """Every model that may answer. A budget on cost needs a price for each."""
        return (self.model,)

    @abstractmethod
    async def chat(self, request: ChatRequest, sink: TextSink) -> ChatResponse:
        """Answer, or raise `ProviderError`. An abort cancels this coroutine."""

    def outage_key(self) -> str:
        """Name what goes down as one. Runs that fail under the same name wait together.

        By default each tenant has its own, as each may have an account of its own.
        """
        return f"{type(self).__module__}.{type(self).__qualname__} {self.model} {current_tenant()}"

    def list_price(self, model: str, usage: TokenUsage) -> Decimal | None:
        """What the vendor asks for a call, in US dollars, if that is known. PRICES overrides it."""
        return None

    def check(self) -> list[str]:
        """Problems that can be seen with no call, for `manage.py check`."""
        return []
