"""A model server on the loopback interface, as strict as the real ones, in three wire formats.

    with ModelServer(calls(call("book", slot_id=4)), "Booked.") as server:
        provider = OpenAIProvider(model="m", base_url=server.base_url)

It answers on /v1/chat/completions, /v1/responses and /v1/messages. With `vendor=`, a key of
`wire.vendors.VENDORS`, it serves only that vendor's routes, with that vendor's demands.

To stage a race, hold an answer and wait on its events (`await happened(event)` in async tests):

    reply = Reply(["Good ", "morning"], hold=threading.Event())
    ...
    assert reply.first_chunk_sent.wait(10)
    handle.abort()
    assert reply.client_closed.wait(10)
"""

import asyncio
import inspect
import json
import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from aiohttp import web

from .wire import anthropic, chat, responses
from .wire.chat import find_problems
from .wire.refusals import Refusal
from .wire.script import DONE, Failure, Reply, call, calls, chunk, framed, http_error
from .wire.signatures import Seals
from .wire.vendors import VENDORS

__all__ = [
    "DONE",
    "PATIENCE",
    "ModelServer",
    "Reply",
    "Request",
    "call",
    "calls",
    "chunk",
    "find_problems",
    "happened",
    "http_error",
]

#: How long a test waits for something that should happen at once.
PATIENCE = 20
FORMATS = {"chat": chat, "responses": responses, "messages": anthropic}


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
    def api(self) -> str:
        return next(name for name, each in FORMATS.items() if each.PATH in self.path)

    @property
    def format(self) -> ModuleType:
        return FORMATS[self.api]

    @property
    def messages(self) -> list[dict[str, Any]]:
        return self.body["messages"]

    @property
    def tool_names(self) -> list[str]:
        return [each.get("function", each)["name"] for each in self.body.get("tools", [])]

    @property
    def output_schema(self) -> dict[str, Any] | None:
        return self.format.output_schema(self.body)

    @property
    def transcript(self) -> list[tuple[Any, ...]]:
        """What the model reads, alike in every format.

        An entry is (kind, text) for "system", "user", "assistant", "reasoning" and "result";
        ("call", name, arguments); or (kind, content_type, content) for "image" and "file".
        """
        return list(self.format.read(self.body))


async def happened(event: threading.Event) -> bool:
    """Wait for an event without blocking the test's loop."""
    return await asyncio.to_thread(event.wait, PATIENCE)


class ModelServer:
    """Answers with the scripted replies in order, then with `respond(request)`.

    A reply is a `Reply` or a string. `respond`, sync or async, runs on the server's loop and
    must not block; an exception in it is raised again when the server closes.
    """

    def __init__(
        self,
        *replies: Reply | str,
        respond: Callable[[Request], Any] | None = None,
        vendor: str = "",
    ):
        self.respond = respond
        self.vendor = VENDORS[vendor]
        #: The signatures and encrypted reasoning that it gave out.
        self.seals = Seals()
        self.requests: list[Request] = []
        #: Requests that no client should send. Like the next, they use up no reply.
        self.invalid_requests: list[tuple[Request, list[str]]] = []
        #: Requests that a client may send until it learns better.
        self.refusals: list[tuple[Request, str]] = []
        #: All the others.
        self.accepted: list[Request] = []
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
        for each in FORMATS.values():
            app.router.add_post(each.PATH, self._handle)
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
                return await self._send_whole(http, request, reply)
            return await self._send_stream(http, request, reply)
        except (asyncio.CancelledError, ConnectionError):
            if not self._closing.is_set():
                reply.client_closed.set()
            raise asyncio.CancelledError from None

    async def _reply_to(self, request: Request) -> Reply:
        if refusal := self._refusal_of(request):
            return Reply(status=refusal.status, body=refusal.body)
        self.accepted.append(request)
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

    def _refusal_of(self, request: Request) -> Refusal | None:
        if request.api not in self.vendor.apis:
            found = [Refusal("Not Found", {"detail": "Not Found"}, 404)]
        else:
            found = list(request.format.check(request.body, request.headers, self.seals))
        if faults := [each for each in found if each.is_fault]:
            self.invalid_requests.append((request, [each.message for each in faults]))
            return faults[0]
        for rule in self.vendor.apis.get(request.api, ()):
            found += rule(request.body, self.seals)
        if not found:
            return None
        self.refusals.append((request, found[0].message))
        return found[0]

    async def _send_whole(
        self, http: web.Request, request: Request, reply: Reply
    ) -> web.StreamResponse:
        await self._wait(reply.hold)
        if reply.drop_after is not None:
            return _drop(http, web.Response())
        body = request.format.error_body(reply) if isinstance(reply, Failure) else reply.body
        if body is None:
            body = request.format.whole(reply, request.body, self.vendor, self.seals)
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
        chunks = reply.chunks
        if chunks is None:
            chunks = request.format.streamed(reply, request.body, self.vendor, self.seals)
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
                await response.write(framed(each, is_named=request.api != "chat"))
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
