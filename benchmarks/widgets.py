"""How much slower the webhook answers beside open, idle chat widgets.

    DATABASE_URL=postgres://... python -m benchmarks.widgets [--widgets 1000]

Each widget is a visitor with a session, a conversation and a socket, opened by the requests that
the real one makes. One Daphne takes the same signed webhooks before, while and after they are open.
"""

import argparse
import asyncio
import os
import resource
import statistics
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
import django
from django.db import connection

from .webhook import WARM_UP, cpu_seconds, database, load, site, wait_for_replies

TARGET_RATIO = 2
OPENING_AT_ONCE = 8
SETTLING_SECONDS, IDLE_SECONDS = 3, 10
CHAT = {"WORKFLOW": "chat.shop", "TRUSTED_PROXIES": 1, "MAX_DAILY_MESSAGES": None}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--widgets", type=int, default=1000)
    parser.add_argument("--rate", type=int, default=20, help="webhooks a second")
    parser.add_argument("--seconds", type=int, default=20, help="of each of the three rounds")
    arguments = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # Daphne inherits it.
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    with database(), site(False, CHATS={"support": CHAT}) as (server, _worker, cloud):
        before, beside, after, idle = asyncio.run(measure(server, cloud, arguments))
    print(f"{connection.vendor}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    none, some = percentiles(before + after), percentiles(beside)
    for name, (p50, p95) in (("No widgets", none), (f"{arguments.widgets:,} widgets", some)):
        print(f"{name}: p50 {p50:.1f} ms, p95 {p95:.1f} ms")
    ratios = [one / other for one, other in zip(some, none, strict=True)]
    print("Ratio: {:.2f} at p50, {:.2f} at p95".format(*ratios))
    print(f"Daphne with only the idle widgets: {idle:.1%} of a core")
    return int(max(ratios) > TARGET_RATIO)


def percentiles(latencies):
    return [statistics.quantiles(latencies, n=100)[at - 1] for at in (50, 95)]


async def measure(server, cloud, arguments):
    url, sent = f"{server.url}/thena/webhooks/clinic/", 0

    async def webhooks(count):
        nonlocal sent
        latencies = await load(url, range(sent, sent := sent + count), arguments.rate)
        await asyncio.to_thread(wait_for_replies, cloud, sent)
        return latencies

    count = arguments.rate * arguments.seconds
    await webhooks(WARM_UP)
    before = await webhooks(count)
    async with idle_widgets(server.url, arguments.widgets):
        await asyncio.sleep(SETTLING_SECONDS)
        began, spent = time.monotonic(), cpu_seconds(server)
        await asyncio.sleep(IDLE_SECONDS)
        idle = (cpu_seconds(server) - spent) / (time.monotonic() - began)
        beside = await webhooks(count)
    await asyncio.sleep(SETTLING_SECONDS)
    return before, beside, await webhooks(count), idle


@asynccontextmanager
async def idle_widgets(origin, count):
    turns = asyncio.Semaphore(OPENING_AT_ONCE)

    async def one(number):
        address = f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"  # Only a header's text.
        headers = {"X-Forwarded-For": address, "Origin": origin}
        jar = aiohttp.CookieJar(unsafe=True)
        browser = aiohttp.ClientSession(headers=headers, cookie_jar=jar, raise_for_status=True)
        await stack.enter_async_context(browser)
        async with turns:
            socket = await open_widget(browser, f"{origin}/thena/chat/support/")
        stack.push_async_callback(socket.close)
        is_answered = asyncio.Event()
        listeners.append(asyncio.create_task(listen(socket, is_answered)))
        await asyncio.wait_for(is_answered.wait(), 300)

    listeners = []
    async with AsyncExitStack() as stack:
        await asyncio.gather(*map(one, range(count)))
        yield
        assert not any(each.done() for each in listeners), "A widget's socket was closed."


async def open_widget(browser, chat):
    async def ask(method, route, **options):
        async with browser.request(method, chat + route, **options) as response:
            return await response.json()

    csrf = {"X-CSRFToken": (await ask("GET", "csrf"))["token"]}
    await ask("POST", "messages", data={"text": "Any time on Monday?"}, headers=csrf)
    ticket = (await ask("GET", "transcript"))["ticket"]
    socket = await browser.ws_connect(chat + "socket")
    await socket.send_json({"ticket": ticket})
    return socket


async def listen(socket, is_answered):
    """Read to the end, which also answers the server's pings."""
    async for frame in socket:
        if not frame.json()["awaited"]:
            is_answered.set()


if __name__ == "__main__":
    sys.exit(main())
