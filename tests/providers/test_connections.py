import asyncio
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.model_server import (
    DONE,
    PATIENCE,
    ModelServer,
    Reply,
    chunk,
    happened,
    http_error,
)

from .helpers import KEY, Sink, ask


class SignallingSink(Sink):
    def __init__(self):
        super().__init__()
        self.was_written = asyncio.Event()
        self.was_reset = asyncio.Event()

    def write(self, text):
        super().write(text)
        self.was_written.set()

    def reset(self):
        super().reset()
        self.was_reset.set()


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asyncio.wait_for(task, PATIENCE)


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)


async def test_cancelling_before_any_byte_closes_the_connection(server, stream):
    reply = Reply("Never sent", hold=threading.Event(), hold_after=0)
    server.script(reply)
    task = asyncio.create_task(ask(server, stream=stream))
    assert await happened(reply.arrived)

    await cancel(task)

    assert await happened(reply.client_closed)


async def test_cancelling_mid_stream_closes_the_connection_and_keeps_the_text(server):
    reply, sink = Reply("Good morning", hold=threading.Event()), SignallingSink()
    server.script(reply)
    task = asyncio.create_task(ask(server, sink=sink))
    await asyncio.wait_for(sink.was_written.wait(), PATIENCE)

    await cancel(task)

    assert await happened(reply.client_closed)
    assert sink.text == "Good "


async def test_cancelling_ends_the_wait_for_a_retry(server):
    sink = SignallingSink()
    server.script(http_error(429, headers={"Retry-After": "100"}), "Too late")
    task = asyncio.create_task(ask(server, sink=sink))
    await asyncio.wait_for(sink.was_reset.wait(), PATIENCE)

    await cancel(task)

    assert len(server.requests) == 1


async def test_providers_share_a_connection_but_no_key_and_no_cookie(server):
    # By name, since aiohttp keeps no cookie from an IP address in any case.
    url = server.base_url.replace("127.0.0.1", "localhost")
    server.script(Reply("Hi", headers={"Set-Cookie": "account=first"}), "Hi")

    await ask(server, base_url=url, api_key="first", stream=False)
    await ask(server, base_url=url, api_key="second", stream=False)

    first, second = server.requests
    assert first.client_port == second.client_port
    assert second.headers["Authorization"] == "Bearer second"
    assert "first" not in str(second.headers)


async def test_hundreds_of_calls_are_in_flight_at_once_each_with_its_own_key(server):
    release, keys = threading.Event(), [f"key{number}" for number in range(250)]
    server.respond = lambda request: Reply(request.headers["Authorization"], hold=release)
    answers = asyncio.gather(*(ask(server, api_key=key) for key in keys))

    all_arrived = await asyncio.to_thread(server.wait_for_requests, len(keys))
    release.set()

    assert [answer.text for answer in await answers] == [f"Bearer {key}" for key in keys]
    assert all_arrived


def test_a_loop_that_shuts_down_closes_its_connections(server):
    from thena_django.providers.transport import clients

    async def call_and_get_connector():
        await ask(server)
        return clients._by_loop[asyncio.get_running_loop()].http.session.connector

    server.script("Hi")
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        loop, connector = runner.get_loop(), runner.run(call_and_get_connector())
        assert not connector.closed

    assert connector.closed
    assert loop not in clients._by_loop


def test_one_provider_serves_many_loops_and_leaves_no_warning_however_they_end(server):
    server.respond = lambda request: "Hi"
    result = run_python(
        """
import asyncio, gc, sys
from tests.providers.helpers import HELLO, OpenAIProvider, Sink

provider = OpenAIProvider(model="small", base_url=sys.argv[1])
assert provider.check() == [] and not {"aiohttp", "openai"} & sys.modules.keys(), "Early import."
asyncio.run(provider.chat(HELLO, Sink()))
closed, left_open = asyncio.new_event_loop(), asyncio.new_event_loop()
closed.run_until_complete(provider.chat(HELLO, Sink()))
closed.close()
left_open.run_until_complete(provider.chat(HELLO, Sink()))
gc.collect()
""",
        server.base_url,
    )
    assert (result.stderr, result.returncode, len(server.requests)) == ("", 0, 3)


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy"])
async def test_the_environments_proxy_is_used_with_its_login(server, monkeypatch, variable):
    with ModelServer("By proxy") as proxy:
        address = proxy.base_url.removesuffix("/v1").replace("//", "//user:secret@")
        only_these_proxies(monkeypatch, **{variable: address})
        assert (await ask(server)).text == "By proxy"
    assert proxy.requests[0].headers["Proxy-Authorization"] == "Basic dXNlcjpzZWNyZXQ="
    assert proxy.requests[0].headers["Authorization"] == f"Bearer {KEY}"


async def test_no_proxy_is_obeyed(server, monkeypatch):
    server.script("Direct")
    with ModelServer("By proxy") as proxy:
        only_these_proxies(monkeypatch, http_proxy=proxy.base_url, no_proxy="127.0.0.1")
        assert (await ask(server)).text == "Direct"


def only_these_proxies(monkeypatch, **variables):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


async def test_cancelling_just_as_the_response_ends_is_not_lost(server, monkeypatch):
    reply = Reply(chunks=[chunk(finish_reason="stop"), DONE, b"\n"], hold=threading.Event())
    reply.hold_after = 2
    server.script(reply)

    async def end_and_cancel(*args):
        yield b"data: %b\n\n%b" % (json.dumps(chunk(finish_reason="stop")).encode(), DONE)
        task.cancel()
        await asyncio.sleep(0)

    monkeypatch.setattr("httpx2.Response.aiter_bytes", end_and_cancel)
    await asyncio.wait([task := asyncio.create_task(ask(server))])
    assert task.cancelled()
