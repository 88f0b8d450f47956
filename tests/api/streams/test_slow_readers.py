"""Under Daphne itself: what open requests hold, and what becomes of readers who do not read."""

import asyncio
import socket
from contextlib import suppress
from pathlib import Path

import aiohttp
import pytest

from tests.api.helpers import ROOT, parse_events
from tests.support.processes import daphne
from tests.support.waiting import eventually
from thena_django.models import Run, Step
from thena_django.runtime.bridge import database_call

pytestmark = pytest.mark.django_db(transaction=True)

#: Together far more than the kernel's buffers take.
STEPS, STEP_BYTES = 160, 100_000
OPEN_REQUESTS = 16


@pytest.fixture
def site():
    thena = {"EMBEDDED_WORKER": False, "MAX_WATCHERS_PER_BACKEND": 1, "MAX_WATCHERS_PER_USER": 1}
    with daphne("tests.api.server:application", THENA=thena) as server:
        yield server
        assert "Traceback" not in server.output and "Producer" not in server.output


@pytest.fixture
def long_run(backend):
    run = Run.objects.get(pk=backend.start()["id"])
    shared = {"run": run, "kind": "tool", "status": "running", "started_at": run.created_at}
    steps = (Step(number=n + 1, input="x" * STEP_BYTES, **shared) for n in range(STEPS))
    Step.objects.bulk_create(steps)
    return str(run.pk)


def bytes_until_closed(connection):
    received = 0
    connection.settimeout(20)
    with suppress(ConnectionResetError):
        while piece := connection.recv(1 << 20):
            received += len(piece)
    return received


async def until_there_is_room(http, run_id):
    async with asyncio.timeout(30):
        while (await http.get(f"runs/{run_id}?wait=0.01")).status == 429:
            await asyncio.sleep(0.05)


async def test_a_reader_sets_the_pace_and_one_who_stalls_is_dropped(site, backend, long_run):
    events = f"runs/{long_run}/events"
    async with aiohttp.ClientSession(site.url + ROOT, headers=backend.headers) as http:
        async with http.get(events) as stream:
            text = bytearray()
            while len(text) < STEPS * STEP_BYTES or not text.endswith(b"alive\n\n"):
                text += await stream.content.readany()
            assert [each["step"] for each in parse_events(text.decode())] == [*range(1, STEPS + 1)]
        await until_there_is_room(http, long_run)

        async with http.ws_connect("chat") as chat:
            await chat.send_json({"type": "follow", "run_id": long_run})
            frames = [await chat.receive_json(timeout=20) for _ in range(STEPS + 1)]
            assert [frame["step"] for frame in frames[1:]] == [*range(1, STEPS + 1)]
            await chat.send_json({"type": "ping"})
            assert (await chat.receive_json(timeout=20))["type"] == "pong"
        await until_there_is_room(http, long_run)

        follow = f'{{"type": "follow", "run_id": "{long_run}"}}'.encode()
        upgrade = (
            "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
        )
        masked_frame = bytes([0x81, 0x80 | len(follow), 0, 0, 0, 0]) + follow
        for route, headers, frame in ((events, "", b""), ("chat", upgrade, masked_frame)):
            with socket.create_connection(("127.0.0.1", site.port), 20) as deaf:
                deaf.sendall(
                    f"GET {ROOT}{route} HTTP/1.1\r\nHost: 127.0.0.1:{site.port}\r\n{headers}"
                    f"Authorization: {backend.headers['Authorization']}\r\n\r\n".encode()
                )
                received = deaf.recv(1000)
                deaf.sendall(frame)
                while b"step.started" not in received:
                    received += deaf.recv(1000)
                await until_there_is_room(http, long_run)
                assert bytes_until_closed(deaf) < STEPS * STEP_BYTES / 2


async def test_open_streams_and_waits_hold_no_thread(ana):
    run_id = (await database_call(ana.start))["id"]
    with daphne("tests.api.server:application", THENA={"EMBEDDED_WORKER": False}) as site:
        async with aiohttp.ClientSession(site.url + ROOT, headers=ana.headers) as http:
            waits, streams = [], []
            for _ in range(OPEN_REQUESTS):
                waits.append(asyncio.ensure_future(http.get(f"runs/{run_id}?wait=100")))
                streams.append(await http.get(f"runs/{run_id}/events"))
                await streams[-1].content.readany()
            threads = Path(f"/proc/{site.process.pid}/task")
            await database_call(eventually, lambda: len([*threads.iterdir()]) < OPEN_REQUESTS)

            await http.post(f"runs/{run_id}/abort")
            for wait, stream in zip(waits, streams, strict=True):
                assert (await (await wait).json())["status"] == "aborted"
                assert parse_events(await stream.text())[-1]["status"] == "aborted"
