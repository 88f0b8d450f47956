"""The chat socket brings what staff write."""

import pytest

from tests.api.helpers import HELLO, Api, by_last_name, chat, make_user
from thena_django import astart
from thena_django.api.chat import consumer as chat_module
from thena_django.api.chat import messages
from thena_django.messaging import areply, atake_over
from thena_django.models import ApiKey, Run
from thena_django.runtime.bridge import database_call

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _quick_polls(configure):
    configure(POLL_SECONDS=0.02)


async def next_message(socket):
    return (await socket.until("message"))[-1]["message"]


def session_of(caller, label="web"):
    return f"user:{caller.user.pk}:{label}"


async def test_a_user_who_wrote_hears_each_reply_once_and_nothing_else(ana, boss):
    async with chat(ana.headers) as socket:
        for label in ("web", "web"):
            run = (await socket.ask("start", **HELLO, session_id=label))["run"]
        await astart(**HELLO, session_id="another")
        await areply("another", "For someone else.")
        await atake_over(session_of(ana), by=boss.user, reason="Rude")
        for text in ("One", "Two"):
            await areply(session_of(ana), text, by=boss.user)
            frame = (await socket.until("message"))[-1]
            message = frame["message"]
            assert frame["conversation_id"] == run["conversation_id"]
            assert (message["content"], message["is_from_staff"]) == (text, True)
            assert "boss" not in str(frame)
    assert not messages._watcher()._callbacks


async def test_listening_goes_on_after_a_break_or_from_now(ana, monkeypatch):
    monkeypatch.setattr(messages, "_BATCH", 1)
    pk = (await database_call(ana.start, session_id="web"))["conversation_id"]
    first, *_ = [await areply(session_of(ana), text) for text in ("One", "Two", "Three")]
    async with chat(ana.headers) as socket:
        answer = await socket.ask("listen", conversation_id=pk, after=first.pk)
        assert answer["conversation"]["is_held"]
        assert [(await next_message(socket))["content"] for _ in range(2)] == ["Two", "Three"]
    async with chat(ana.headers) as socket:
        await socket.ask("listen", conversation_id=pk)
        await areply(session_of(ana), "Four")
        assert (await next_message(socket))["content"] == "Four"


async def test_a_session_that_the_site_named_cannot_be_listened_to(ana):
    handle = await astart(**HELLO, user=ana.user, session_id="team-7")
    shared = (await database_call(Run.objects.get, pk=handle.run_id)).conversation_id
    async with chat(ana.headers) as socket:
        for pk, status in ((shared, 404), (10**30, 422)):
            assert (await socket.ask("listen", conversation_id=pk))["status"] == status


async def test_a_revoked_key_hears_no_more(ana):
    async with chat(ana.headers) as socket:
        await socket.ask("start", **HELLO, session_id="web")
        await database_call(ApiKey.objects.revoke)
        await areply(session_of(ana), "Private words")
        assert "Private words" not in str(await socket.until("error"))
        assert (await socket.receive_output())["code"] == 4401


async def test_a_socket_listens_to_its_latest_conversations(ana, monkeypatch):
    monkeypatch.setattr(chat_module, "MAX_CONVERSATIONS", 1)
    async with chat(ana.headers) as socket:
        for label in "ab":
            await socket.ask("start", **HELLO, session_id=label)
        for label in "ab":
            await areply(session_of(ana, label), label)
        assert (await next_message(socket))["content"] == "b"


async def test_a_user_hears_their_tenants_staff_in_a_chat_that_the_site_started(ana, configure):
    configure(ACCESS_POLICY=by_last_name)
    nurse = await database_call(
        lambda: Api(make_user("nurse", "take_over_conversation", last_name="north"))
    )
    await astart(**HELLO, user=ana.user, tenant="north", session_id=session_of(ana))
    (own,) = await database_call(ana.items, "conversations?session_id=web")
    async with chat(ana.headers) as socket:
        await socket.ask("listen", conversation_id=own["id"])
        await database_call(nurse.post, f"conversations/{own['id']}/reply", {"message": "Hi"})
        assert (await next_message(socket))["content"] == "Hi"
