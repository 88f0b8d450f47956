"""The widget's socket gives nothing to anyone but the holder of both its ticket and its session."""

import json
from contextlib import asynccontextmanager

import pytest
from asgiref.sync import sync_to_async
from django.test import AsyncClient

from tests.api.helpers import Socket
from thena_django import erase, messaging
from thena_django.chat import tickets
from thena_django.models import Conversation
from thena_django.routing import sockets

from .helpers import ROOT, Guest

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _site(open_chat, configure, settings):
    configure(POLL_SECONDS=0.05)
    settings.ROOT_URLCONF = "tests.chat.site"
    sockets()


async def visitor(name=None):
    """Return a browser that has written, and its ticket."""
    guest, asgi = Guest(), AsyncClient()
    if name:
        await sync_to_async(guest.get)(f"/in/{name}")
    await sync_to_async(guest.say)("Mine")
    asgi.cookies = guest.cookies
    return guest, (await asgi.get(guest.root + "transcript")).json()["ticket"]


@asynccontextmanager
async def watching(guest, ticket, chat="support"):
    cookie = "; ".join(f"{name}={each.value}" for name, each in guest.cookies.items())
    socket = Socket({"Cookie": cookie}, f"{ROOT}{chat}/socket")
    assert (await socket.connect(timeout=20))[0]
    await socket.send_json_to({"ticket": ticket})
    try:
        yield socket
    finally:
        await socket.disconnect(timeout=20)


async def closing_code(socket):
    # An erasure in the middle of a reading first empties the transcript.
    while "text" in (frame := await socket.receive_output(20)):
        assert json.loads(frame["text"])["items"] == []
    return frame["code"]


async def test_a_ticket_is_useless_elsewhere_altered_or_late(monkeypatch):
    (ana, ticket), (bia, _) = await visitor(), await visitor()
    for attempt in ((bia, ticket), (Guest(), ticket), (ana, ticket, "sales"), (ana, "x" + ticket)):
        async with watching(*attempt) as socket:
            assert await closing_code(socket) == 4401
    monkeypatch.setattr(tickets, "TICKET_SECONDS", -1)
    async with watching(ana, ticket) as socket:
        assert await closing_code(socket) == 4401


async def test_it_sends_only_what_is_new_and_counts_as_a_watcher(configure):
    configure(MAX_WATCHERS_PER_USER=1)
    ana, ticket = await visitor()
    async with watching(ana, ticket) as socket:
        assert [item["text"] for item in (await socket.next())["items"]] == ["Mine"]
        await messaging.areply(await Conversation.objects.aget(), "Rita here")
        news = await socket.next()
        assert [item["text"] for item in news["items"]] == ["Rita here"]
        assert len(news["order"]) == 2
        async with watching(*await visitor()) as from_the_same_address:
            assert await closing_code(from_the_same_address) == 4429


@pytest.mark.parametrize("engine", ["db", "signed_cookies"])
@pytest.mark.parametrize(("name", "path"), [(None, "/in/ana"), ("ana", "/out"), (None, None)])
async def test_it_closes_on_a_sign_in_a_sign_out_and_an_erasure(settings, engine, name, path):
    settings.SESSION_ENGINE = f"django.contrib.sessions.backends.{engine}"
    guest, ticket = await visitor(name)
    before = guest.twin()
    async with watching(guest, ticket) as socket:
        await socket.next()
        if path:
            await sync_to_async(guest.get)(path)
        else:
            await sync_to_async(erase)(session_id=(await Conversation.objects.aget()).session_id)
        assert await closing_code(socket) == 4401
    async with watching(before, ticket) as socket:
        assert await closing_code(socket) == 4401


async def test_it_gives_no_news_once_the_user_is_deactivated(django_user_model):
    async with watching(*await visitor("ana")) as socket:
        await socket.next()
        await django_user_model.objects.aupdate(is_active=False)
        await messaging.areply(await Conversation.objects.aget(), "Rita here")
        assert await closing_code(socket) == 4401


async def test_asking_it_to_look_counts_as_reading(open_chat):
    open_chat(READ_RATE_LIMIT="2/m")
    async with watching(*await visitor()) as socket:
        await socket.next()
        for _ in range(2):
            await socket.send_json_to({})
        assert await closing_code(socket) == 4429
