import json
import threading

import pytest
from asgiref.sync import SyncToAsync
from django.contrib.sessions.models import Session

from tests.api.helpers import HELLO, chat, session_cookie
from tests.site.agents.api_desk import look_up
from tests.support.model_server import Reply, calls, happened
from tests.support.model_server import call as wire_call
from thena_django import astart
from thena_django.api.chat import consumer as chat_module
from thena_django.api.streams import events
from thena_django.models import ApiKey, Run
from thena_django.runtime.bridge import database_call
from thena_django.testing import call, scripted

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def cookie(ana):
    return session_cookie(ana.user)


def text_in(frames):
    return "".join(frame["text"] for frame in frames if frame["type"] == "text.delta")


@pytest.mark.parametrize("who", ["ana", "boss"])
async def test_everyone_chats_as_themselves_and_sees_no_tool_traffic(worker, ana, boss, who):
    user = {"ana": ana, "boss": boss}[who].user
    with scripted(call(look_up, topic="hours"), "We open at nine.") as model:
        async with chat(await database_call(session_cookie, user)) as socket:
            answer = await socket.ask("start", **HELLO, session_id="web")
            frames = await socket.until("run.finished")
    assert (answer["type"], answer["run"]["session_id"]) == ("run", "web")
    assert {frame["type"] for frame in frames} == {"run.started", "text.delta", "run.finished"}
    assert {frame["run_id"] for frame in frames} == {answer["run"]["id"]}
    assert (text_in(frames), frames[-1]["status"]) == ("We open at nine.", "completed")
    assert frames[-1]["details"] == {"reply": "We open at nine.", "is_cut": False}
    assert model.requests[1].messages[-1].content == f"tool-result on hours for {who}"


async def test_back_end_may_act_as_a_contact_if_it_says_so(worker, backend):
    asked = HELLO | {"phone_number": "+5511900000001"}
    with scripted(call(look_up, topic="hours"), "Nine."):
        async with chat(backend.headers) as socket:
            assert '"act_as": true' in (await socket.ask("start", **asked))["detail"]
            await socket.ask("start", **asked, act_as=True)
            assert "for +5511900000001" in json.dumps(await socket.until("run.finished"))


async def test_abort_cuts_the_models_answer(worker, model_server, cookie):
    model_server.script(reply := Reply(["Good ", "morning"], hold=threading.Event()))
    async with chat(cookie) as socket:
        run_id = (await socket.ask("start", **HELLO))["run"]["id"]
        assert text_in(await socket.until("text.delta")) == "Good "
        await socket.send_json_to({"type": "abort", "run_id": run_id})
        assert (await socket.until("run.finished"))[-1]["status"] == "aborted"
        assert await happened(reply.client_closed)
    async with chat(cookie) as socket:
        late = await socket.ask("abort", run_id=run_id)
    assert (late["status"], late["code"], late["run"]["status"]) == (
        409,
        "already_ended",
        "aborted",
    )


async def test_stop_lets_the_turn_finish(worker, model_server, cookie, configure):
    configure(POLL_SECONDS=0.05)
    reply = calls(wire_call("look_up", topic="x"), text="One moment.", hold=threading.Event())
    model_server.script(reply)
    async with chat(cookie) as socket:
        run_id = (await socket.ask("start", **HELLO))["run"]["id"]
        await socket.until("text.delta")
        assert (await socket.ask("stop", run_id=run_id))["run"]["changed"]
        reply.hold.set()
        assert (await socket.until("run.finished"))[-1]["status"] == "stopped"
    assert len(model_server.requests) == 1


async def test_run_outlives_its_socket_and_is_followed_from_where_it_broke(
    worker, model_server, cookie
):
    model_server.script(reply := Reply(["Good ", "morning"], hold=threading.Event()))
    async with chat(cookie) as socket:
        run_id = (await socket.ask("start", **HELLO, idempotency_key="k"))["run"]["id"]
        before = await socket.until("text.delta")
    reply.hold.set()
    async with chat(cookie) as socket:
        await socket.ask("follow", run_id=run_id, after=before[-1]["id"])
        assert text_in(before + await socket.until("run.finished")) == "Good morning"
        assert (await socket.ask("start", **HELLO, idempotency_key="k"))["run"]["id"] == run_id


async def test_bad_frames_are_refused_and_the_socket_lives_on(cookie):
    nobody = "00000000-0000-0000-0000-000000000000"
    cases = [
        ("{", 400),
        ("[]", 400),
        ("[" * 100_000, 413),
        ({}, 422),
        ({"type": ["start"]}, 422),
        ({"type": "\ud800"}, 422),
        ({"type": "websocket.disconnect"}, 422),
        ({"type": "ping", "ref": {"a": 1}}, 422),
        ({"type": "start"}, 422),
        ({"type": "start", **HELLO, "message": "x" * 100_001}, 413),
        ({"type": "start", **HELLO, "sesion_id": "s"}, 422),
        ({"type": "follow", "run_id": "7"}, 422),
        ({"type": "follow", "run_id": nobody, "after": "\x00"}, 422),
        ({"type": "stop", "run_id": nobody}, 404),
    ]
    async with chat(cookie) as socket:
        for frame, status in cases:
            await socket.send_to(frame if isinstance(frame, str) else json.dumps(frame))
            answer = await socket.next()
            assert (answer["type"], answer["status"]) == ("error", status), answer
        await socket.send_to(bytes_data=b"{}")
        assert (await socket.next())["code"] == "malformed_request"
        assert (await socket.ask("ping"))["type"] == "pong"
    assert not await database_call(Run.objects.exists)


async def test_socket_shares_the_users_rate_limit(ana, cookie, configure):
    configure(USER_RATE_LIMIT="1/h")
    await database_call(ana.start)
    async with chat(cookie) as socket:
        assert (await socket.ask("start", **HELLO))["code"] == "rate_limited"


async def test_socket_follows_a_bounded_number_of_runs(cookie, monkeypatch):
    monkeypatch.setattr(chat_module, "MAX_FOLLOWED_RUNS", 1)
    async with chat(cookie) as socket:
        run_id = (await socket.ask("start", **HELLO))["run"]["id"]
        assert (await socket.ask("start", **HELLO))["code"] == "too_many_runs"
        assert (await socket.ask("follow", run_id=run_id))["type"] == "run"
    assert await database_call(Run.objects.count) == 1


async def test_signing_out_closes_the_socket_at_its_next_request(cookie):
    async with chat(cookie) as socket:
        await socket.ask("ping")
        await database_call(Session.objects.all().delete)
        assert (await socket.ask("start", **HELLO))["code"] == "unauthenticated"
        assert (await socket.receive_output())["code"] == 4401
    assert not await database_call(Run.objects.exists)


async def test_revoking_a_key_closes_a_socket_that_only_listens(ana, monkeypatch):
    monkeypatch.setattr(events, "KEEP_ALIVE_SECONDS", 0.05)
    async with chat(ana.headers) as socket:
        await socket.ask("start", **HELLO)
        await database_call(ApiKey.objects.revoke)
        assert (await socket.next())["code"] == "unauthenticated"
        assert (await socket.receive_output())["code"] == 4401


async def test_abort_does_not_wait_for_the_shared_sync_thread(ana, cookie):
    handle, is_released = await astart(**HELLO, user=ana.user), threading.Event()
    async with chat(cookie) as socket:
        await socket.ask("ping")
        blocker = SyncToAsync.single_thread_executor.submit(is_released.wait, 60)
        try:
            assert (await socket.ask("abort", run_id=handle.run_id))["run"]["status"] == "aborted"
            assert not blocker.done()
        finally:
            is_released.set()
