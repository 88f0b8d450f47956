"""How a provider reaches its server: by an address and a key, or through the site's own client."""

import asyncio
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ...conf import load
from ...engine.ambient import current_tenant
from ...engine.errors import ProviderError
from ...runtime.loop import background_loop
from .. import prices
from .body import BodyReader
from .endpoint import Endpoint, Sdk
from .failures import Failure
from .post import Post

#: A connection is kept only if its response ends, and that comes right after the last event.
LINGER_SECONDS = 0.25
_CLIENT_CLASSES = {"openai": "AsyncOpenAI", "anthropic": "AsyncAnthropic"}
_loaded: dict[Sdk, Callable[..., AsyncGenerator[bytes, None]]] = {}


def load_sdk(sdk: Sdk) -> None:
    """Import what a request needs, which takes too long for every `manage.py` or a running loop."""
    from .request import send_request

    import_module(sdk)
    prices.load()
    _loaded[sdk] = send_request


@dataclass(frozen=True)
class Server:
    """A server that can be posted to."""

    endpoint: Endpoint
    site_client: Any = None
    #: To add to those of the site's client.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    async def send(self, post: Post, reader: BodyReader) -> None:
        """Give the response to `reader` as it comes, or raise `Failure`."""
        send_request = _loaded[self.endpoint.sdk]
        if self.site_client is None:
            pieces = send_request(self.endpoint, post)
        else:  # A client's connections belong to one loop, and runs are on many.
            pieces = send_request(self.endpoint, post, self.site_client, self.headers)
            pieces = background_loop().relay(pieces)
        async with aclosing(pieces):
            async for piece in pieces:
                if reader.feed(piece):
                    await _linger(pieces)
                    return
        reader.finish()

    async def fetch(self, post: Post) -> object:
        """The JSON that `post` is answered with, all within its timeout."""
        try:
            async with asyncio.timeout(post.timeout):
                await self.send(post, reader := BodyReader())
        except TimeoutError:
            raise Failure("timed out", transient=True) from None
        return reader.document


async def _linger(pieces: AsyncGenerator[bytes, None]) -> None:
    with suppress(Failure, TimeoutError):
        # Not `wait_for`, which before Python 3.12 may swallow an abort's cancellation.
        async with asyncio.timeout(LINGER_SECONDS):
            async for _ in pieces:
                pass


class Connection:
    """The options that say where a provider's requests go. Building one opens nothing."""

    def __init__(
        self,
        sdk: Sdk,
        base_url: str | None,
        api_key: str | None,
        extra_headers: Mapping[str, str] | None,
        client: Any,
    ) -> None:
        self._sdk = sdk
        self._client = load(client, "The option 'client'")
        self._has_address = bool(base_url or api_key)
        self._headers = dict(extra_headers or {})
        self._own = Server(Endpoint(base_url, api_key, self._headers, sdk))
        self._by_tenant: dict[str | None, Server] = {}

    @property
    def base_url(self) -> str:
        """The server's address. It is empty while unknown, as before a factory is called."""
        if self._client is None:
            return self._own.endpoint.base_url
        if server := self._by_tenant.get(current_tenant()):
            return server.endpoint.base_url
        return str(getattr(self._client, "base_url", ""))

    def key_for(self, model: str) -> str:
        """Name the server, the account and the model, which share their limits and outages."""
        if self._client is None:
            return f"{self._own.endpoint.base_url} {self._own.endpoint.headers} {model}"
        if callable(self._client):
            return f"{getattr(self._client, '__qualname__', '')} {current_tenant()} {model}"
        return f"{self.base_url} {getattr(self._client, 'api_key', '')} {model}"

    def problems(self) -> list[str]:
        sdk = self._sdk
        if sdk not in _loaded and find_spec(sdk) is None:
            return [f"The package {sdk!r} is missing. Install 'thena-django[{sdk}]'."]
        if self._client is None:
            return self._own.endpoint.problems()
        if self._has_address:
            return ["client has an address and a key of its own. Leave out base_url and api_key."]
        return [] if callable(self._client) else self._problems_of(self._client)

    async def open(self) -> Server:
        if self._sdk not in _loaded:
            await asyncio.to_thread(load_sdk, self._sdk)
        if self._client is None:
            return self._own
        # A factory may choose a key by the tenant, which must then serve no other.
        tenant = current_tenant()
        if tenant not in self._by_tenant:
            client = self._client() if callable(self._client) else self._client
            client = await client if inspect.isawaitable(client) else client
            if problems := self._problems_of(client):
                raise ProviderError(f"The factory gave a wrong client. {problems[0]}")
            server = Server(self._endpoint_of(client), client, self._headers)
            self._by_tenant.setdefault(tenant, server)
        return self._by_tenant[tenant]

    def _problems_of(self, client: object) -> list[str]:
        name = _CLIENT_CLASSES[self._sdk]
        # Whoever has built a client has imported its SDK.
        if isinstance(client, getattr(sys.modules.get(self._sdk), name, ())):
            return []
        return [f"client must be an {name} or a factory of one, not {type(client).__name__}."]

    def _endpoint_of(self, client: Any) -> Endpoint:
        """Describe a site's client, for messages and prices: its address, and secrets to hide."""
        secrets = {
            name: value
            for name, value in client.default_headers.items()
            if isinstance(value, str) and any(w in name.lower() for w in ("key", "auth", "token"))
        }
        return Endpoint(str(client.base_url), client.api_key, secrets | self._headers, self._sdk)
