"""One connection to an MCP server. It lives on the background loop, as runs are on many."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from ..engine.support.tasks import wait_until_set
from ..engine.wording import Code, text_of
from ..runtime.loop import spawn
from .address import Address
from .transports import over_http, over_stdio

#: How long a server may take to start, or to list its tools. Runs wait for less, and go on.
PATIENCE_SECONDS = 60.0
#: For how long a list of tools is used, unless the server says that it changed.
LIST_SECONDS = 60.0
#: For how long a server that could not list its tools is left alone.
RETRY_SECONDS = 5.0
IDLE_SECONDS = 300.0
MAX_TOOLS = MAX_PAGES = 1_000


class Unreachable(Exception):
    """No call was sent. Its text is for staff, and holds no credential."""


class SessionLost(Unreachable):
    """The server refused a request unread, as after a restart. A new connection may do."""


class Connection:
    """Opens as it is made, and lasts until it fails or has been idle for a while."""

    def __init__(self, address: Address, on_end: Callable[["Connection"], None]) -> None:
        self.address = address
        #: How many runs are waiting on it, and when the last one left.
        self.users, self.used_at = 0, time.monotonic()
        #: It takes no more runs, and closes when the last one leaves.
        self.is_retired = False
        self._failed_at: float | None = None
        self._status = 200
        self._wake = asyncio.Event()
        self._client: Client | None = None
        self._listing: asyncio.Task[list[types.Tool] | Exception] | None = None
        self._listing_began = self._listing_expires = 0.0
        self._is_opened = asyncio.Event()
        self._failure: str = Code.SERVER_CLOSED(server=str(address))
        # Not asyncio's cancellation, which would cut the SDK short as it ends a process.
        self._lifetime = anyio.CancelScope(deadline=anyio.current_time() + PATIENCE_SECONDS)
        self.task = spawn(self._live(), "thena-mcp")
        self.task.add_done_callback(lambda _: on_end(self))

    @property
    def is_current(self) -> bool:
        """Whether a run should use it, if only to hear at once that the server is down."""
        if self._failed_at is not None:
            return time.monotonic() - self._failed_at < RETRY_SECONDS
        return not self.is_retired

    def retire(self) -> None:
        self.is_retired = True
        self._wake.set()

    def close(self) -> None:
        """Close it now, whoever is using it."""
        self.retire()
        self._lifetime.cancel()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.users += 1
        try:
            yield
        finally:
            self.users, self.used_at = self.users - 1, time.monotonic()
            self._wake.set()

    async def list_tools(self, seconds: float) -> list[types.Tool]:
        """Runs share one request, and its `seconds`, so a slow server delays only the first."""
        now = time.monotonic()
        if self._listing is None or (self._listing.done() and now >= self._listing_expires):
            self._listing_began, self._listing_expires = now, now + LIST_SECONDS
            self._listing = spawn(self._list())
        if not (listing := self._listing).done():
            await asyncio.wait([listing], timeout=max(0, self._listing_began + seconds - now))
        if not listing.done():
            raise Unreachable(Code.SERVER_SLOW(server=str(self.address), seconds=f"{seconds:g}"))
        if isinstance(result := listing.result(), Exception):
            raise type(result)(*result.args)  # Anew, or its traceback would grow with each run.
        return result

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Cancelling this cancels the call on the server."""
        client = await self._opened()
        try:
            return await client.call_tool(name, arguments)
        except SessionNotFoundError:
            self.retire()
            raise SessionLost(Code.SERVER_FORGOT(server=str(self.address))) from None
        except ConnectionClosedError as error:
            self.retire()
            if _was_never_sent(error.__cause__):
                raise Unreachable(self._describe(error)) from None
            raise

    async def _opened(self) -> Client:
        await self._is_opened.wait()
        if self._failed_at is not None or self._client is None:
            raise Unreachable(self._failure)
        return self._client

    async def _list(self) -> list[types.Tool] | Exception:
        tools: list[types.Tool] = []
        try:
            with self.in_use():
                client, cursor = await self._opened(), None
                async with asyncio.timeout(PATIENCE_SECONDS):
                    for _ in range(MAX_PAGES):
                        page = await client.list_tools(cursor=cursor)
                        tools += page.tools
                        if len(tools) > MAX_TOOLS:
                            break
                        if not (cursor := page.next_cursor):
                            return tools
                raise Unreachable(Code.SERVER_MANY_TOOLS(server=str(self.address), limit=MAX_TOOLS))
        except SessionNotFoundError:
            self.retire()
            return SessionLost(Code.SERVER_FORGOT(server=str(self.address)))
        except Exception as error:
            self._fail(error)
            return Unreachable(self._failure)

    async def _live(self) -> None:
        """The SDK's client must be entered and left by one task."""
        if self.address.url:
            transport = over_http(self.address, self.retire, self._note_status)
        else:
            transport = over_stdio(self.address, self.retire)
        client = Client(
            transport,
            cache=None,
            message_handler=self._hear,
            validate_tool_results=False,  # The call has been made, whatever its result's shape.
        )
        try:
            with self._lifetime:
                async with client:
                    self._client, self._lifetime.deadline = client, math.inf
                    self._is_opened.set()
                    await self._wait_until_unwanted()
                    self._lifetime.deadline = anyio.current_time() + PATIENCE_SECONDS
            if self._client is None:
                self._fail(TimeoutError())
        except Exception as error:
            if self._client is None:  # Else it did open, and the next run may try again.
                self._fail(error)
        finally:
            self._client, self.is_retired = None, True
            self._is_opened.set()

    async def _wait_until_unwanted(self) -> None:
        while True:
            left = 0 if self.is_retired else self.used_at + IDLE_SECONDS - time.monotonic()
            if left <= 0 and not self.users:
                self.is_retired = True
                return
            self._wake.clear()
            await wait_until_set(self._wake, left if left > 0 else IDLE_SECONDS)

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._listing_expires = 0

    def _note_status(self, status: int) -> None:
        self._status = status

    def _fail(self, error: Exception) -> None:
        if self._failed_at is None:
            self._failed_at, self._failure = time.monotonic(), self._describe(error)
        self.retire()

    def _describe(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        server = str(self.address)
        match error:
            case Unreachable():
                return text_of(error)
            case TimeoutError():
                return Code.SERVER_SLOW(server=server, seconds=f"{PATIENCE_SECONDS:g}")
            case OSError():
                return Code.SERVER_NOT_STARTED(server=server, cause=str(error.strerror))
            case ConnectionClosedError() if error.__cause__:
                return Code.SERVER_UNREACHABLE(server=server, cause=type(error.__cause__).__name__)
            case ConnectionClosedError():
                return (Code.SERVER_CLOSED if self.address.url else Code.SERVER_EXITED)(
                    server=server
                )
            case MCPError() if self._status >= 300:
                return Code.SERVER_STATUS(server=server, status=self._status)
            case MCPError():
                return Code.SERVER_ERROR(server=server, code=str(error.code))
        return Code.SERVER_NOT_UNDERSTOOD(server=server, cause=type(error).__name__)


def _was_never_sent(cause: BaseException | None) -> bool:
    """A GET that cannot connect was to resume the stream of a call that the server had begun."""
    is_refused = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
    return is_refused and cast(httpx2.RequestError, cause).request.method == "POST"
