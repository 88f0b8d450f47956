"""Connections that outlive providers: one pool for each event loop, whatever the key."""

import asyncio
import atexit
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp


class _Connector(aiohttp.TCPConnector):
    def __del__(self, _warnings: Any = None) -> None:
        """Stay silent: idle sockets on a loop that never shut down are no leak of the caller's."""


class Pool:
    def __init__(self) -> None:
        self.session = aiohttp.ClientSession(
            # No limit: the number of runs is the limit, and a call that queued here would time out.
            connector=_Connector(limit=0),
            # No cookies: they would pass from one key's calls to another's.
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"Accept": "application/json", "User-Agent": "thena-django"},
        )
        self.lifetime = self._close_with_loop()
        self._proxies: dict[str, str | None] = {}

    def proxy_for(self, url: str) -> str | None:
        """aiohttp's `trust_env` would ask a thread at every call, and send logins from .netrc."""
        if url not in self._proxies:
            parts, proxies = urlsplit(url), getproxies()
            proxy = proxies.get(parts.scheme) or proxies.get("all")
            if proxy and "://" not in proxy:
                proxy = f"http://{proxy}"
            self._proxies[url] = None if proxy_bypass(parts.netloc) else proxy
        return self._proxies[url]

    async def _close_with_loop(self) -> AsyncGenerator[None, None]:
        # A loop has no shutdown hook, but it does close the generators that are still open.
        loop = asyncio.get_running_loop()
        try:
            yield
        finally:
            _pools.pop(loop, None)
            await self.session.close()


_pools: dict[asyncio.AbstractEventLoop, Pool] = {}


async def get_pool() -> Pool:
    loop = asyncio.get_running_loop()
    if (pool := _pools.get(loop)) is None:
        _abandon([other for other in list(_pools) if other.is_closed()])
        pool = _pools[loop] = Pool()
        await anext(pool.lifetime)
    return pool


def _abandon(loops: list[asyncio.AbstractEventLoop]) -> None:
    """Let go of the pools of loops that ended without closing their generators."""
    for loop in loops:
        if pool := _pools.pop(loop, None):
            pool.session.detach()
            # With no session to close, it ends at once. Otherwise it would be left to its loop.
            with suppress(StopIteration):
                pool.lifetime.aclose().send(None)


atexit.register(lambda: _abandon(list(_pools)))
