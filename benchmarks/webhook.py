"""How fast the webhook answers while runs execute, and what an idle inbox costs a worker.

    DATABASE_URL=postgres://... python -m benchmarks.webhook [--embedded]

Daphne takes signed webhooks at a fixed rate, whether or not earlier ones have been answered. Each
contact is new, and gets a run and a reply. The model and WhatsApp are loopback servers.
"""

import argparse
import asyncio
import os
import statistics
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import aiohttp
import django
from django.db import connection

TARGET_MILLISECONDS = 100
MODEL_SECONDS = 1.0
IDLE_SECONDS = 20
WARM_UP = 20


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rate", type=int, default=50, help="requests a second")
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--burst", type=int, default=1, help="messages from each contact")
    parser.add_argument("--embedded", action="store_true", help="run the worker inside Daphne")
    arguments = parser.parse_args()
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    with database(), site(arguments.embedded) as (server, worker, cloud):
        url = f"{server.url}/thena/webhooks/clinic/"
        asyncio.run(load(url, range(WARM_UP), rate=10))
        wait_for_replies(cloud, WARM_UP)
        contacts = [
            WARM_UP + n // arguments.burst for n in range(arguments.rate * arguments.seconds)
        ]
        replies = contacts[-1] + 1
        began, before, worked = time.monotonic(), cpu_seconds(server), cpu_seconds(worker)
        latencies = asyncio.run(load(url, contacts, arguments.rate))
        spent, replied = cpu_seconds(server) - before, len(cloud.sent) - WARM_UP
        wait_for_replies(cloud, replies)
        drained, worked = time.monotonic() - began, cpu_seconds(worker) - worked
        idle = idle_share(worker)
    assert len({each.to for each in cloud.sent}) == len(cloud.sent) == replies
    p50, p95, p99 = (statistics.quantiles(latencies, n=100)[at - 1] for at in (50, 95, 99))
    print(f"{connection.vendor}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    print(f"{len(contacts)} webhooks: p50 {p50:.0f} ms, p95 {p95:.0f} ms, p99 {p99:.0f} ms")
    print(f"Daphne's CPU for each: {1000 * spent / len(contacts):.1f} ms")
    print(f"The worker's CPU for each, up to its reply: {1000 * worked / len(contacts):.1f} ms")
    print(f"Replies: {replied} during the load; all, once each, {drained:.0f} s after it began")
    print(f"Idle worker: {idle:.2%} of a core")
    return int(p95 >= TARGET_MILLISECONDS)


@contextmanager
def database():
    name = connection.settings_dict["NAME"]
    connection.creation.create_test_db(verbosity=0, serialize=False)
    try:
        yield
    finally:
        connection.creation.destroy_test_db(name, verbosity=0)


@contextmanager
def site(is_embedded, **keys):
    from tests.messaging.stand_ins import Meta
    from tests.support.model_server import ModelServer, Reply
    from tests.support.processes import daphne, worker_process

    with ExitStack() as stack:
        cloud = stack.enter_context(Meta())
        answer = Reply("We have 9:00 and 10:30 on Monday.", delay=MODEL_SECONDS)
        model = stack.enter_context(ModelServer(respond=lambda request: answer))
        thena = {
            "PROVIDERS": {"default": model.provider_settings()},
            "INBOXES": {"clinic": cloud.inbox() | {"WORKFLOW": "messaging_desk"}},
            "EMBEDDED_WORKER": is_embedded,
            **keys,
        }
        server = stack.enter_context(daphne(THENA=thena))
        worker = server if is_embedded else stack.enter_context(worker_process(THENA=thena))
        yield server, worker, cloud
        for child in {server, worker}:  # They print their logs on the way out.
            child._log.truncate(0)


async def load(url, contacts, rate):
    """Milliseconds from when each request was due, so a stall counts for all that it delays."""
    from tests.messaging.payloads import credentials, encode, meta, text

    async def one(session, contact, due):
        await asyncio.sleep(due - time.monotonic())
        body = encode(
            meta(text("Any time on Monday?", phone=f"55219{contact:08}", user=f"BR.{contact}"))
        )
        async with session.post(url, data=body, headers=credentials(body)) as response:
            assert response.status == 200, response.status
        return 1000 * (time.monotonic() - due)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        began = time.monotonic() + 0.5
        requests = (one(session, each, began + n / rate) for n, each in enumerate(contacts))
        return await asyncio.gather(*requests)


def wait_for_replies(cloud, count):
    from tests.support.waiting import eventually

    eventually(lambda: len(cloud.sent) >= count, patience=600)


def cpu_seconds(child):
    fields = Path(f"/proc/{child.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def idle_share(worker):
    time.sleep(3)
    before = cpu_seconds(worker)
    time.sleep(IDLE_SECONDS)
    return (cpu_seconds(worker) - before) / IDLE_SECONDS


if __name__ == "__main__":
    sys.exit(main())
