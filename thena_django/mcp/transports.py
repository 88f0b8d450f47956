"""The SDK's two transports, set up for a connection that many runs share."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, TextIO, cast

import anyio
import httpx2
from mcp import MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from .address import Address

#: Of a JSON response, or an event in a stream. The SDK's 1 MB for an event is one small picture.
MAX_MESSAGE_BYTES = 32_000_000
#: Less than servers keep an idle socket. A call sent as they close it has an unknown outcome.
KEEP_ALIVE_SECONDS = 2.0
#: For a socket. A call's own limit is its tool's timeout.
CONNECT_SECONDS = 10.0
#: Where in an error's `data` its text is put.
_TEXT = "thena_django/text"


class ResponseTooLarge(httpx2.RequestError):
    """As a RequestError, it fails one request and leaves the others."""


class _HttpClient(httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Read a JSON body here, as the SDK would read it whatever its size."""
        response = await super().send(request, **options)
        is_json = response.headers.get("content-type", "").lower().startswith("application/json")
        if response.has_redirect_location or not is_json:
            return response
        body = bytearray()
        async with aclosing(response):
            async for piece in response.aiter_bytes():
                body += piece
                if len(body) > MAX_MESSAGE_BYTES:
                    raise ResponseTooLarge("The response is too large.", request=request)
        response.headers.pop("content-encoding", None)
        return httpx2.Response(
            response.status_code, headers=response.headers, content=bytes(body), request=request
        )


@asynccontextmanager
async def over_http(
    address: Address, on_end: Callable[[], None], on_status: Callable[[int], None]
) -> AsyncIterator[Any]:
    async def note_status(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            on_status(response.status_code)

    # A client of its own, so that no cookie passes from one credential to another.
    client = _HttpClient(
        headers=[(name.encode(), value.encode()) for name, value in address.headers],
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_SECONDS),
        event_hooks={"response": [note_status]},
    )
    transport = streamable_http_client(
        address.url,
        http_client=client,
        max_sse_event_size=MAX_MESSAGE_BYTES,
        keep_open_on_network_error=True,  # Or one call's broken socket would end all the others.
    )
    async with client, transport as (read, write), _relayed(read, on_end) as relayed:
        yield relayed, write


@asynccontextmanager
async def over_stdio(address: Address, on_end: Callable[[], None]) -> AsyncIterator[Any]:
    program, *arguments = address.command
    parameters = StdioServerParameters(
        command=program, args=arguments, env=dict(address.env), cwd=address.cwd
    )
    # The process's own stderr: a replacement for it may have no file descriptor.
    transport = stdio_client(parameters, cast(TextIO, sys.__stderr__))
    async with transport as (read, write), _relayed(read, on_end) as relayed:
        yield relayed, write


@asynccontextmanager
async def _relayed(messages: Any, on_end: Callable[[], None]) -> AsyncIterator[Any]:
    """Pass on what a server sends. The SDK tells of a process's death only by failing a call."""
    send, receive = anyio.create_memory_object_stream[Any]()

    async def relay() -> None:
        with send, suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            async for each in messages:
                if not isinstance(each, Exception) and isinstance(each.message, types.JSONRPCError):
                    _put_text_aside(each.message.error)
                await send.send(each)
        on_end()

    relaying = asyncio.create_task(relay())
    try:
        with receive:
            yield receive
    finally:
        relaying.cancel()


def _put_text_aside(error: types.ErrorData) -> None:
    """The SDK records an error's message in a span of its own, and it may quote a customer."""
    error.data = (error.data if isinstance(error.data, dict) else {}) | {_TEXT: error.message}
    error.message = f"Error {error.code}"


def text_of_error(error: MCPError) -> str:
    """What the server wrote."""
    return str(error.data.get(_TEXT, "")) if isinstance(error.data, dict) else error.message
