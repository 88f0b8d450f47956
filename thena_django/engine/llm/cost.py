"""What a call to a model counts for, in tokens and in dollars."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Protocol

from ..messages import ChatMessage
from ..provider import ChatRequest, ChatResponse, Price, Provider, TextSink, TokenUsage
from ..support.values import clean_text
from .history_window import length_of

CHARACTERS_PER_TOKEN = 4
#: What vendors count for a photo, or for a page of a PDF, to within a factor of two.
TOKENS_PER_FILE = 1_500
_ALWAYS_SHOWN = ("input_tokens", "output_tokens", "cached_tokens")


@dataclass(frozen=True)
class Charge:
    """The usage and cost of one request to a model's server."""

    usage: TokenUsage
    #: None when the model has no price.
    cost_usd: Decimal | None
    is_estimate: bool
    model: str


@dataclass
class Bill:
    """The charges for one call to a model, with its retries and fallbacks."""

    prices: Mapping[str, Price]
    charges: list[Charge] = field(default_factory=list)
    #: Of the last request that was charged.
    model: str = ""
    finish_reason: str = ""
    #: What staff should know of how the call went.
    notes: dict[str, list[str]] = field(default_factory=dict)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        token = _payer.set(self)
        try:
            yield
        finally:
            _payer.reset(token)

    def add(self, provider: Provider, model: str, usage: TokenUsage, *, is_estimate: bool) -> None:
        self.model = clean_text(model or provider.model)
        # A server may answer under a name that nobody priced, and the call must not count as free.
        name = model if model in self.prices or model in provider.models else provider.model
        price = self.prices.get(name)
        cost = price.of(usage) if price else provider.list_price(name, usage)
        self.charges.append(Charge(usage, cost, is_estimate, self.model))

    def amounts(self) -> dict[str, Any]:
        """What to add to a run's or a step's counters of these names."""
        charges = self.charges
        return {
            "tokens": sum(each.usage.input_tokens + each.usage.output_tokens for each in charges),
            "cost_usd": sum((each.cost_usd or 0 for each in charges), Decimal()),
            "unpriced_calls": int(any(each.cost_usd is None for each in charges)),
            "estimated_calls": int(any(each.is_estimate for each in charges)),
        }

    def details(self) -> dict[str, Any]:
        """Return the token counts and the finish reason, for the step's `meta`."""
        details: dict[str, Any] = dict.fromkeys(_ALWAYS_SHOWN, 0)
        if self.finish_reason:
            details["finish_reason"] = self.finish_reason
        for charge in self.charges:
            for name, count in vars(charge.usage).items():
                if count:
                    details[name] = details.get(name, 0) + count
            if charge.is_estimate:
                details["usage_is_estimated"] = True
        return details


class Progress(Protocol):
    """What a server has sent of an answer so far."""

    #: Of text, reasoning and calls' arguments.
    characters: int
    usage: TokenUsage | None


@dataclass(eq=False)
class Tally:
    """The sink of one `chat()`. It keeps count, so that a call that is cut can be estimated."""

    bill: Bill
    provider: Provider
    request: ChatRequest
    sink: TextSink
    characters: int = 0
    usage: TokenUsage | None = None
    #: The request in flight, for a provider that knows more of it than the text that it shows.
    attempt: Progress | None = None
    #: False between attempts, and when the provider passes the call on to others.
    is_spending: bool = True
    #: Another provider has answered for this one, and was charged.
    is_charged: bool = False
    #: This call's own part of the bill.
    charges: list[Charge] = field(default_factory=list)
    response: ChatResponse | None = None

    def write(self, text: str) -> None:
        self.characters += len(text)
        self.sink.write(text)

    def reset(self) -> None:
        self.sink.reset()

    def begin_attempt(self, attempt: Progress) -> None:
        self.attempt, self.is_spending = attempt, True

    def lose_attempt(self, *, was_aborted: bool = False) -> None:
        """Estimate a request that gave no answer. One that failed before any output is free."""
        got: Progress = self.attempt or self
        if self.is_spending and (was_aborted or got.characters or got.usage):
            usage = got.usage or TokenUsage(_estimate_input(self.request))
            output = max(usage.output_tokens, -(-got.characters // CHARACTERS_PER_TOKEN))
            self.bill.add(self.provider, "", replace(usage, output_tokens=output), is_estimate=True)
            self.charges.append(self.bill.charges[-1])
        self.is_spending = False

    def charge(self, response: ChatResponse) -> None:
        if not self.is_charged:
            usage = response.usage or _estimate(self.request, response)
            self.bill.add(self.provider, response.model, usage, is_estimate=not response.usage)
            self.charges.append(self.bill.charges[-1])
        self.response = response
        self.bill.finish_reason = clean_text(str(response.finish_reason))


# `Provider.chat` has no argument for it, and it must reach through a provider that wraps another.
_payer: ContextVar[Bill | Tally | None] = ContextVar("payer", default=None)
#: Makes the context manager in which a tracer follows one `chat()`.
ChatObserver = Callable[[Tally], AbstractContextManager[object]]
chat_observer: ContextVar[ChatObserver | None] = ContextVar("chat_observer", default=None)


async def charged_chat(provider: Provider, request: ChatRequest, sink: TextSink) -> ChatResponse:
    """`provider.chat`, charged to the bill that is collecting, however it ends."""
    if (payer := _payer.get()) is None:
        return await provider.chat(request, sink)
    if isinstance(payer, Tally):
        payer.is_spending = False
    bill = payer.bill if isinstance(payer, Tally) else payer
    token = _payer.set(tally := Tally(bill, provider, request, sink))
    with observe(tally) if (observe := chat_observer.get()) else nullcontext():
        try:
            response = await provider.chat(request, tally)
        except BaseException as error:
            tally.lose_attempt(was_aborted=not isinstance(error, Exception))
            raise
        finally:
            _payer.reset(token)
            # It writes to the tally, and a cycle would wait for the collector.
            tally.attempt = None
        if not isinstance(response, ChatResponse):
            raise TypeError(
                f"A provider answered with {type(response).__name__}, not ChatResponse."
            )
        tally.charge(response)
    if isinstance(payer, Tally):
        payer.is_charged = True
    return response


def current_tally() -> Tally | None:
    return payer if isinstance(payer := _payer.get(), Tally) else None


def note_for_staff(topic: str, value: str) -> None:
    """Add to a list in the `meta` of the model call's step."""
    if payer := _payer.get():
        values = (payer.bill if isinstance(payer, Tally) else payer).notes.setdefault(topic, [])
        if value not in values:
            values.append(value)


def unpriced_models(provider: Provider, prices: Mapping[str, object]) -> list[str]:
    return [
        model
        for model in provider.models
        if model not in prices and provider.list_price(model, TokenUsage()) is None
    ]


def _estimate(request: ChatRequest, response: ChatResponse) -> TokenUsage:
    """Estimate usage for a server that reports none, or a limit on tokens would never fire."""
    thoughts = response.reasoning.text if response.reasoning else ""
    answer = ChatMessage("assistant", thoughts + response.text, response.tool_calls)
    return TokenUsage(sum(map(_tokens_of, request.messages)), _tokens_of(answer))


def _estimate_input(request: ChatRequest) -> int:
    tools = sum(len(str(vars(tool))) for tool in request.tools)
    return sum(map(_tokens_of, request.messages)) + tools // CHARACTERS_PER_TOKEN


def _tokens_of(message: ChatMessage) -> int:
    files = len(message.images) + len(message.files)
    return length_of(message) // CHARACTERS_PER_TOKEN + 1 + files * TOKENS_PER_FILE
