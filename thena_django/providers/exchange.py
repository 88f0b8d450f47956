"""One request and its response, through the SDK."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp
import httpx2
import openai

from .answer import AnswerReader
from .connections import client_for
from .endpoint import Endpoint
from .failures import Failure, http_failure, network_failure, reported_failure

CONNECT_SECONDS = 10
_END = object()
# The SDK wraps only some of what its transport raises.
_NETWORK_ERRORS = (
    openai.APIConnectionError,
    httpx2.HTTPError,
    aiohttp.ClientError,
    aiohttp.http.HttpProcessingError,
    OSError,
)


async def exchange(endpoint: Endpoint, body: bytes, timeout: float, answer: AnswerReader) -> None:
    """Send `body` and give what comes back to `answer`, or raise `Failure`."""
    connect = min(timeout, CONNECT_SECONDS)
    with as_failure():
        client = await client_for(endpoint.base_url)
        # `chat.completions.create` would spend most of a call's CPU on checking types. Always
        # `stream`, since only the response tells whether the server did as it was asked.
        stream = await client.post(
            f"{endpoint.base_url}/chat/completions",  # Joining it costs the SDK two more parses.
            cast_to=object,
            content=body,
            options={
                "headers": {"authorization": openai.Omit(), **endpoint.headers},
                "params": endpoint.query,
                "timeout": httpx2.Timeout(timeout, connect=connect, pool=connect),
            },
            stream=True,
            stream_cls=openai.AsyncStream[object],
        )
    async with stream:  # Leaving early, as an abort does, closes the connection.
        if "text/event-stream" not in stream.response.headers.get("content-type", "").lower():
            with as_failure():
                content = await stream.response.aread()
                is_stream = content.lstrip().startswith((b"data:", b"event:", b":"))
                whole = None if is_stream else json.loads(content.decode("utf-8-sig", "replace"))
            if not is_stream:
                answer.read_body(whole)
                return
        while (chunk := await _next_chunk(stream, answer)) is not _END:
            answer.read_chunk(chunk)


async def _next_chunk(stream: openai.AsyncStream[object], answer: AnswerReader) -> object:
    try:
        with as_failure():
            return await anext(stream, _END)
    except Failure:
        if answer.is_complete:  # Only the usage is lost, which is not worth paying twice for.
            return _END
        raise


@contextmanager
def as_failure() -> Iterator[None]:
    try:
        yield
    except openai.APIStatusError as error:
        raise http_failure(error.status_code, error.body, error.response.headers) from None
    except _NETWORK_ERRORS as error:
        raise network_failure(error) from None
    except openai.APIError as error:
        raise reported_failure(error.body) from None
    except httpx2.InvalidURL:
        raise Failure("has an address that is not valid. Check base_url") from None
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        detail = getattr(error, "doc", "")
        raise Failure("sent something that is not JSON", detail, transient=True) from None
