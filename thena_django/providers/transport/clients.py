"""The SDKs' clients: one for each event loop, whatever the server and the key.

Each request brings its own address and credentials, and the SDKs' defaults that would harm are
undone here. Importing this takes a second, so only `connection` does, on a thread.
"""

import asyncio
import atexit
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import cache
from typing import Any

import aiohttp
import httpx2
import openai

from .endpoint import Sdk
from .failures import Failure

#: Far more than any answer. A server that never ends must not take the worker's memory.
MAX_RESPONSE_MB = 200
#: In place of the SDKs' own, which take in OPENAI_ORG_ID, OPENAI_PROJECT_ID and *_CUSTOM_HEADERS.
_HEADERS = {
    "Accept": "application/json",
    "Content-Type": "application/json",
    "User-Agent": "thena-django",
}
#: The SDKs demand both, and would otherwise read them from the environment. Neither is used.
_PLACEHOLDERS: dict[str, Any] = {"api_key": "unused", "base_url": "http://unused.invalid"}


def check_size(received: int) -> None:
    if received > MAX_RESPONSE_MB * 1_000_000:
        raise Failure(f"sent more than {MAX_RESPONSE_MB} MB")


class _Connector(aiohttp.TCPConnector):
    def __del__(self, _warnings: Any = None) -> None:
        """Stay silent: idle sockets on a loop that never shut down are no leak of the caller's."""


class _NoCookies(httpx2.Cookies):
    def extract_cookies(self, response: httpx2.Response) -> None:
        """Keep none: they would pass from one key's calls to another's."""


class _HttpClient(openai.DefaultAioHttpClient):
    """The SDK's aiohttp transport, with the environment's proxies, on a session of ours."""

    def __init__(self) -> None:
        # The transport's own session has a jar as well, and no argument turns that off.
        self.session = aiohttp.ClientSession(
            # No limit: the number of runs is the limit, and a call that queued here would time out.
            connector=_Connector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        super().__init__()
        self._cookies = _NoCookies()
        transports: list[Any] = [self._transport, *self._mounts.values()]
        for transport in filter(None, transports):
            transport.client = self.session

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Read an error's body here, as the SDKs would read it whatever its size."""
        response = await super().send(request, **options)
        if response.is_success:
            return response
        body = bytearray()
        try:
            async for piece in response.aiter_bytes():
                body += piece
                check_size(len(body))
        finally:
            await response.aclose()
        response.headers.pop("content-encoding", None)
        return httpx2.Response(
            response.status_code, headers=response.headers, content=bytes(body), request=request
        )


class _OpenAI(openai.AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, Any]:
        return _HEADERS


@cache
def _anthropic_class() -> Any:
    import anthropic

    class _Anthropic(anthropic.AsyncAnthropic):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            self._custom_headers = {}

        @property
        def default_headers(self) -> dict[str, Any]:
            return _HEADERS | {"anthropic-version": super().default_headers["anthropic-version"]}

    return _Anthropic


class _Clients:
    """One loop's clients, which share their connections."""

    def __init__(self) -> None:
        self.http = _HttpClient()
        self.by_sdk: dict[Sdk, Any] = {}
        self.lifetime = self._close_with_loop()

    async def _close_with_loop(self) -> AsyncGenerator[None, None]:
        # A loop has no shutdown hook, but it does close the generators that are still open.
        loop = asyncio.get_running_loop()
        try:
            yield
        finally:
            _by_loop.pop(loop, None)
            await self.http.session.close()


_by_loop: dict[asyncio.AbstractEventLoop, _Clients] = {}


async def get_client(sdk: Sdk) -> Any:
    loop = asyncio.get_running_loop()
    if (clients := _by_loop.get(loop)) is None:
        _abandon([other for other in list(_by_loop) if other.is_closed()])
        clients = _by_loop[loop] = _Clients()
        await anext(clients.lifetime)
    if sdk not in clients.by_sdk:
        build = _OpenAI if sdk == "openai" else _anthropic_class()
        clients.by_sdk[sdk] = build(**_PLACEHOLDERS, http_client=clients.http)
    return clients.by_sdk[sdk]


def _abandon(loops: list[asyncio.AbstractEventLoop]) -> None:
    """Let go of the clients of loops that ended without closing their generators."""
    for loop in loops:
        if clients := _by_loop.pop(loop, None):
            clients.http.session.detach()
            # With no session to close, it ends at once. Otherwise it would be left to its loop.
            with suppress(StopIteration):
                clients.lifetime.aclose().send(None)


atexit.register(lambda: _abandon(list(_by_loop)))
