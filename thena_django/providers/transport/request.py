"""One request through an SDK's client, and the bytes of its response.

It uses the SDKs' low-level `post`. Their typed calls would refuse or mangle what other vendors'
servers send, and building an object for each piece of a stream is most of their cost.
"""

import asyncio
import json
import sys
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

import aiohttp
import httpx2

from .clients import check_size, get_client
from .endpoint import Endpoint
from .failures import Failure, http_failure, network_failure
from .post import Post

CONNECT_SECONDS = 10
_SDK_HEADERS = ("authorization", "x-stainless-retry-count", "x-stainless-read-timeout")


async def send_request(
    endpoint: Endpoint,
    post: Post,
    site_client: Any = None,
    headers: Mapping[str, str] | None = None,
) -> AsyncGenerator[bytes, None]:
    """Send the request and yield the bytes of its response, or raise `Failure`.

    Closing the generator early, as an abort does, closes the connection.
    """
    sdk, connect = sys.modules[endpoint.sdk], min(post.timeout, CONNECT_SECONDS)
    sent: dict[str, Any]
    if site_client is None:
        client, path = await get_client(endpoint.sdk), endpoint.url_of(post.path)
        sent = dict.fromkeys(_SDK_HEADERS, sdk.omit) | endpoint.headers
    else:
        client, path, sent = site_client, post.path, dict(headers or {})
    body: dict[str, Any]
    if post.file:
        sent["Content-Type"] = "multipart/form-data"
        body = {"body": json.loads(post.body), "files": [("file", post.file)]}
    else:  # Azure's client finds the deployment by the model in the body, so it must read it.
        body = {"body": json.loads(post.body)} if site_client else {"content": post.body}
    options = {
        "headers": sent,
        "timeout": httpx2.Timeout(post.timeout, connect=connect, pool=connect),
        "max_retries": 0,
        # A redirect would carry keys in `extra_headers` to another server.
        "follow_redirects": False,
    }
    try:
        # None of aiohttp's clocks runs while a server that does not read holds up the request.
        async with asyncio.timeout(connect + post.timeout):
            response = await client.post(
                path, **body, options=options, cast_to=httpx2.Response, stream=True
            )
        received = 0
        async with aclosing(response), aclosing(response.aiter_bytes()) as pieces:
            async for piece in pieces:
                check_size(received := received + len(piece))
                yield piece
    except sdk.APIStatusError as error:
        raise _refusal(error.response) from None
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, aiohttp.InvalidURL):
        raise Failure("has an address that is not valid. Check base_url") from None
    except aiohttp.ClientResponseError as error:  # Its text quotes the address, a proxy's too.
        cause = "could not be reached, or does not speak HTTP"
        raise Failure(cause, error.message, transient=True) from None
    except (
        sdk.APIConnectionError,
        httpx2.HTTPError,
        aiohttp.ClientError,
        aiohttp.http.HttpProcessingError,
        OSError,
    ) as error:
        raise network_failure(error) from None


def _refusal(response: httpx2.Response) -> Failure:
    text = response.content.decode(errors="replace").strip()
    try:
        said = json.loads(text)
    except (ValueError, RecursionError):
        said = text
    failure = http_failure(response.status_code, said, response.headers)
    # A site's client may have fetched a token for this one request.
    sent = response.request.headers
    keys = {name: sent[name] for name in ("authorization", "api-key", "x-api-key") if name in sent}
    failure.detail = Endpoint(str(response.request.url), None, keys).redact(failure.detail)
    return failure
