"""An OpenAI-compatible server on the loopback interface, as strict as the strictest real one.

    with ModelServer(calls(call("book", slot_id=4)), "Booked.") as server:
        provider = OpenAIProvider(model="m", base_url=server.base_url)

To stage a race, hold an answer and wait on its events (`await happened(event)` in async tests):

    reply = Reply(["Good ", "morning"], hold=threading.Event())
    ...
    assert reply.first_chunk_sent.wait(10)
    handle.abort()
    assert reply.client_closed.wait(10)
"""

import asyncio
import inspect
import itertools
import json
import re
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

#: How long a test waits for something that should happen at once.
PATIENCE = 20
DONE = b"data: [DONE]\n\n"
_call_numbers = itertools.count(1)


@dataclass
class Request:
    """A request as the server saw it."""

    body: dict[str, Any]
    headers: Mapping[str, str]
    #: With the query string.
    path: str
    #: The same for requests that shared a connection.
    client_port: int

    @property
    def messages(self) -> list[dict[str, Any]]:
        return self.body["messages"]

    @property
    def tool_names(self) -> list[str]:
        return [each["function"]["name"] for each in self.body.get("tools", [])]


@dataclass
class Reply:
    """One answer, streamed or not as the request asks. It may be given to many requests."""

    #: A string is streamed word by word; a list, one chunk for each item.
    text: str | Sequence[str] = ""
    tool_calls: Sequence[dict[str, Any]] = ()
    #: Input and output tokens, or None to report none.
    usage: tuple[int, int] | None = (10, 5)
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

    arrived: threading.Event = field(default_factory=threading.Event, init=False)
    first_chunk_sent: threading.Event = field(default_factory=threading.Event, init=False)
    #: The client hung up before the answer was complete.
    client_closed: threading.Event = field(default_factory=threading.Event, init=False)

    def as_body(self) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": "".join(self.text) or None}
        if self.tool_calls:
            message["tool_calls"] = list(self.tool_calls)
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason()}
        return {"object": "chat.completion", "choices": [choice], "usage": self._usage()}

    def as_chunks(self, *, with_usage: bool) -> list[dict[str, Any] | bytes]:
        pieces = re.findall(r"\S+\s*|\s+", self.text) if isinstance(self.text, str) else self.text
        chunks = [chunk(content=piece) for piece in pieces]
        for index, each in enumerate(self.tool_calls):
            arguments = each["function"]["arguments"]
            middle = len(arguments) // 2
            opening = each | {"function": each["function"] | {"arguments": arguments[:middle]}}
            rest = {"function": {"arguments": arguments[middle:]}}
            chunks += [chunk(tool_calls=[{"index": index} | part]) for part in (opening, rest)]
        chunks.append(chunk(finish_reason=self._finish_reason()))
        if with_usage and self.usage:
            chunks.append({"choices": [], "usage": self._usage()})
        return [*chunks, DONE]

    def _finish_reason(self) -> str:
        return self.finish_reason or ("tool_calls" if self.tool_calls else "stop")

    def _usage(self) -> dict[str, int] | None:
        if self.usage is None:
            return None
        prompt, completion = self.usage
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
        }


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
    """An error in OpenAI's shape; `fields` are its `code`, `type` and so on."""
    body = {"error": {"message": message, **fields}}
    return Reply(status=status, body=body, headers=headers or {})


def chunk(*, finish_reason: str | None = None, **delta: Any) -> dict[str, Any]:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"object": "chat.completion.chunk", "choices": [choice]}


async def happened(event: threading.Event) -> bool:
    """Wait for an event without blocking the test's loop."""
    return await asyncio.to_thread(event.wait, PATIENCE)


def find_problems(body: Mapping[str, Any]) -> list[str]:
    """Why a strict server would refuse this request. Empty when it is valid."""
    problems = [f"{key} is missing" for key in ("model", "messages") if not body.get(key)]
    if "tools" in body and not body["tools"]:
        problems.append("tools is empty")
    if "stream_options" in body and not body.get("stream"):
        problems.append("stream_options needs stream")
    unanswered: list[str] = []
    for number, message in enumerate(body.get("messages") or []):
        role = message.get("role")
        if role == "tool":
            if (call_id := message.get("tool_call_id")) in unanswered:
                unanswered.remove(call_id)
            else:
                problems.append(f"message {number} is a result with no call")
        else:
            problems += [f"the call {call_id!r} has no result" for call_id in unanswered]
            unanswered = [each.get("id") for each in message.get("tool_calls") or []]
        problems += [f"message {number} {each}" for each in _problems_of(message, number)]
    return problems + [f"the call {call_id!r} has no result" for call_id in unanswered]


def _problems_of(message: Mapping[str, Any], number: int) -> list[str]:
    role, content = message.get("role"), message.get("content")
    tool_calls = message.get("tool_calls") or []
    ids = [each.get("id") for each in tool_calls]
    checks = {
        "has an unknown role": role not in ("system", "user", "assistant", "tool"),
        "is a system message that is not first": role == "system" and number > 0,
        "has no content": role != "assistant" and content is None,
        "is an empty assistant message": (
            role == "assistant" and not str(content or "").strip() and not tool_calls
        ),
        "has an empty list of calls": message.get("tool_calls") == [],
        "has a call with no id, or a repeated one": not all(ids) or len(set(ids)) < len(ids),
        "has a call with no name": not all(each["function"].get("name") for each in tool_calls),
        "has arguments that are not a JSON object": not all(
            _is_json_object(each["function"].get("arguments")) for each in tool_calls
        ),
    }
    return [problem for problem, is_found in checks.items() if is_found]


