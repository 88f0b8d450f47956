"""A loopback model that counts what it is asked. It shares the cores, so it does little else."""

import asyncio
import itertools
import json
import re
import time
from collections import Counter
from typing import Any

from . import completions
from .commands import obey
from .workload import QUESTION, TOOL_CALLS, free_slots

WORD_SECONDS = 0.05
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_RESULTS = [free_slots(completions.day_of(turn)) for turn in range(TOOL_CALLS)]


class Model:
    """It plays the workload for `QUESTION`, and answers any other message until it is released."""

    def __init__(self) -> None:
        self._serials = itertools.count()
        self._delay = 0.0
        self._counts: Counter[str] = Counter()
        self._held: dict[asyncio.Transport, str] = {}
        self._answered_at: dict[str, float] = {}
        self._closed_at: dict[str, float] = {}

    async def listen(self) -> str:
        loop = asyncio.get_running_loop()
        server = await loop.create_server(lambda: Connection(self), "127.0.0.1", 0, backlog=4096)
        return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"

    async def reset(self, delay: float = 0) -> None:
        self._delay = delay
        self._counts.clear()
        self._answered_at.clear()
        self._closed_at.clear()

    async def counts(self) -> dict[str, int]:
        return self._counts

    async def streams(self) -> dict[str, Any]:
        return {
            "open": len(self._held),
            "answered_at": self._answered_at,
            "closed_at": self._closed_at,
        }

    async def release(self) -> None:
        while self._held:
            self._held.popitem()[0].write(completions.stream_end("stop"))

    def answer(self, transport: asyncio.Transport, request: dict[str, Any]) -> None:
        messages, is_streamed = request["messages"], bool(request.get("stream"))
        asked = max(place for place, each in enumerate(messages) if each["role"] == "user")
        if (question := messages[asked]["content"]) != QUESTION:
            self._held[transport] = question
            self._answered_at[question] = time.monotonic()
            transport.write(completions.STREAM_HEAD)
            self._trickle(transport, question)
            return
        results = [each["content"] for each in messages[asked:] if each["role"] == "tool"]
        turn = len(results)
        self._counts["calls"] += 1
        self._counts["streamed"] += is_streamed
        self._counts["with every tool result"] += results == _RESULTS
        self._counts["longest history"] = max(self._counts["longest history"], len(messages))
        reply = completions.streamed(turn) if is_streamed else completions.whole(turn)
        reply = reply.replace(completions.SERIAL.encode(), b"%08x" % next(self._serials))
        if self._delay:
            asyncio.get_running_loop().call_later(self._delay, transport.write, reply)
        else:
            transport.write(reply)

    def note_closed(self, transport: asyncio.Transport) -> None:
        if question := self._held.pop(transport, None):
            self._closed_at[question] = time.monotonic()

    def _trickle(self, transport: asyncio.Transport, question: str) -> None:
        if self._held.get(transport) == question:
            transport.write(completions.one_word())
            asyncio.get_running_loop().call_later(WORD_SECONDS, self._trickle, transport, question)


class Connection(asyncio.Protocol):
    def __init__(self, model: Model) -> None:
        self._model = model
        self._received = b""

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        self._model.note_closed(self._transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, _, body = self._received.partition(b"\r\n\r\n")
        if body and (length := _LENGTH.search(head)) and len(body) >= int(length[1]):
            self._received = b""
            self._model.answer(self._transport, json.loads(body))


if __name__ == "__main__":
    asyncio.run(obey(Model()))
