import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.api.helpers import HELLO, refusal
from tests.site.agents.api_desk import look_up
from tests.support.waiting import eventually
from thena_django import RunHandle, start
from thena_django.models import Run
from thena_django.testing import call, run_queued, scripted


def every_page(caller, route):
    page = caller.get(route).json()
    while page["next_cursor"]:
        yield from page["items"]
        page = caller.get(f"{route}&cursor={page['next_cursor']}").json()
    yield from page["items"]


def test_pages_repeat_and_skip_nothing_while_runs_arrive(backend):
    ids, seen = [backend.start()["id"] for _ in range(5)], []
    for run in every_page(backend, "runs?limit=2"):
        seen.append(run["id"])
        backend.start()
    assert seen == ids[::-1]


def test_cursor_serves_only_its_own_list(boss):
    for session_id in "ab":
        boss.start(session_id=session_id)
    cursor = boss.get("runs?limit=1").json()["next_cursor"]
    assert refusal(boss.get(f"conversations?cursor={cursor}")) == (422, "invalid_input")


def test_filters(boss):
    ana = boss.start(session_id="a", tenant="north", phone_number="+5511987654321")
    other = boss.start(workflow="api.private", phone_number="+5521987654321")
    boss.post(f"runs/{other['id']}/abort")
    mine = boss.start(session_id="a", act_as=False)
    expected = {
        "session_id=a": [ana],
        "session_id=a&mine=true": [mine],
        "tenant=north": [ana],
        "phone_number=55(11)8765-4321": [ana],
        "phone_number=": [],
        f"conversation_id={ana['conversation_id']}": [ana],
        "workflow=api.private": [other],
        "status=aborted&status=failed": [other],
    }
    for query, runs in expected.items():
        assert [run["id"] for run in boss.items(f"runs?{query}")] == [run["id"] for run in runs]
    (own,) = boss.items("conversations?mine=true&session_id=a")
    assert (own["id"], own["session_id"]) == (mine["conversation_id"], "a")


def test_messages_come_in_the_order_of_the_conversation(ana, boss):
    for message in ("One", "Two"):
        run = ana.start(session_id="s", message=message)
    with scripted(call(look_up, topic="x"), "First", "Second"):
        run_queued()
    for message in ("Three", "Four"):
        ana.start(session_id="s", message=message)
    route = f"conversations/{run['conversation_id']}/messages?limit=2"

    def texts(caller, query=""):
        return [message["content"] for message in every_page(caller, route + query)]

    spoken = ["One", "First", "Two", "Second", "Three", "Four"]
    assert texts(ana) == texts(boss, "&for_contact=true") == spoken
    assert texts(ana, "&order=newest") == spoken[::-1]
    assert texts(boss) == ["One", "", "tool-result on x for ana", *spoken[1:]]
    assert boss.items(route)[1]["tool_calls"][0]["arguments"] == {"topic": "x"}


def test_steps_and_memory(boss):
    run_id = boss.start(state=["Prefers mornings"])["id"]
    with scripted(call(look_up, topic="x"), "Done."):
        run_queued()
    kinds = [step["kind"] for step in every_page(boss, f"runs/{run_id}/steps?limit=2")]
    assert kinds == ["workflow", "agent", "model", "tool", "model"]
    assert [each["text"] for each in boss.items(f"memory?run_id={run_id}")] == ["Prefers mornings"]


def test_user_is_told_that_a_run_ended_badly_but_not_why(ana, boss):
    failed = ana.start()["id"]
    with scripted(call(look_up, topic="x"), ValueError("staff-only")):
        run_queued()
    aborted, stopped = ana.start()["id"], ana.start()["id"]
    RunHandle(aborted).abort("staff-only")
    RunHandle(stopped).stop("staff-only")
    for run_id in (failed, aborted, stopped):
        for caller in (ana, boss):
            told = [
                caller.get(f"runs/{run_id}").json(),
                caller.post(f"runs/{run_id}/abort").json(),
                caller.items("runs"),
                caller.events(run_id),
            ]
            assert {"staff-only" in json.dumps(each) for each in told} == {caller is boss}


def test_user_reads_a_run_that_the_site_started_for_them_but_not_its_shared_session(ana):
    start(**HELLO, user=ana.user, session_id="team-7", phone_number="+5511900000001")
    (run,) = ana.items("runs")
    assert (run["session_id"], run["phone_number"]) == ("", None)
    assert ana.get(f"conversations/{run['conversation_id']}/messages").status_code == 404


def test_workflows(ana, backend):
    def ours(caller):
        found = caller.items("workflows")
        return {w["name"]: w["description"] for w in found if w["name"].startswith("api.")}

    assert ours(ana) == {"api.chat": None}
    assert ours(backend) == {"api.chat": "Talks to anyone.", "api.private": ""}


def test_health_with_no_worker(boss):
    boss.start()
    response = boss.get("health")
    assert refusal(response) == (503, "no_worker")
    assert (response.json()["queued"], response.json()["unserved_workflows"]) == (1, ["api.chat"])


def test_health_with_a_worker(worker, boss):
    (alive,) = eventually(lambda: boss.items("workers"))
    assert "api.chat" in alive["workflows"]
    assert (boss.get("health").status_code, boss.get("health").json()["workers"]) == (200, 1)
    Run.objects.create(workflow="retired", due_at="2020-01-01T00:00Z")
    assert boss.get("health").json()["detail"] == "No live worker knows: retired."


@pytest.mark.parametrize("route", ["runs", "conversations", "memory"])
def test_queries_do_not_grow_with_the_rows(boss, route):
    counts = []
    for batch in ("a", "bcd"):
        for session_id in batch:
            boss.start(session_id=session_id, state=["Note"])
        with CaptureQueriesContext(connection) as queries:
            boss.items(route)
        counts.append(len(queries))
    assert counts[0] == counts[1]
