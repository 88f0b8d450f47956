"""Servers that stall, never end, or spoil the end of an answer."""

import asyncio
import gzip
import json
import socket
import socketserver
import threading
import time
from contextlib import suppress

import pytest

from tests.support.model_server import PATIENCE, Reply, chunk
from thena_django import ChatMessage, ChatRequest, ProviderError
from thena_django.providers import AnthropicProvider, OpenAIProvider
from thena_django.providers.guard import real_models

from .helpers import HELLO, ask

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


@pytest.fixture
def chatterer(monkeypatch):
    """Serves a stream of nothing but comments. It yields its address and its connections."""
    monkeypatch.setattr(real_models, "is_forbidden", False)
    connections = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            connections.append(self.request)
            with suppress(OSError):
                self.request.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
                while True:
                    self.request.sendall(b": still here\n\n")
                    time.sleep(0.02)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_address[1]}/v1", connections
        listener.shutdown()


@pytest.mark.parametrize("kind", [OpenAIProvider, AnthropicProvider])
async def test_a_stream_of_comments_ends_at_the_total_timeout(chatterer, sink, kind):
    url, connections = chatterer
    provider = kind(model="m", base_url=url, api_key="k", total_timeout=0.5, retry_delay=0)
    with pytest.raises(ProviderError, match=r"in 0.5 seconds \(total_timeout\)") as caught:
        await asyncio.wait_for(provider.chat(HELLO, sink), PATIENCE)
    assert caught.value.transient and len(connections) <= 1


async def test_the_total_timeout_covers_all_of_a_calls_attempts(server):
    server.respond = lambda request: Reply(status=503, body={}, delay=0.2)
    with pytest.raises(ProviderError, match="total_timeout"):
        await ask(server, total_timeout=0.5, max_retries=20)
    with pytest.raises(ProviderError, match="total_timeout must be a number of seconds above 0"):
        await ask(server, total_timeout=0)
