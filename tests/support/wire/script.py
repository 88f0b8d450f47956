"""What a test tells the server to answer, whatever the format."""

import itertools
import json
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

DONE = b"data: [DONE]\n\n"
_call_numbers = itertools.count(1)


@dataclass
class Reply:
    """One answer, in the format that is asked for. It may be given to many requests.

    In every format, a chunk is a piece of the text or half a call, with all that leads up to it.
    """

    #: A string is streamed word by word; a list, one chunk for each item.
    text: str | Sequence[str] = ""
    tool_calls: Sequence[dict[str, Any]] = ()
    #: All input and all output tokens, or None to report none.
    usage: tuple[int, int] | None = (10, 5)
    #: In the words of Chat Completions.
    finish_reason: str = ""
    #: A stream to send instead, whatever was asked: dicts become events, bytes go as they are.
    chunks: Sequence[dict[str, Any] | bytes] | None = None
    #: A whole body to send instead: bytes as they are, anything else as JSON.
    body: Any = None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    #: Seconds before the first byte.
    delay: float = 0
    #: The answer pauses until this is set...
    hold: threading.Event | None = None
    #: ...after so many chunks. With 0, or when it is not streamed, before any byte.
    hold_after: int = 1
    #: Cut the connection after so many chunks. With 0, or when not streamed, before any byte.
    drop_after: int | None = None
    #: Sent before the text, and signed where the vendor signs.
    reasoning: str = ""
    #: A message before the final answer, which only Responses has.
    commentary: str = ""
    #: Parts of `usage`.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    arrived: threading.Event = field(default_factory=threading.Event, init=False)
    first_chunk_sent: threading.Event = field(default_factory=threading.Event, init=False)
    #: The client hung up before the answer was complete.
    client_closed: threading.Event = field(default_factory=threading.Event, init=False)

    @property
    def pieces(self) -> Sequence[str]:
        return words(self.text) if isinstance(self.text, str) else self.text

    @property
    def ending(self) -> str:
        return self.finish_reason or ("tool_calls" if self.tool_calls else "stop")

    def as_body(self) -> dict[str, Any]:
        """As a plain Chat Completions body."""
        message: dict[str, Any] = {"role": "assistant", "content": "".join(self.text) or None}
        if self.tool_calls:
            message["tool_calls"] = list(self.tool_calls)
        choice = {"index": 0, "message": message, "finish_reason": self.ending}
        return {"object": "chat.completion", "choices": [choice], "usage": self._chat_usage()}

    def _chat_usage(self) -> dict[str, Any] | None:
        if self.usage is None:
            return None
        prompt, completion = self.usage
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": {
                "cached_tokens": self.cached_tokens,
                "cache_write_tokens": self.cache_write_tokens,
            },
            "completion_tokens_details": {"reasoning_tokens": self.reasoning_tokens},
        }


class Failure(Reply):
    """An error whose body is in OpenAI's shape until a route gives it another."""


def call(name: str, raw_arguments: str | None = None, /, **arguments: Any) -> dict[str, Any]:
    """A tool call with a fresh id. Add or replace fields with `call(...) | {"id": "a"}`."""
    written = json.dumps(arguments) if raw_arguments is None else raw_arguments
    return {
        "id": f"call_{next(_call_numbers)}",
        "type": "function",
        "function": {"name": name, "arguments": written},
    }


def calls(*tool_calls: dict[str, Any], **options: Any) -> Reply:
    return Reply(tool_calls=tool_calls, **options)


def http_error(
    status: int,
    message: str = "It failed.",
    headers: Mapping[str, str] | None = None,
    **fields: Any,
) -> Reply:
    """An error in the route's shape; `fields` are its `code`, `type` and so on."""
    body = {"error": {"message": message, **fields}}
    return Failure(status=status, body=body, headers=headers or {})


def chunk(*, finish_reason: str | None = None, **delta: Any) -> dict[str, Any]:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"object": "chat.completion.chunk", "choices": [choice]}


def words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


def halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]


def framed(event: dict[str, Any] | bytes, *, is_named: bool) -> bytes:
    """A server-sent event. Responses and Messages repeat its type as its name."""
    if isinstance(event, bytes):
        return event
    name = f"event: {event['type']}\n" if is_named and "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


class Stream:
    """Gathers events into the chunks that a `Reply` counts."""

    def __init__(self, *, is_named: bool) -> None:
        self.chunks: list[bytes] = []
        self._pending = b""
        self._is_named = is_named

    def add(self, event: dict[str, Any] | bytes, *, ends_chunk: bool = False) -> None:
        self._pending += framed(event, is_named=self._is_named)
        if ends_chunk:
            self.chunks.append(self._pending)
            self._pending = b""
