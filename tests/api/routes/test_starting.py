import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from django.db import connection
from django.utils import timezone

from tests.api.helpers import HELLO, Api, by_last_name, make_user, refusal
from tests.site.agents.api_desk import look_up
from thena_django.api.access.callers import Caller
from thena_django.models import Conversation, Message, Run
from thena_django.testing import call, run_queued, scripted

CONTACT = {
    "phone_number": "+5511900000001",
    "contact_name": "Ana",
    "tenant": "north",
    "data": {"account": "hidden-7"},
    "state": ["Prefers mornings"],
}


def test_back_end_starts_a_run_as_a_contact_and_reads_it(backend):
    response = backend.post("runs", HELLO | CONTACT | {"session_id": "s1"})
    assert (response.status_code, response.json()["status"]) == (202, "queued")
    with scripted(call(look_up, topic="hours"), "We open at nine.") as model:
        run_queued()

    run = backend.client.get(response["Location"]).json()
    assert (run["status"], run["session_id"], run["tenant"]) == ("completed", "s1", "north")
    assert run["reply"] == run["output"] == "We open at nine."
    assert run["usage"] | {"elapsed": 0} == {
        "chat_calls": 2,
        "tool_calls": 1,
        "tokens": Run.objects.get().tokens,
        "cost_usd": "0",
        "unpriced_calls": 2,
        "estimated_calls": 2,
        "elapsed": 0,
    }
    assert "Prefers mornings" in model.requests[0].messages[0].content
    assert model.requests[1].messages[-1].content == "tool-result on hours for +5511900000001"
    assert (Run.objects.get().data, Run.objects.get().user) == (CONTACT["data"], None)


def test_users_label_names_a_session_of_their_own(ana, backend):
    ben = Api(make_user("ben"))
    backend.start(session_id="s1")
    assert ana.start(session_id="s1")["session_id"] == "s1"
    ben.start(session_id=f"user:{ana.user.pk}:s1")
    assert set(Conversation.objects.values_list("session_id", "user")) == {
        ("s1", None),
        (f"user:{ana.user.pk}:s1", ana.user.pk),
        (f"user:{ben.user.pk}:user:{ana.user.pk}:s1", ben.user.pk),
    }


def test_no_users_space_lies_within_anothers():
    spaces = [
        Caller(SimpleNamespace(pk=pk)).session_prefix for pk in ("a", "a:b", "a%3Ab", "a:", 1, 11)
    ]
    assert all(sum(other.startswith(space) for other in spaces) == 1 for space in spaces)


def test_user_with_no_label_has_no_conversation(ana):
    assert ana.start(session_id="")["conversation_id"] is None


@pytest.mark.parametrize("fields", [{name: value} for name, value in CONTACT.items()], ids=str)
def test_user_cannot_pass_for_a_contact(ana, fields):
    for extra in ({}, {"act_as": True}):
        assert refusal(ana.post("runs", HELLO | fields | extra)) == (403, "forbidden")
    assert not Run.objects.exists()


def test_user_starts_only_open_workflows_and_is_offered_no_others(ana):
    assert refusal(ana.post("runs", HELLO | {"workflow": "api.private"})) == (403, "forbidden")
    misspelt = ana.post("runs", HELLO | {"workflow": "api.privat"})
    assert refusal(misspelt) == (422, "unknown_workflow")
    assert "api.private" not in misspelt.json()["detail"]


def test_back_end_may_start_a_run_as_itself(backend):
    assert backend.start(session_id="web", act_as=False)["session_id"] == "web"
    assert Run.objects.get().user == backend.user


def test_policy_ties_a_key_to_its_tenant(backend, configure):
    backend.start(tenant="south", session_id="busy")
    configure(ACCESS_POLICY=by_last_name)
    north = Api(make_user("north", "act_as", last_name="north"))
    north.start(tenant="north")
    for session_id, on_busy in [("new", "queue"), ("busy", "interrupt"), ("busy", "reject")]:
        asked = HELLO | {"tenant": "south", "session_id": session_id, "on_busy": on_busy}
        assert refusal(north.post("runs", asked)) == (403, "forbidden")
    assert Run.objects.get(tenant="south").status == "queued"
    assert Conversation.objects.get().session_id == "busy"


