"""A loop around the OpenAI SDK, with no framework and nothing stored."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from openai import AsyncOpenAI

from ..harness.workload import MODEL, QUESTION, lookup
from .client import openai_client
from .setup import SETUP

Message = dict[str, Any]

_PARAMETERS = {"type": "object", "properties": {"day": {"type": "string"}}, "required": ["day"]}
_FUNCTION = {"name": "lookup", "description": lookup.__doc__, "parameters": _PARAMETERS}
_TOOLS = [{"type": "function", "function": _FUNCTION}]


async def converse(
    question: str,
    ask: Callable[[list[Message]], Awaitable[Message]],
    tool: Callable[..., Awaitable[str]],
) -> str:
    messages: list[Message] = [{"role": "user", "content": question}]
    while calls := (answer := await ask(messages)).get("tool_calls"):
        messages.append(answer)
        for call in calls:
            result = await tool(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return answer["content"]


async def ask_model(client: AsyncOpenAI, messages: list[Message]) -> Message:
    answer = await client.chat.completions.create(
        model=MODEL, messages=messages, tools=_TOOLS, stream=SETUP.stream
    )
    if not SETUP.stream:
        return answer.choices[0].message.to_dict()
    async with answer:
        return _joined([choice.delta async for chunk in answer for choice in chunk.choices])


def _joined(deltas: list[Any]) -> Message:
    calls: dict[int, Message] = {}
    for piece in (piece for delta in deltas for piece in delta.tool_calls or ()):
        if piece.id:
            function = {"name": piece.function.name, "arguments": ""}
            calls[piece.index] = {"id": piece.id, "type": "function", "function": function}
        calls[piece.index]["function"]["arguments"] += piece.function.arguments
    text = "".join(delta.content or "" for delta in deltas)
    return {"role": "assistant", "content": text, "tool_calls": list(calls.values())}


class BareLoop:
    def __init__(self, client: AsyncOpenAI) -> None:
        self._ask = partial(ask_model, client)

    async def run(self, conversation: str) -> str:
        return await converse(QUESTION, self._ask, lookup)


@asynccontextmanager
async def contend() -> AsyncIterator[BareLoop]:
    async with openai_client() as client:
        yield BareLoop(client)
