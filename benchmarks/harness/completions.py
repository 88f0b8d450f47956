"""The model's answers as HTTP bytes, built once, so that serving one costs next to nothing."""

import json
import re
from functools import cache
from typing import Any

from .workload import ANSWER, MODEL, TOOL_CALLS

#: Replaced in each answer: LangGraph takes two messages with one id for the same message.
SERIAL = "@serial@"
STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
)
_USAGE = {"prompt_tokens": 60, "completion_tokens": 45, "total_tokens": 105}
_COMMON = {"id": f"chatcmpl-{SERIAL}", "created": 1_800_000_000, "model": MODEL}


def day_of(turn: int) -> str:
    return f"day {turn + 1}"


@cache
def whole(turn: int) -> bytes:
    """The answer after `turn` tool results."""
    if turn < TOOL_CALLS:
        message, reason = {"content": None, "tool_calls": [_call(turn)]}, "tool_calls"
    else:
        message, reason = {"content": ANSWER}, "stop"
    choice = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": reason}
    body = json.dumps(_COMMON | {"object": "chat.completion", "choices": [choice], "usage": _USAGE})
    head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


@cache
def streamed(turn: int) -> bytes:
    """The same, with a tool call in three pieces and text word by word."""
    if turn < TOOL_CALLS:
        call = _call(turn)
        arguments = call["function"]["arguments"]
        pieces = [call | {"function": {"name": "lookup", "arguments": ""}}]
        pieces += [{"function": {"arguments": half}} for half in (arguments[:8], arguments[8:])]
        deltas: list[Any] = [{"tool_calls": [{"index": 0} | piece]} for piece in pieces]
    else:
        deltas = [{"content": word} for word in re.findall(r"\S+ ?", ANSWER)]
    deltas[0]["role"] = "assistant"
    end = stream_end("tool_calls" if turn < TOOL_CALLS else "stop")
    return STREAM_HEAD + b"".join(map(_delta, deltas)) + end


@cache
def one_word() -> bytes:
    return _delta({"content": "word "})


@cache
def stream_end(reason: str) -> bytes:
    return _delta({}, reason) + _chunk(choices=[], usage=_USAGE) + _event("[DONE]") + b"0\r\n\r\n"


def _call(turn: int) -> dict[str, Any]:
    function = {"name": "lookup", "arguments": json.dumps({"day": day_of(turn)})}
    return {"id": f"call_{SERIAL}", "type": "function", "function": function}


def _delta(delta: dict[str, Any], reason: str | None = None) -> bytes:
    return _chunk(choices=[{"index": 0, "delta": delta, "finish_reason": reason}])


def _chunk(**fields: object) -> bytes:
    return _event(json.dumps(_COMMON | {"object": "chat.completion.chunk"} | fields))


def _event(data: str) -> bytes:
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)