def test_idempotency_key_gives_the_first_run_back_to_its_own_caller(backend, boss):
    key = {"Idempotency-Key": "order-1"}
    first, again = backend.post("runs", HELLO, key), backend.post("runs", HELLO, key)
    assert first.json()["id"] == again.json()["id"]
    assert (first.get("Idempotent-Replayed"), again["Idempotent-Replayed"]) == (None, "true")
    other_text = backend.post("runs", HELLO | {"message": "Bye"}, key)
    assert refusal(other_text) == (409, "idempotency_conflict")
    assert boss.post("runs", HELLO, key).json()["id"] != first.json()["id"]


def test_on_busy(backend):
    first = backend.start(session_id="s")["id"]
    assert backend.start(session_id="s", on_busy="merge")["id"] == first
    rejected = backend.post("runs", HELLO | {"session_id": "s", "on_busy": "reject"})
    assert refusal(rejected) == (409, "session_busy")
    assert Message.objects.count() == 2
    backend.start(session_id="s", on_busy="interrupt")
    assert Run.objects.get(pk=first).status == "aborted"


@pytest.mark.parametrize("use_tz", [True, False])
@pytest.mark.parametrize("run_at", ["2099-01-01T12:00:00Z", "2099-01-01T09:00:00"])
def test_run_at_schedules_the_run(backend, settings, use_tz, run_at):
    settings.USE_TZ = use_tz
    shown = backend.start(run_at=run_at)["run_at"]
    assert datetime.fromisoformat(shown) == datetime(2099, 1, 1, 12, tzinfo=UTC)
    assert run_queued() == []


def test_a_priority_needs_act_as(backend, ana):
    assert backend.start(priority=7)["priority"] == 7
    assert backend.post("runs", HELLO | {"priority": 1001}).status_code == 422
    for priority in (7, 0):
        assert ana.post("runs", HELLO | {"priority": priority}).status_code == 403


def test_budget_limits_the_run(backend):
    run = backend.start(budget={"max_chat_calls": 1, "max_duration": 60, "max_cost_usd": None})
    with scripted(call(look_up, topic="hours")):
        run_queued()
    assert backend.get(f"runs/{run['id']}").json()["status"] == "stopped"


def test_full_queue_is_a_429(backend, configure):
    configure(MAX_QUEUED_RUNS=1)
    backend.start(session_id="s")
    assert refusal(backend.post("runs", HELLO | {"session_id": "s"})) == (429, "queue_full")


def test_rate_limit_counts_each_users_runs(ana, backend, configure):
    configure(USER_RATE_LIMIT="2/h")
    key = {"Idempotency-Key": "k"}
    oldest = Run.objects.filter(pk=ana.start()["id"])
    oldest.update(created_at=timezone.now() - timedelta(minutes=50))
    ana.post("runs", HELLO, key)

    refused = ana.post("runs", HELLO)
    assert refusal(refused) == (429, "rate_limited")
    assert 500 < int(refused["Retry-After"]) <= 600
    assert Run.objects.count() == 2
    assert ana.post("runs", HELLO, key).status_code == 202
    for unaffected in (Api(make_user("ben")), backend, backend, backend):
        unaffected.start()
    oldest.update(created_at=timezone.now() - timedelta(minutes=61))
    ana.start()


@pytest.mark.django_db(transaction=True)
def test_rate_limit_holds_for_requests_at_the_same_moment(ana, configure):
    configure(USER_RATE_LIMIT="3/h")
    callers, together = [Api(ana.user) for _ in range(8)], threading.Barrier(8)

    def post(caller):
        together.wait()
        try:
            return caller.post("runs", HELLO).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(post, callers)) == [202] * 3 + [429] * 5


def test_throttled_message_interrupts_nothing(ana, configure):
    configure(USER_RATE_LIMIT="1/h")
    ana.start(session_id="s")
    assert ana.post("runs", HELLO | {"session_id": "s", "on_busy": "interrupt"}).status_code == 429
    assert Run.objects.get().status == "queued"


def test_wait_gives_200_if_the_run_ends_in_time(worker, backend):
    with scripted("Hi.", ValueError("boom")):
        ended, failed = backend.post("runs?wait=30", HELLO), backend.post("runs?wait=30", HELLO)
    assert (ended.status_code, ended.json()["reply"]) == (200, "Hi.")
    assert (failed.status_code, failed.json()["status"]) == (200, "failed")


def test_wait_gives_202_if_it_does_not(backend):
    response = backend.post("runs?wait=0.01", HELLO)
    assert (response.status_code, response.json()["status"]) == (202, "queued")
