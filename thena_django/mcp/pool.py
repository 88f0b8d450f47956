"""A process's connections to MCP servers, one for each address. It is slow to import."""

import asyncio
import atexit
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from mcp import types

from ..runtime.fork import per_process
from ..runtime.loop import background_loop
from .address import Address
from .connection import RETRY_SECONDS, Connection, SessionLost

T = TypeVar("T")

#: Past these, the connection that has been idle for longest is closed to make room.
MAX_HTTP_CONNECTIONS, MAX_PROCESSES = 200, 20
#: How long an exiting process waits for its servers to end.
CLOSE_SECONDS = 5.0


class Pool:
    """Its state is touched only on the background loop."""

    def __init__(self) -> None:
        self._current: dict[Address, Connection] = {}
        #: With those that are retired, and finishing their calls.
        self._open: set[Connection] = set()

    async def list_tools(self, address: Address, seconds: float) -> list[types.Tool]:
        return await background_loop().call(self._use(address, lambda c: c.list_tools(seconds)))

    async def call_tool(
        self, address: Address, name: str, arguments: dict[str, Any]
    ) -> types.CallToolResult:
        using = self._use(address, lambda connection: connection.call_tool(name, arguments))
        return await background_loop().call(using)

    def close(self) -> None:
        """Close every connection, and end the servers' processes."""
        if self._current or self._open:
            background_loop().run(self._close())

    async def _close(self) -> None:
        self._current.clear()
        for connection in self._open:
            connection.close()
        if self._open:
            await asyncio.wait([each.task for each in self._open], timeout=CLOSE_SECONDS)

    async def _use(self, address: Address, request: Callable[[Connection], Awaitable[T]]) -> T:
        try:
            with (connection := self._connection(address)).in_use():
                return await request(connection)
        except SessionLost:
            with (connection := self._connection(address)).in_use():
                return await request(connection)

    def _connection(self, address: Address) -> Connection:
        if (found := self._current.get(address)) is None or not found.is_current:
            self._make_room(is_http=bool(address.url))
            found = self._current[address] = Connection(address, self._note_end)
            self._open.add(found)
        return found

    def _make_room(self, *, is_http: bool) -> None:
        alike = [c for c in self._open if bool(c.address.url) == is_http and not c.is_retired]
        excess = len(alike) + 1 - (MAX_HTTP_CONNECTIONS if is_http else MAX_PROCESSES)
        idle = sorted((each for each in alike if not each.users), key=lambda each: each.used_at)
        for connection in idle[: max(excess, 0)]:
            connection.retire()

    def _note_end(self, connection: Connection) -> None:
        self._open.discard(connection)
        # Until then, one that failed answers for its server.
        asyncio.get_running_loop().call_later(RETRY_SECONDS, self._forget, connection)

    def _forget(self, connection: Connection) -> None:
        if self._current.get(connection.address) is connection:
            del self._current[connection.address]


pool = per_process(Pool)
atexit.register(lambda: pool().close())
