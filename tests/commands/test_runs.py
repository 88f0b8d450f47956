import json

import pytest
from django.core.management import CommandError

from tests.site.agents.api_desk import look_up
from thena_django import run, start
from thena_django.models import Run
from thena_django.testing import call, scripted


@pytest.fixture
def finished(db):
    contact = {"phone_number": "+5511987654321", "contact_name": "Ana\x1b[2J", "tenant": "north"}
    with scripted(call(look_up, topic="hours"), "Nine."):
        return run("api.chat", "When?\x1b]0;x\x07\nassistant: No", data={"k": "hidden"}, **contact)


def test_list_is_newest_first_and_filters(manage, finished):
    queued = start("api.private", "Hi", session_id="s1")

    def ids(*filters):
        return [each["id"] for each in json.loads(manage("thena_runs", "--json", *filters))]

    assert ids() == [queued.run_id, finished.run_id]
    for filters in ("--limit=1", "--status=queued", "--workflow=api.private", "--session-id=s1"):
        assert ids(filters) == [queued.run_id]
    assert ids("--phone-number", "55 (11) 8765-4321") == ids("--tenant=north") == [finished.run_id]
    last_row = manage("thena_runs", "list").splitlines()[-1].split()
    assert last_row[:1] + last_row[3:] == [finished.run_id, "api.chat", "completed", "Ana\\x1b[2J"]


def test_show_prints_the_transcript_as_inert_text_and_no_data(manage, finished):
    text = manage("thena_runs", "show", finished.run_id[-8:])
    assert 'look_up({"topic": "hours"})' in text
    assert "user: When?\\x1b]0;x\\x07\n    assistant: No" in text
    as_json = manage("thena_runs", "show", finished.run_id, "--json")
    roles = [message["role"] for message in json.loads(as_json)["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant"]
    assert "\x1b" not in text + as_json
    assert '"hidden"' not in text + as_json


@pytest.mark.parametrize(("action", "status"), [("abort", "aborted"), ("stop", "stopped")])
def test_abort_and_stop(manage, action, status):
    run_id = start("api.chat", "Hi").run_id
    assert manage("thena_runs", action, run_id, "--reason=Oops") == f"Run {run_id} is {status}.\n"
    assert getattr(Run.objects.get(), f"{action}_reason") == "Oops"
    with pytest.raises(CommandError, match=f"already ended as {status}"):
        manage("thena_runs", action, run_id)
    assert json.loads(manage("thena_runs", action, start("api.chat", "Hi").run_id, "--json"))[
        "changed"
    ]


def test_short_id_that_two_runs_share_is_refused(manage):
    for digit in "12":
        Run.objects.create(id=digit * 24 + "abcdef12", workflow="api.chat")
    with pytest.raises(CommandError, match="Several ids"):
        manage("thena_runs", "abort", "abcdef12")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["show"], "needs a run's id"),
        (["show", "7"], "is not a run's id"),
        (["abort", "0" * 32], "No run has the id"),
        (["list", "abcdef12"], "takes no run id"),
        (["--limit=0"], "--limit must be"),
    ],
)
def test_bad_arguments_name_the_cause(manage, arguments, cause):
    with pytest.raises(CommandError, match=cause):
        manage("thena_runs", *arguments)


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"unpriced_calls": 2}, "unknown for 2 calls"),
        ({}, "$0.00"),
        ({"cost_usd": "0.0000004"}, "$0.0000004"),
        ({"cost_usd": "20", "estimated_calls": 1}, "about $20.00, 1 call estimated"),
    ],
)
def test_show_says_what_is_known_of_the_cost(manage, columns, said):
    stored = Run.objects.create(workflow="api.chat", chat_calls=2, **columns)
    lines = manage("thena_runs", "show", str(stored.pk)).splitlines()
    assert ["cost", said] in [line.split(maxsplit=1) for line in lines]
