"""The interface between the engine and a model back end."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Protocol

from .messages import ChatMessage, ToolCall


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


@dataclass(frozen=True)
class ChatResponse:
    """A model's whole answer."""

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    #: None when the server did not say; the engine then estimates.
    usage: TokenUsage | None = None
    #: The name under which the call is priced; by default the provider's `model`.
    model: str = ""
    finish_reason: str = "stop"


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens."""

    input: Decimal
    output: Decimal
    cached_input: Decimal | None = None

    def of(self, usage: TokenUsage) -> Decimal:
        cached_price = self.input if self.cached_input is None else self.cached_input
        total = (
            (usage.input_tokens - usage.cached_tokens) * self.input
            + usage.cached_tokens * cached_price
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

    def check(self) -> list[str]:
        """Problems that can be seen with no call, for `manage.py check`."""
        return []
