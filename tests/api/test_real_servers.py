"""What only a real server can show: streaming, and what an open request holds."""

import asyncio
import threading
from functools import partial

import aiohttp
import pytest
from django.conf import settings
from django.db import connection

from tests.support.model_server import Reply, happened
from tests.support.needs import need_postgresql
from tests.support.processes import Child, daphne, free_port, is_listening
from tests.support.waiting import eventually
from thena_django import RunHandle
from thena_django.models import Run
from thena_django.runtime.bridge import database_call

from .helpers import HELLO, ROOT, parse_events, session_cookie

pytestmark = pytest.mark.django_db(transaction=True)

OPEN_REQUESTS = 12
#: The threads that all of a process's followers share, each of which may have a connection.
SHARED_CONNECTIONS = 4


@pytest.fixture
def cookie(ana):
    return session_cookie(ana.user)


@pytest.fixture
def site(model_server):
    providers = {"default": model_server.provider_settings()}
    with daphne("tests.api.server:application", THENA={"PROVIDERS": providers}) as server:
        yield server
        assert "Traceback" not in server.output


async def next_block(response):
    return (await asyncio.wait_for(response.content.readuntil(b"\n\n"), 30)).decode()


async def next_event(response, type):
    while True:
        for event in parse_events(await next_block(response)):
            if event["type"] == type:
                return event


async def next_frame(socket, type):
    while (frame := await socket.receive_json(timeout=30))["type"] != type:
        pass
    return frame


async def test_daphne_streams_one_run_to_a_socket_and_to_sse(site, model_server, cookie):
    model_server.script(reply := Reply(["Good ", "morning"], hold=threading.Event()))
    async with (
        aiohttp.ClientSession(site.url + ROOT, headers=cookie) as http,
        http.ws_connect("chat", origin=site.url) as socket,
    ):
        await socket.send_json({"type": "start", **HELLO})
        run_id = (await next_frame(socket, "run"))["run"]["id"]
        assert (await next_frame(socket, "text.delta"))["text"] == "Good "
        async with http.get(f"runs/{run_id}/events") as stream:
            delta = await next_event(stream, "text.delta")
            assert (delta["text"], await next_block(stream)) == ("Good ", ": keep-alive\n\n")

        async with http.get(
            f"runs/{run_id}/events", headers={"Last-Event-ID": delta["id"]}
        ) as rest:
            await socket.send_json({"type": "abort", "run_id": run_id})
            told = parse_events(await rest.text())
        assert [(event["type"], event["status"]) for event in told] == [("run.finished", "aborted")]
        assert await happened(reply.client_closed)
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            await http.ws_connect("chat", origin="https://elsewhere.example")


def connections_of_the_server():
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT count(*) FROM pg_stat_activity "
            "WHERE datname = current_database() AND application_name = 'server'"
        )
        return cursor.fetchone()[0]


@pytest.fixture(params=["asgi", "wsgi"])
def idle_site(request):
    """A server with no worker, so that runs stay queued."""
    need_postgresql()
    port = free_port()
    command = {
        "asgi": ["daphne", "-b", "127.0.0.1", "-p", str(port), "tests.api.server:application"],
        "wsgi": ["tests.api.server", str(port)],
    }
    with Child(
        *command[request.param],
        env={"PGAPPNAME": "server"},
        THENA={"EMBEDDED_WORKER": False},
        MIDDLEWARE=["tests.api.middleware.sync_only", *settings.MIDDLEWARE],
    ) as server:
        server.wait_until(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}{ROOT}"


async def test_open_streams_and_waits_hold_no_connection(idle_site, ana, cookie):
    async with aiohttp.ClientSession(idle_site) as http:
        post = partial(http.post, "runs?wait=100", json=HELLO, headers=ana.headers)
        waits = [asyncio.ensure_future(post()) for _ in range(OPEN_REQUESTS)]
        await database_call(eventually, lambda: Run.objects.count() == OPEN_REQUESTS)
        runs = await database_call(list, Run.objects.values_list("pk", flat=True))
        streams = [await http.get(f"runs/{pk}/events", headers=cookie) for pk in runs]
        for stream in streams:
            assert await next_block(stream) == ": keep-alive\n\n"

        await database_call(eventually, lambda: connections_of_the_server() <= SHARED_CONNECTIONS)
        assert not any(wait.done() for wait in waits)

        for pk in runs:
            await RunHandle(pk).aabort()
        for wait, stream in zip(waits, streams, strict=True):
            assert ((await wait).status, (await (await wait).json())["status"]) == (200, "aborted")
            assert parse_events(await stream.text())[-1]["status"] == "aborted"
