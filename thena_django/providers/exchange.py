"""One request and its response.

It is plain aiohttp. Even untyped, the OpenAI SDK's layers over it took a quarter of a run's CPU.
"""

import asyncio
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import aiohttp

from .answer import AnswerReader
from .connections import get_pool
from .endpoint import Endpoint
from .event_stream import EventStream
from .failures import Failure, http_failure, network_failure

CONNECT_SECONDS = 10
#: A connection is kept only if its response ends, and that comes right after the last event.
LINGER_SECONDS = 0.25
#: Far more than any answer. A server that never ends must not take the worker's memory.
MAX_RESPONSE_MB = 200


async def exchange(endpoint: Endpoint, body: bytes, timeout: float, answer: AnswerReader) -> None:
    """Ask for a chat completion and give what comes back to `answer`, or raise `Failure`."""
    response = await _post(endpoint, "chat/completions", body, timeout)
    try:
        async with response:  # Leaving early, as an abort does, closes the connection.
            # Only the response tells whether the server streams, whatever it was asked.
            if "text/event-stream" in response.headers.get("content-type", "").lower():
                await _read_stream(response, answer)
            else:
                _read_whole(await _receive_all(response), answer)
    except Failure:
        if not answer.is_complete:  # Else only the usage is lost: not worth paying twice for.
            raise


async def fetch(
    endpoint: Endpoint, path: str, body: bytes | aiohttp.FormData, timeout: float
) -> object:
    """The JSON that a post is answered with, all within `timeout`. Raises `Failure`."""
    with _as_failure():
        async with asyncio.timeout(timeout), await _post(endpoint, path, body, timeout) as response:
            return _parse(await _receive_all(response), errors="replace")


async def _post(
    endpoint: Endpoint, path: str, body: bytes | aiohttp.FormData, timeout: float
) -> aiohttp.ClientResponse:
    pool, connect = await get_pool(), min(timeout, CONNECT_SECONDS)
    content_type = {"content-type": "application/json"} if isinstance(body, bytes) else {}
    with _as_failure():
        # None of aiohttp's clocks runs while a server that does not read holds up the request.
        async with asyncio.timeout(connect + timeout):
            response = await pool.session.post(
                f"{endpoint.base_url}/{path}",
                data=body,
                params=endpoint.query,
                headers=content_type | endpoint.headers,
                proxy=pool.proxy_for(endpoint.base_url),
                # A redirect would carry keys in `extra_headers` to another server.
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(connect=connect, sock_read=timeout),
            )
    if response.status >= 300:
        raise await _refusal(response)
    return response


async def _refusal(response: aiohttp.ClientResponse) -> Failure:
    async with response:
        text = (await _receive_all(response)).decode(errors="replace").strip()
    try:
        said = json.loads(text)
    except (ValueError, RecursionError):
        said = text
    return http_failure(response.status, said, response.headers)


async def _receive(response: aiohttp.ClientResponse) -> bytes:
    """What has come since the last call. Nothing means the end."""
    with _as_failure():
        received = await response.content.readany()
    if received and response.content.total_bytes > MAX_RESPONSE_MB * 1_000_000:
        raise Failure(f"sent more than {MAX_RESPONSE_MB} MB")
    return received


async def _receive_all(response: aiohttp.ClientResponse) -> bytes:
    pieces = []
    while received := await _receive(response):
        pieces.append(received)
    return b"".join(pieces)


async def _read_stream(response: aiohttp.ClientResponse, answer: AnswerReader) -> None:
    stream = EventStream()
    while received := await _receive(response):
        if _read_events(stream.feed(received), answer):
            await _linger(response)
            return
    _read_events(stream.finish(), answer)


async def _linger(response: aiohttp.ClientResponse) -> None:
    if not response.content.is_eof():
        with _as_failure():
            # Not `wait_for`, which before Python 3.12 may swallow an abort's cancellation.
            async with asyncio.timeout(LINGER_SECONDS):
                await response.content.wait_eof()


def _read_whole(content: bytes, answer: AnswerReader) -> None:
    if content.lstrip().startswith((b"data:", b"event:", b":")):
        stream = EventStream()
        _read_events([*stream.feed(content), *stream.finish()], answer)
    else:
        answer.read_body(_parse(content, errors="replace"))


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
