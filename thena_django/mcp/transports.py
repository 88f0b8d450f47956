"""The SDK's two transports, set up for a connection that many runs share."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TextIO, cast

import anyio
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from .address import Address

#: The SDK's own limit is 1 MB, which one picture passes.
MAX_EVENT_BYTES = 32_000_000
#: Less than servers keep an idle socket. A call sent as they close it has an unknown outcome.
KEEP_ALIVE_SECONDS = 2.0
#: For a socket. A call's own limit is its tool's timeout.
CONNECT_SECONDS = 10.0


@asynccontextmanager
async def over_http(address: Address, on_status: Callable[[int], None]) -> AsyncIterator[Any]:
    async def note_status(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            on_status(response.status_code)

    # A client of its own, so that no cookie passes from one credential to another.
    client = httpx2.AsyncClient(
        headers=[(name.encode(), value.encode()) for name, value in address.headers],
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_SECONDS),
        event_hooks={"response": [note_status]},
    )
    transport = streamable_http_client(
        address.url,
        http_client=client,
        max_sse_event_size=MAX_EVENT_BYTES,
        keep_open_on_network_error=True,  # Or one call's broken socket would end all the others.
    )
    async with client, transport as streams:
        yield streams


@asynccontextmanager
async def over_stdio(address: Address, on_exit: Callable[[], None]) -> AsyncIterator[Any]:
    """The output is relayed, as the SDK tells of a process's death only by failing a call."""
    program, *arguments = address.command
    parameters = StdioServerParameters(
        command=program, args=arguments, env=dict(address.env), cwd=address.cwd
    )
    send, receive = anyio.create_memory_object_stream[Any]()

    async def relay(messages: Any) -> None:
        with send, suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            async for message in messages:
                await send.send(message)
        on_exit()

    # The process's own stderr: a replacement for it may have no file descriptor.
    async with stdio_client(parameters, cast(TextIO, sys.__stderr__)) as (read, write):
        relaying = asyncio.create_task(relay(read))
        try:
            with receive:
                yield receive, write
        finally:
            relaying.cancel()