def _is_json_object(text: Any) -> bool:
    try:
        parsed = json.loads(text)
        json.dumps(parsed, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return isinstance(parsed, dict)


class ModelServer:
    """Answers with the scripted replies in order, then with `respond(request)`.

    A reply is a `Reply` or a string. `respond`, sync or async, runs on the server's loop and
    must not block; an exception in it is raised again when the server closes.
    """

    def __init__(self, *replies: Reply | str, respond: Callable[[Request], Any] | None = None):
        self.respond = respond
        self.requests: list[Request] = []
        #: Each was answered with a 400.
        self.invalid_requests: list[tuple[Request, list[str]]] = []
        self.base_url = ""
        self._replies = deque(replies)
        self._errors: list[Exception] = []
        self._arrival = threading.Condition()
        self._watchers: dict[threading.Event, asyncio.Task[None]] = {}

    def provider_settings(self, **options):
        """An entry of THENA["PROVIDERS"] that reaches this server."""
        return {
            "OPTIONS": {"model": "test-model", "base_url": self.base_url, "retry_delay": 0}
            | options
        }

    def script(self, *replies: Reply | str) -> None:
        self._replies.extend(replies)

    def wait_for_requests(self, count: int, timeout: float = PATIENCE) -> bool:
        with self._arrival:
            return self._arrival.wait_for(lambda: len(self.requests) >= count, timeout)

    def __enter__(self) -> "ModelServer":
        listening = threading.Event()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(listening)), name="model-server", daemon=True
        )
        self._thread.start()
        if not listening.wait(PATIENCE):
            raise RuntimeError("The model server did not start.")
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(PATIENCE)
        if self._errors:
            raise self._errors[0]

    async def _serve(self, listening: threading.Event) -> None:
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        app = web.Application(client_max_size=256 * 1024 * 1024)
        app.router.add_post("/v1/chat/completions", self._handle)
        runner = web.AppRunner(
            app, handler_cancellation=True, access_log=None, shutdown_timeout=0.01
        )
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
        self.base_url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        listening.set()
        await self._closing.wait()
        await runner.cleanup()

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        port = http.get_extra_info("peername", ("", 0))[1]
        request = Request(await http.json(), http.headers, http.path_qs, port)
        with self._arrival:
            self.requests.append(request)
            self._arrival.notify_all()
        reply = await self._reply_to(request)
        reply.arrived.set()
        try:
            await asyncio.sleep(reply.delay)
            if reply.chunks is None and (reply.body is not None or not request.body.get("stream")):
                return await self._send_whole(http, reply)
            return await self._send_stream(http, request, reply)
        except (asyncio.CancelledError, ConnectionError):
            if not self._closing.is_set():
                reply.client_closed.set()
            raise asyncio.CancelledError from None

    async def _reply_to(self, request: Request) -> Reply:
        if problems := find_problems(request.body):
            self.invalid_requests.append((request, problems))
            return http_error(400, "; ".join(problems), type="invalid_request_error")
        if self._replies:
            reply = self._replies.popleft()
        elif self.respond is None:
            reply = http_error(400, "The model server has no reply left.")
        else:
            try:
                reply = self.respond(request)
                reply = await reply if inspect.isawaitable(reply) else reply
            except Exception as error:
                self._errors.append(error)
                reply = http_error(400, f"The model server's function raised {error!r}.")
        return Reply(reply) if isinstance(reply, str) else reply

    async def _send_whole(self, http: web.Request, reply: Reply) -> web.StreamResponse:
        await self._wait(reply.hold)
        if reply.drop_after is not None:
            return _drop(http, web.Response())
        body = reply.as_body() if reply.body is None else reply.body
        response = web.Response(
            body=body if isinstance(body, bytes) else json.dumps(body).encode(),
            status=reply.status,
            headers={"Content-Type": "application/json", **reply.headers},
        )
        await response.prepare(http)
        await response.write_eof()
        reply.first_chunk_sent.set()
        return response

    async def _send_stream(
        self, http: web.Request, request: Request, reply: Reply
    ) -> web.StreamResponse:
        with_usage = bool(request.body.get("stream_options", {}).get("include_usage"))
        chunks = reply.as_chunks(with_usage=with_usage) if reply.chunks is None else reply.chunks
        response = web.StreamResponse(
            status=reply.status, headers={"Content-Type": "text/event-stream", **reply.headers}
        )
        # The empty item lets a hold or a drop come after the last chunk.
        for sent, each in enumerate([*chunks, b""]):
            if sent == reply.hold_after:
                await self._wait(reply.hold)
            if sent == reply.drop_after:
                return _drop(http, response)
            await response.prepare(http)
            if each:
                await response.write(
                    each if isinstance(each, bytes) else f"data: {json.dumps(each)}\n\n".encode()
                )
                reply.first_chunk_sent.set()
        return response

    async def _wait(self, event: threading.Event | None) -> None:
        # One watcher for each event: a thread for each held request would not reach hundreds.
        if event is None or event.is_set():
            return
        if event not in self._watchers or self._watchers[event].done():
            self._watchers[event] = asyncio.create_task(_watch(event))
        await asyncio.shield(self._watchers[event])


async def _watch(event: threading.Event) -> None:
    while not event.is_set():
        await asyncio.sleep(0.01)


def _drop(http: web.Request, response: web.StreamResponse) -> web.StreamResponse:
    if http.transport:
        http.transport.close()
    return response
