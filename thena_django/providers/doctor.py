"""Tries a provider as an agent would use it: a tool call, its result, and an answer."""

import secrets
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from ..engine.errors import ProviderError
from ..engine.llm.cost import Bill
from ..engine.llm.text_calls.reader import rescue_calls
from ..engine.llm.whole_answer import whole_answer
from ..engine.messages import ChatMessage
from ..engine.provider import ChatRequest, ChatResponse, Price, Provider, ToolSpec
from .shaping.quirks import Quirk

_TOOL = ToolSpec(
    "get_order_status",
    "Get the status and the tracking number of an order.",
    {
        "type": "object",
        "properties": {"order_id": {"type": "integer"}},
        "required": ["order_id"],
        "additionalProperties": False,
    },
)
_QUESTION = (
    ChatMessage("system", "You help a shop's customers. Look orders up with your tool."),
    ChatMessage("user", "Get the status of order 42, and tell me its tracking number."),
)
#: Each process finds these out by a refused request, which the option saves.
_OPTION_FOR: dict[str, str] = {
    Quirk.RESPONSES_API: "api='responses'",
    Quirk.MAX_COMPLETION_TOKENS: "max_completion_tokens in place of max_tokens",
    Quirk.NO_CACHE_MARKS: "cache=False",
}


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "warning", "failed"]
    topic: str
    text: str


class _PieceCounter:
    """A sink that counts the pieces of an answer."""

    count = 0

    def write(self, text: str) -> None:
        self.count += 1

    def reset(self) -> None:
        self.count = 0


class ProviderTrial:
    """One round trip through a provider. It spends a few hundred tokens."""

    def __init__(self, provider: Provider, prices: Mapping[str, Price]) -> None:
        self._provider = provider
        self._bill = Bill(prices)
        self._pieces = _PieceCounter()

    async def findings(self) -> AsyncIterator[Finding]:
        if problems := self._provider.check():
            yield Finding("failed", "Options", " ".join(problems))
            return
        request, topic = ChatRequest(_QUESTION, (_TOOL,), agent="doctor"), "Request"
        try:
            began = time.monotonic()
            response = await self._ask(request)
            yield Finding("ok", topic, f"Answered in {time.monotonic() - began:.1f} s.")
            finding, response = _read_call(response)
            yield finding
            if response.tool_calls:
                topic, number = "Tool result", str(100_000 + secrets.randbelow(900_000))
                answer = await self._ask(_with_result(request, response, number))
                yield _read_answer(answer, number)
                yield _read_stream(self._pieces.count)
        except ProviderError as error:
            yield Finding("failed", topic, str(error))
        for finding in (*self._adaptations(), *self._cost()):
            yield finding

    async def _ask(self, request: ChatRequest) -> ChatResponse:
        self._pieces.reset()
        with self._bill.collecting():
            return await whole_answer(self._provider, request, self._pieces)

    def _adaptations(self) -> Iterator[Finding]:
        for quirk in self._bill.notes.get("adapted", ()):
            text = f"The server needs {quirk}, which is found out by itself."
            if option := _OPTION_FOR.get(quirk):
                text += f" To save the refused request, set {option}."
            yield Finding("ok", "Format", text)

    def _cost(self) -> Iterator[Finding]:
        if not self._bill.charges:
            return
        spent = self._bill.amounts()
        if spent["estimated_calls"]:
            text = "The server did not count every call, so tokens and cost will be estimates."
            yield Finding("warning", "Usage", text)
        else:
            yield Finding("ok", "Usage", f"{spent['tokens']:,} tokens.")
        if spent["unpriced_calls"]:
            text = f"Cost will show as unknown. Add {self._bill.model!r} to THENA['PRICES']."
            yield Finding("warning", "Price", text)
        else:
            yield Finding("ok", "Price", f"This check cost ${spent['cost_usd']:.6f}.")


def _read_call(response: ChatResponse) -> tuple[Finding, ChatResponse]:
    """The verdict on the first answer, and that answer with any call that it wrote as text."""
    text, written = rescue_calls(response.text, [_TOOL.name])
    server_options = (
        "On a server of your own, turn tool calling on: --jinja for llama.cpp, "
        "--enable-auto-tool-choice and --tool-call-parser for vLLM."
    )
    if response.finish_reason == "length":
        return _cut("Tool call"), replace(response, tool_calls=())
    if not (calls := response.tool_calls or tuple(written)):
        problem = (
            f"The model answered without the tool. Choose one that calls tools. {server_options}"
        )
        return Finding("failed", "Tool call", problem), response
    if (calls[0].name, str(calls[0].arguments.get("order_id"))) != (_TOOL.name, "42"):
        problem = "The model's call had a wrong name or wrong arguments. Choose a larger model."
        finding = Finding("warning", "Tool call", problem)
    elif response.tool_calls:
        finding = Finding("ok", "Tool call", f"{_TOOL.name}(order_id=42)")
    else:
        problem = f"The model wrote its call as text, which agents read too. {server_options}"
        finding = Finding("warning", "Tool call", problem)
    named = tuple(replace(call, id=call.id or f"call{n:05}") for n, call in enumerate(calls))
    return finding, replace(response, text=text, tool_calls=named)


def _with_result(request: ChatRequest, response: ChatResponse, number: str) -> ChatRequest:
    result = f'{{"status": "shipped", "tracking_number": "{number}"}}'
    calls = response.tool_calls
    added = [
        ChatMessage("assistant", response.text, calls, reasoning=response.reasoning),
        *(ChatMessage("tool", result, tool_call_id=call.id, name=call.name) for call in calls),
    ]
    return replace(request, messages=(*request.messages, *added))


def _read_answer(answer: ChatResponse, number: str) -> Finding:
    if answer.finish_reason == "length":
        return _cut("Tool result")
    if number in answer.text.replace(",", ""):
        return Finding("ok", "Tool result", answer.text)
    problem = "The server took it, but the model did not use it. Choose a larger model."
    return Finding("warning", "Tool result", problem)


def _cut(topic: str) -> Finding:
    return Finding("failed", topic, "The token limit cut the answer. Raise max_tokens.")


def _read_stream(pieces: int) -> Finding:
    if pieces > 1:
        return Finding("ok", "Streaming", f"The answer came in {pieces} pieces.")
    problem = "The answer came whole, so nobody can watch it. Check stream, and any proxy's buffer."
    return Finding("warning", "Streaming", problem)
