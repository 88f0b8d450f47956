"""One request and its response.

It is plain aiohttp. Even untyped, the OpenAI SDK's layers over it took a third of a run's CPU.
"""

import asyncio
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import aiohttp

from .answer import AnswerReader
from .connections import get_pool
from .endpoint import Endpoint
from .event_stream import EventStream
from .failures import Failure, http_failure, network_failure

CONNECT_SECONDS = 10
#: A connection is kept only if its response ends, and that comes right after the last event.
LINGER_SECONDS = 0.25


async def exchange(endpoint: Endpoint, body: bytes, timeout: float, answer: AnswerReader) -> None:
    """Ask for a chat completion and give what comes back to `answer`, or raise `Failure`."""
    response = await _post(endpoint, "chat/completions", body, timeout)
    async with response:  # Leaving early, as an abort does, closes the connection.
        # Only the response tells whether the server streams, whatever it was asked.
        if "text/event-stream" in response.headers.get("content-type", "").lower():
            await _read_stream(response, answer)
            return
        with _as_failure():
            content = await response.read()
    if content.lstrip().startswith((b"data:", b"event:", b":")):
        stream = EventStream()
        _read_events([*stream.feed(content), *stream.finish()], answer)
    else:
        answer.read_body(_parse(content, errors="replace"))


async def fetch(
    endpoint: Endpoint, path: str, body: bytes | aiohttp.FormData, timeout: float
) -> object:
    """The JSON that a post is answered with, all within `timeout`. Raises `Failure`."""
    with _as_failure():
        async with asyncio.timeout(timeout), await _post(endpoint, path, body, timeout) as response:
            return _parse(await response.read(), errors="replace")


async def _post(
    endpoint: Endpoint, path: str, body: bytes | aiohttp.FormData, timeout: float
) -> aiohttp.ClientResponse:
    pool = await get_pool()
    content_type = {"content-type": "application/json"} if isinstance(body, bytes) else {}
    with _as_failure():
        response = await pool.session.post(
            f"{endpoint.base_url}/{path}",
            data=body,
            params=endpoint.query,
            headers=content_type | endpoint.headers,
            proxy=pool.proxy_for(endpoint.base_url),
            # A redirect would carry keys in `extra_headers` to another server.
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(connect=min(timeout, CONNECT_SECONDS), sock_read=timeout),
        )
        if response.status < 300:
            return response
        async with response:
            said: object = (text := (await response.read()).decode(errors="replace").strip())
    with suppress(ValueError, RecursionError):
        said = json.loads(text)
    raise http_failure(response.status, said, response.headers)


async def _read_stream(response: aiohttp.ClientResponse, answer: AnswerReader) -> None:
    stream = EventStream()
    try:
        while True:
            with _as_failure():
                received = await response.content.readany()
            is_done = _read_events(stream.feed(received) if received else stream.finish(), answer)
            if is_done or not received:
                break
        if not response.content.is_eof():
            with _as_failure():
                await asyncio.wait_for(response.content.wait_eof(), LINGER_SECONDS)
    except Failure:
        if not answer.is_complete:  # Else only the usage is lost: not worth paying twice for.
            raise


def _read_events(events: Iterable[bytes], answer: AnswerReader) -> bool:
    """True means that the server has said that it is done."""
    for data in events:
        if data.startswith(b"[DONE]"):
            return True
        answer.read_chunk(_parse(data, errors="strict"))
    return False


def _parse(content: bytes, errors: str) -> object:
    try:
        return json.loads(content.decode(errors=errors).removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        detail = getattr(error, "doc", "")
        raise Failure("sent something that is not JSON", detail, transient=True) from None


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except aiohttp.InvalidURL:
        raise Failure("has an address that is not valid. Check base_url") from None
    except aiohttp.ClientResponseError as error:  # Its text quotes the address, a proxy's too.
        raise Failure(
            "could not be reached, or does not speak HTTP", error.message, transient=True
        ) from None
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        raise network_failure(error) from None
