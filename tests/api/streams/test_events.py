import json
import threading

import pytest
from django.contrib.sessions.models import Session

from tests.api.helpers import Api, by_last_name, make_user, parse_events
from tests.site.agents.api_desk import look_up, refund
from tests.support.model_server import Reply
from thena_django import RunHandle, erase
from thena_django.api.streams import events
from thena_django.models import Run
from thena_django.testing import call, run_queued, scripted


@pytest.fixture
def quick_keep_alives(monkeypatch):
    monkeypatch.setattr(events, "KEEP_ALIVE_SECONDS", 0.05)


def untimed(told):
    return [event | {"at": None} for event in told]


def test_replay_goes_on_from_any_event_and_ends_with_204(backend):
    run_id = backend.start(data={"k": "only-for-tools"})["id"]
    with scripted(call(look_up, topic="hours"), "Nine.\n\ndata: x\r"):
        run_queued()
    told = backend.events(run_id)
    assert (told[0]["type"], told[-1]["type"]) == ("run.started", "run.finished")
    assert "".join(event["text"] for event in told) == Run.objects.get().reply
    assert "tool-result" in json.dumps(told) and "only-for-tools" not in json.dumps(told)
    for number, event in enumerate(told[:-1]):
        assert untimed(backend.events(run_id, event["id"])) == untimed(told[number + 1 :])
    assert backend.get(f"runs/{run_id}/events?after={told[-1]['id']}").status_code == 204


def test_user_learns_that_a_run_waits_but_not_for_what(ana, monkeypatch):
    monkeypatch.setattr(events, "KEEP_ALIVE_SECONDS", 0.5)
    run_id = ana.start()["id"]
    with scripted(call(refund, amount=5)):
        run_queued()
    told = [(event["type"], event["details"]) for event in ana.events(run_id)]
    assert told == [("run.started", {}), ("run.waiting", {})]


def test_wsgi_streams_text_before_the_answer_is_whole(worker, model_server, ana, settings):
    settings.MIDDLEWARE = ["django.middleware.gzip.GZipMiddleware", *settings.MIDDLEWARE]
    model_server.script(reply := Reply(["Good ", "morning"], hold=threading.Event()))
    response = ana.get(f"runs/{ana.start()['id']}/events", {"Accept-Encoding": "gzip"})
    assert response["Content-Type"] == "text/event-stream"
    stream = (event for chunk in response for event in parse_events(chunk.decode()))
    assert next(event for event in stream if event["text"])["text"] == "Good "
    reply.hold.set()
    assert "".join(event["text"] for event in stream) == "morning"


def sign_out(user):
    Session.objects.all().delete()


def change_password(user):
    user.set_password("new")
    user.save()


def move_to_another_tenant(user):
    user.last_name = "south"
    user.save()


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("change", "code"),
    [
        (sign_out, "unauthenticated"),
        (change_password, "unauthenticated"),
        (move_to_another_tenant, "not_found"),
        (lambda user: user.user_permissions.clear(), "not_found"),
        (lambda user: erase(session_id="s"), "not_found"),
    ],
)
def test_open_stream_ends_when_its_reader_loses_the_run(
    backend, configure, quick_keep_alives, change, code
):
    configure(ACCESS_POLICY=by_last_name)
    reader, user = Api(), make_user("viewer", "view_run")
    reader.client.force_login(user)
    chunks = iter(reader.get(f"runs/{backend.start(session_id='s')['id']}/events"))
    assert [next(chunks) for _ in range(2)] == [b": keep-alive\n\n"] * 2
    change(user)
    (last,) = parse_events(b"".join(chunks).decode())
    assert (last["type"], last["code"]) == ("error", code)


def test_run_that_never_started_has_only_its_end(ana):
    run_id = ana.start()["id"]
    RunHandle(run_id).abort()
    assert [(e["type"], e["status"]) for e in ana.events(run_id)] == [("run.finished", "aborted")]
