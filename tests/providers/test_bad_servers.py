"""Servers that stall, never end, or spoil the end of an answer."""

import asyncio
import gzip
import json
import socket

import pytest

from tests.support.model_server import PATIENCE, Reply, chunk
from thena_django import ChatMessage, ChatRequest, ProviderError

from .helpers import ask

ANSWER = b"data: %b\n\n" % json.dumps(chunk(content="Hi", finish_reason="stop")).encode()


@pytest.fixture
def deaf_address():
    """Takes connections and reads nothing."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


async def test_a_server_that_never_reads_a_large_request_times_out(server, deaf_address):
    request = ChatRequest((ChatMessage("user", "x" * 20_000_000),))
    call = ask(server, request, base_url=f"http://{deaf_address}", timeout=0.2, max_retries=0)
    with pytest.raises(ProviderError, match="timed out"):
        await asyncio.wait_for(call, PATIENCE / 4)


async def test_a_connection_that_times_out_quotes_no_part_of_the_address(server, deaf_address):
    url = f"https://{deaf_address}/hidden-path/v1?code=hidden%2Bquery%3D"
    with pytest.raises(ProviderError, match="timed out") as caught:
        await ask(server, base_url=url, timeout=0.2, max_retries=0)
    assert "hidden" not in str(caught.value)


@pytest.mark.parametrize("content_type", ["text/event-stream", "text/plain"])
@pytest.mark.parametrize("tail", [b'data: {"error": "No usage"}\n\n', b'data: {"usa'])
async def test_a_fault_after_the_finish_reason_costs_no_second_call(server, content_type, tail):
    server.script(Reply(body=ANSWER + tail, headers={"Content-Type": content_type}))
    assert (await ask(server, max_retries=0)).text == "Hi"


@pytest.mark.parametrize("content_type", ["text/event-stream", "application/json"])
async def test_a_compressed_answer_is_read(server, content_type):
    headers = {"Content-Type": content_type, "Content-Encoding": "gzip"}
    server.script(Reply(body=gzip.compress(ANSWER), headers=headers))
    assert (await ask(server)).text == "Hi"


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize("content_type", ["text/event-stream", "application/json"])
async def test_a_response_cannot_fill_the_memory(server, monkeypatch, status, content_type):
    monkeypatch.setattr("thena_django.providers.transport.clients.MAX_RESPONSE_MB", 1)
    headers = {"Content-Type": content_type, "Content-Encoding": "gzip"}
    server.script(Reply(body=gzip.compress(b"x" * 3_000_000), headers=headers, status=status))
    with pytest.raises(ProviderError, match="sent more than 1 MB"):
        await ask(server, max_retries=0)


@pytest.mark.parametrize(
    "reply",
    [
        Reply(body={"choices": [{"finish_reason": "stop"}]}),
        Reply(chunks=[ANSWER, chunk(finish_reason="error")]),
    ],
)
async def test_a_finish_reason_does_not_excuse_a_missing_or_withdrawn_answer(server, reply):
    server.script(reply)
    with pytest.raises(ProviderError, match=r"no answer in it|gave up"):
        await ask(server, max_retries=0)
