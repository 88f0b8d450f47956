"""Clients that outlive providers: one for each event loop and base URL, whatever the key."""

import asyncio
import atexit
from collections.abc import AsyncGenerator
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import aiohttp
import httpx2
from openai import AsyncOpenAI, DefaultAioHttpClient, Omit

# Loading the certificates is most of the cost of a client.
_SSL_CONTEXT = httpx2.create_ssl_context()


class _Client(AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, str | Omit]:
        # The SDK would add headers from OPENAI_* variables, which are not for every server.
        return {
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": self.user_agent,
        }


class _Connector(aiohttp.TCPConnector):
    def __del__(self, _warnings: Any = None) -> None:
        """Stay silent: idle sockets on a loop that never shut down are no leak of the caller's."""


class _Pool:
    """The clients of one event loop."""

    def __init__(self) -> None:
        # No limit: the number of runs is the limit, and a call that queued here would time out.
        connector = _Connector(limit=0, ssl=_SSL_CONTEXT)
        # No cookies: they would pass from one key's calls to another's.
        self.session = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar()
        )
        self.clients: dict[str, AsyncOpenAI] = {}
        self.lifetime = self._close_with_loop()

    async def _close_with_loop(self) -> AsyncGenerator[None, None]:
        # A loop has no shutdown hook, but it does close the generators that are still open.
        loop = asyncio.get_running_loop()
        try:
            yield
        finally:
            _pools.pop(loop, None)
            await self.session.close()

    def build_client(self, base_url: str) -> AsyncOpenAI:
        http: Any = DefaultAioHttpClient(
            verify=_SSL_CONTEXT,
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            # A redirect would carry keys in `extra_headers` to another server.
            follow_redirects=False,
        )
        # The SDK has no parameter for the session. The mounts are the environment's proxies.
        for transport in filter(None, [http._transport, *http._mounts.values()]):
            transport.client = self.session
        # Each request brings its own key; these only keep the SDK from reading the environment.
        return _Client(
            base_url=base_url, api_key="unused", admin_api_key="", max_retries=0, http_client=http
        )


_pools: dict[asyncio.AbstractEventLoop, _Pool] = {}


async def client_for(base_url: str) -> AsyncOpenAI:
    loop = asyncio.get_running_loop()
    if (pool := _pools.get(loop)) is None:
        _abandon([other for other in list(_pools) if other.is_closed()])
        pool = _pools[loop] = _Pool()
        await anext(pool.lifetime)
    if base_url not in pool.clients:
        pool.clients[base_url] = pool.build_client(base_url)
    return pool.clients[base_url]


def _abandon(loops: list[asyncio.AbstractEventLoop]) -> None:
    """Let go of the pools of loops that ended without closing their generators."""
    for loop in loops:
        if pool := _pools.pop(loop, None):
            pool.session.detach()


atexit.register(lambda: _abandon(list(_pools)))
