"""What oversized input, long streams and crowds of watchers cost.

    DATABASE_URL=postgres://... python -m benchmarks.bounds [bodies calls wal watchers]

`wal` needs a PostgreSQL server that nothing else writes to. The model is in the process, except
for `calls`, where it is a loopback server. WhatsApp is one too.
"""

import asyncio
import json
import os
import re
import socket
import statistics
import sys
import time
from contextlib import AsyncExitStack, ExitStack, redirect_stdout, suppress
from pathlib import Path
from secrets import token_hex

import aiohttp
import django
from django.db import connection
from django.test import override_settings

from thena_django import ChatResponse, Provider

from .webhook import cpu_seconds, database, load

PROVIDERS = {"default": {"BACKEND": "benchmarks.bounds.SlowWriter"}}
#: One user opens 300 watchers, so many at once.
ROUNDS, AT_ONCE = 15, 20
NON_READERS = 40


class SlowWriter(Provider):
    """Given "300x4", it writes 300 tokens of 4 characters, at 100 tokens a second."""

    model = "slow-writer"

    async def chat(self, request, sink):
        asked = re.fullmatch(r"(\d+)x(\d+)", request.messages[-1].content)
        count, length = map(int, asked.groups()) if asked else (1, 4)
        tokens = [token_hex(length)[: length - 1] + " " for _ in range(count)]
        for token in tokens:
            sink.write(token)
            await asyncio.sleep(0.01)
        return ChatResponse("".join(tokens))


def bodies():
    from tests.api.helpers import HELLO, Api, make_user
    from thena_django.testing import run_queued

    backend = Api(make_user("backend", "act_as"))
    backend.start()
    with override_settings(THENA={"PROVIDERS": PROVIDERS}):
        run_queued()
    cases = {
        "state of 1,200,000 numbers": {"state": [1] * 1_200_000},
        "state of 250,000 numbers": {"state": [1] * 250_000},
        "200,000 unknown fields": {f"{n:x}": 1 for n in range(200_000)},
        "100,000 files": {"files": [{"content": ""}] * 100_000},
        "valid state of 50,000 strings": {"state": ["a"] * 50_000},
    }
    for name, fields in cases.items():
        body, began = json.dumps(HELLO | fields, separators=(",", ":")), time.process_time()
        status = backend.post("runs", body).status_code
        print(f"{name}: {status} after {time.process_time() - began:.2f} s of CPU")
    with override_settings(THENA={"PROVIDERS": PROVIDERS}):
        began = time.process_time()
        run_queued()
    print(f"executing that run: {time.process_time() - began:.2f} s of CPU")


def calls():
    from tests.engine.helpers import go
    from tests.support.model_server import ModelServer, Reply, call
    from thena_django import Agent, tool

    @tool
    async def ping() -> str:
        """Answers at once."""
        return "pong"

    agent = type("Caller", (Agent,), {"tools": [ping]})
    for count in (1, 64, 256, 10_000):
        with ModelServer(Reply(tool_calls=[call("ping") for _ in range(count)]), "Done.") as server:
            with override_settings(THENA={"PROVIDERS": {"default": server.provider_settings()}}):
                began = time.process_time()
                made = go(agent).usage.tool_calls
            spent = time.process_time() - began
            print(f"{count:,} calls in one answer: {made:,} ran, {spent:.2f} s of CPU")


def wal():
    from thena_django import run

    def position():
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_current_wal_insert_lsn() - '0/0'")
            return cursor.fetchone()[0]

    with override_settings(THENA={"PROVIDERS": PROVIDERS}):
        run("api.chat", "300x4")
        for tokens in (1_000, 4_000):
            before = position()
            run("api.chat", f"{tokens}x4")
            print(f"An answer of {tokens:,} tokens: {(position() - before) / 1000:,.0f} KB of WAL")


def watchers():
    from tests.api.helpers import Api, make_user
    from tests.messaging.stand_ins import Meta
    from tests.support.processes import daphne

    user = Api(make_user("watcher"))
    usual, huge = "3000x4", "700x10000"
    cases = [(_nobody, usual), (_sockets, usual), (_streams, usual)]
    for watch, answer in [*cases, (_nobody, huge), (_non_readers, huge)]:
        with redirect_stdout(None), ExitStack() as stack:  # The server prints its log as it ends.
            inbox = stack.enter_context(Meta()).inbox() | {"WORKFLOW": "messaging_desk"}
            thena = {"PROVIDERS": PROVIDERS, "INBOXES": {"clinic": inbox}}
            server = stack.enter_context(daphne(THENA=thena))
            run_id = user.start(message=answer)["id"]
            figures = asyncio.run(_measure(server, watch, user.headers, run_id))
            user.post(f"runs/{run_id}/abort")
        print(f"{answer}, {figures}")


async def _measure(server, watch, headers, run_id):
    def status(name):
        text = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(rf"{name}:\s+(\d+)", text)[1])

    url, connector = f"{server.url}/thena/", aiohttp.TCPConnector(limit=0)
    await load(f"{url}webhooks/clinic/", range(3), rate=10)
    memory = status("VmRSS")
    async with AsyncExitStack() as stack:
        http = aiohttp.ClientSession(f"{url}api/v1/", headers=headers, connector=connector)
        await stack.enter_async_context(http)
        opened = await watch(stack, http, run_id, server.port)
        began, before = time.monotonic(), cpu_seconds(server)
        latencies = await load(f"{url}webhooks/clinic/", range(100, 140), rate=5)
        share = (cpu_seconds(server) - before) / (time.monotonic() - began)
        return (
            f"{watch.__name__[1:]}: {opened} let in; {status('Threads')} threads, "
            f"{(status('VmRSS') - memory) / 1000:+.0f} MB, {share:.0%} of a core; "
            f"webhooks' median {statistics.median(latencies):.0f} ms"
        )


def _read_to_the_end(stack, items):
    async def read():
        with suppress(aiohttp.ClientError):
            async for _ in items:
                pass

    stack.callback(asyncio.create_task(read()).cancel)


async def _nobody(stack, http, run_id, port):
    await asyncio.sleep(3)
    return 0


async def _sockets(stack, http, run_id, port):
    async def follow():
        chat = await stack.enter_async_context(http.ws_connect("chat"))
        await chat.send_json({"type": "follow", "run_id": run_id})
        is_following = (await chat.receive_json())["type"] == "run"
        _read_to_the_end(stack, chat)
        return is_following

    return sum(
        [sum(await asyncio.gather(*(follow() for _ in range(AT_ONCE)))) for _ in range(ROUNDS)]
    )


async def _streams(stack, http, run_id, port):
    async def follow():
        response = await stack.enter_async_context(http.get(f"runs/{run_id}/events"))
        _read_to_the_end(stack, response.content.iter_any())
        return response.status == 200

    return sum(
        [sum(await asyncio.gather(*(follow() for _ in range(AT_ONCE)))) for _ in range(ROUNDS)]
    )


async def _non_readers(stack, http, run_id, port):
    request = (
        f"GET /thena/api/v1/runs/{run_id}/events HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        f"Authorization: {http.headers['Authorization']}\r\n\r\n"
    )
    for _ in range(NON_READERS):
        stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(request.encode())
    await asyncio.sleep(3)
    return NON_READERS


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    print(f"{connection.vendor}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    with database():
        for case in sys.argv[1:] or ["bodies", "calls", "wal", "watchers"]:
            globals()[case]()
