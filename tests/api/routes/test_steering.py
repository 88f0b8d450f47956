import threading

import pytest

from tests.api.helpers import HELLO, ROOT, Api, by_last_name, make_user, refusal
from tests.site.agents.api_desk import refund
from tests.support.model_server import Reply
from thena_django import start
from thena_django.models import Approval, Conversation, Run
from thena_django.testing import call, run_queued, scripted


@pytest.mark.parametrize(("action", "status"), [("abort", "aborted"), ("stop", "stopped")])
def test_ending_a_run_twice_is_a_409_with_the_run(backend, action, status):
    route = f"runs/{backend.start()['id']}/{action}"
    first = backend.post(route, {"reason": "Wrong\x00 patient"})
    assert (first.status_code, first.json()["status"]) == (200, status)
    assert Run.objects.get().ended_by == backend.user
    again = backend.client.post(ROOT + route)
    assert refusal(again) == (409, "already_ended")
    assert (again.json()["status"], again.json()[f"{action}_reason"]) == (status, "Wrong patient")


def test_stop_of_a_run_in_flight_is_accepted_and_says_if_it_is_a_repeat(
    worker, model_server, backend
):
    model_server.script(reply := Reply(["Good ", "morning"], hold=threading.Event()))
    route = f"runs/{backend.start()['id']}"
    assert reply.first_chunk_sent.wait(20)
    answers = [backend.post(f"{route}/stop") for _ in range(2)]
    assert [(a.status_code, a.json()["changed"]) for a in answers] == [(202, True), (202, False)]
    backend.post(f"{route}/abort")
    assert reply.client_closed.wait(20)
    assert backend.get(f"{route}?wait=30").json()["status"] == "aborted"


def test_retry_resumes_only_a_failed_run(boss):
    route = f"runs/{boss.start()['id']}"
    assert refusal(boss.post(f"{route}/retry")) == (409, "not_failed")
    with scripted(ValueError("boom"), "Fine."):
        run_queued()
        assert "boom" in boss.get(route).json()["error"]
        assert boss.post(f"{route}/retry").status_code == 202
        run_queued()
    run = boss.get(route).json()
    assert (run["status"], run["reply"], run["retries"]) == ("completed", "Fine.", 1)


@pytest.mark.parametrize(("action", "told"), [("approve", "refunded 5"), ("reject", "Too much")])
def test_decision_resumes_the_run_and_is_on_record(boss, action, told):
    run_id = boss.start()["id"]
    with scripted(call(refund, amount=5), "Done.") as model:
        run_queued()
        (asked,) = boss.items(f"approvals?status=pending&run_id={run_id}")
        assert (asked["tool"], asked["arguments"]) == ("refund", {"amount": 5})
        decided = boss.post(f"approvals/{asked['id']}/{action}", {"reason": "Too much"})
        run_queued()
    assert (decided.status_code, decided.json()["decided_by"]) == (200, "boss")
    assert told in model.requests[-1].messages[-1].content
    late = boss.post(f"approvals/{asked['id']}/approve")
    assert refusal(late) == (409, "already_decided")
    assert (late.json()["status"], late.json()["decided_by"]) == (decided.json()["status"], "boss")


def test_approval_that_is_overdue_cannot_be_given(boss):
    boss.start()
    with scripted(call(refund, amount=5)):
        run_queued()
    Approval.objects.update(expires_at=Run.objects.get().created_at)
    late = boss.post(f"approvals/{Approval.objects.get().pk}/approve")
    assert (late.status_code, late.json()["status"]) == (409, "expired")


def test_delete(boss):
    one, other = boss.start(session_id="a"), boss.start(session_id="b")
    boss.send("DELETE", f"runs/{one['id']}")
    boss.send("DELETE", f"conversations/{other['conversation_id']}")
    assert (Run.objects.count(), Conversation.objects.get().session_id) == (0, "a")


def test_erase_by_phone_session_or_user(boss, ana):
    boss.start(session_id="a", phone_number="+5511987654321")
    boss.start(session_id="b")
    ana.start(session_id="b")
    people = [{"phone_number": "55 11 8765-4321"}, {"session_id": "b"}, {"user_id": ana.user.pk}]
    for left, person in zip((2, 1, 0), people, strict=True):
        assert boss.post("erase", person).json()["deleted"]["thena_django.Run"] == 1
        assert Run.objects.count() == left


@pytest.mark.parametrize(
    "person", [{}, {"tenant": "t"}, {"phone_number": "x"}, {"user_id": "x"}, {"user_id": 10**30}]
)
def test_erase_needs_a_person(boss, person):
    assert refusal(boss.post("erase", person)) == (422, "invalid_input")


def test_erase_stays_within_the_callers_tenant(db, configure):
    configure(ACCESS_POLICY=by_last_name)
    north = Api(make_user("north", "delete_run", "delete_conversation", last_name="north"))
    for tenant in ("north", "south"):
        start(**HELLO, tenant=tenant, session_id="s")
    for tenant in (None, "south", "west"):
        assert north.post("erase", {"session_id": "s", "tenant": tenant}).status_code == 403
    assert north.post("erase", {"session_id": "s", "tenant": "north"}).status_code == 200
    assert Run.objects.get().tenant == "south"
