"""Events, waking and the site's messages, over HTTP and on the socket."""

import pytest
from django.contrib.admin.models import LogEntry

from tests.api.helpers import HELLO, Api, by_last_name, chat, make_user, refusal, session_cookie
from tests.execution.helpers import agent, row, workflow
from thena_django import Agent, astart, confirm, sleep, start, tool, wait_for_event
from thena_django.models import Conversation, Event
from thena_django.runtime.bridge import database_call
from thena_django.testing import arun_queued, call, run_queued, scripted

pytestmark = pytest.mark.django_db
PAID = {"name": "paid", "payload": {"total": 91}, "session_id": "s", "tenant": "north"}


class Desk(Agent):
    pass


@pytest.fixture
def paying(db):
    workflow(wait_for_event("paid", timeout=3600))
    handle = start("desk", "Hi", session_id="s", tenant="north")
    run_queued()
    return handle


def test_event_is_sent_once_and_logged_on_its_run(paying):
    api = Api(make_user("shop", "send_event", "view_run"))
    (wait,) = api.get(f"runs/{paying.run_id}").json()["pending_waits"]
    assert (wait["event"], api.items("runs")[0]["pending_waits"]) == ("paid", [wait])
    first, again = (api.post("events", PAID, {"Idempotency-Key": "k"}) for _ in range(2))
    assert (first.status_code, first.json()) == (202, {"run_id": paying.run_id})
    assert (again.json(), again["Idempotent-Replayed"]) == (first.json(), "true")
    other = api.post("events", PAID | {"payload": 1}, {"Idempotency-Key": "k"})
    assert refusal(other) == (409, "idempotency_conflict")
    assert LogEntry.objects.get().change_message == "Send an event: paid"
    run_queued()
    assert paying.result().output == {"total": 91}


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"session_id": None}, 422),
        ({"name": ""}, 422),
        ({"payload": "x" * 300_000}, 413),
        ({"session_id": "x" * 300}, 413),
    ],
)
def test_bad_event_is_refused(change, status):
    assert refusal(Api(make_user("shop", "send_event")).post("events", PAID | change))[0] == status
    assert not (Event.objects.exists() or Conversation.objects.exists())


def test_event_obeys_the_policy_also_before_its_conversation_begins(paying, configure):
    configure(ACCESS_POLICY=by_last_name)
    south = Api(make_user("south", "send_event", last_name="south"))
    for session_id in ("s", "new"):
        assert refusal(south.post("events", PAID | {"session_id": session_id}))[0] == 403
    assert refusal(south.post("events", {"name": "paid", "run_id": paying.run_id}))[0] == 404
    assert south.post("events", PAID | {"tenant": "south"}).json() == {"run_id": None}
    assert (row(paying).status, Conversation.objects.count()) == ("waiting", 1)


def test_wake(paying):
    api = Api(make_user("clerk", "wake_run"))
    woken = api.post(f"runs/{paying.run_id}/wake")
    assert (woken.status_code, woken.json()["status"]) == (202, "queued")
    assert refusal(api.post(f"runs/{paying.run_id}/wake")) == (409, "not_asleep")


def test_only_a_back_end_speaks_for_the_site():
    assert refusal(Api(make_user("ana")).post("runs", HELLO | {"from_site": True}))[0] == 403
    assert Api(make_user("shop", "act_as")).start(from_site=True)["from_site"]


@pytest.mark.django_db(transaction=True)
async def test_socket_gets_each_answer_that_it_does_not_follow_once_and_never_the_note():
    workflow(Desk, sleep(3600), Desk)
    user = await database_call(make_user, "ana")
    own = {"session_id": f"user:{user.pk}:web", "user": user}
    with scripted("Before", "5% off?", "After", "Followed", "Last"):
        await astart("desk", "Hi", **own)
        await arun_queued()
        pk = (await Conversation.objects.aget()).pk
        async with chat(await database_call(session_cookie, user)) as socket:
            await socket.ask(type="listen", conversation_id=pk, after=0)
            await astart("api.chat", "INTERNAL: at most 10%", from_site=True, **own)
            await arun_queued()
            assert (await socket.next())["message"]["content"] == "5% off?"
            await arun_queued(include_scheduled=True)
            assert (await socket.next())["message"]["content"] == "After"

            followed = await astart("api.chat", "INTERNAL", from_site=True, **own)
            await socket.ask(type="follow", run_id=followed.run_id)
            await astart("api.chat", "INTERNAL", from_site=True, **own)
            await arun_queued()
            while (frame := await socket.next())["type"] != "message":
                assert "INTERNAL" not in str(frame)
            assert frame["message"]["content"] == "Last"
    api = await database_call(Api, user)
    shown = await database_call(api.items, f"conversations/{pk}/messages")
    assert [each["content"] for each in shown if each["role"] != "assistant"] == ["Hi"]


@pytest.mark.django_db(transaction=True)
async def test_socket_gets_what_a_tool_confirmed_in_a_run_that_woke_and_failed():
    @tool
    def ship() -> str:
        confirm("It is on its way.")
        return "Shipped"

    workflow(sleep(3600), agent("inner", tools=[ship]))
    user = await database_call(make_user, "ana")
    with scripted(call(ship), RuntimeError()):
        await astart("desk", "Hi", session_id=f"user:{user.pk}:web", user=user)
        await arun_queued()
        pk = (await Conversation.objects.aget()).pk
        async with chat(await database_call(session_cookie, user)) as socket:
            await socket.ask(type="listen", conversation_id=pk, after=0)
            await arun_queued(include_scheduled=True)
            assert (await socket.next())["message"]["content"] == "It is on its way."
