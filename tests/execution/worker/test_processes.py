"""Real Daphne and worker processes, a real model socket, and real signals."""

import json
import os
import signal
import threading
from urllib.request import Request, urlopen

import pytest
from django.conf import settings as django_settings
from django.contrib.auth.models import Group

from tests.execution.helpers import agent, row
from tests.support.model_server import Reply, call, calls
from tests.support.needs import need_redis
from tests.support.processes import Child, daphne, worker_process
from tests.support.waiting import PATIENCE, eventually, reaches
from thena_django import RunHandle, start
from thena_django.models import ApiKey, Worker

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def thena(model_server):
    """Settings for a child process."""
    return lambda **keys: {"PROVIDERS": {"default": model_server.provider_settings()}, **keys}


def held(*args, **options):
    return Reply(*args, hold=threading.Event(), **options)


def done():
    return sorted(Group.objects.values_list("name", flat=True))


def layers(kind):
    if kind == "polling":
        return {}
    need_redis()
    host = {"address": os.environ["REDIS_URL"]} | (
        {"socket_timeout": 30} if kind == "queues" else {}
    )
    backend = "core.RedisChannelLayer" if kind == "queues" else "pubsub.RedisPubSubChannelLayer"
    config = {"hosts": [host], "prefix": django_settings.NAMESPACE}
    return {"default": {"BACKEND": f"channels_redis.{backend}", "CONFIG": config}}


@pytest.mark.parametrize("kind", ["polling", "pubsub", "queues"])
def test_abort_and_stop_over_http_reach_a_separate_worker(kind, thena, model_server, admin_user):
    # With a layer the worker all but never polls, so only an announcement can reach it in time.
    pace = {"POLL_SECONDS": 0.1} if kind == "polling" else {"POLL_SECONDS": 900}
    settings = {
        "THENA": thena(EMBEDDED_WORKER=False, LEASE_SECONDS=6000, **pace),
        "CHANNEL_LAYERS": layers(kind),
    }
    headers = {
        "Authorization": f"Bearer {ApiKey.objects.issue(admin_user)[1]}",
        "Content-Type": "application/json",
    }

    def post(path, **body):
        url = f"{site.url}/thena/api/v1/runs{path}"
        with urlopen(Request(url, json.dumps(body).encode(), headers), timeout=PATIENCE) as reply:
            return RunHandle(json.load(reply)["id"])

    cut, finished = held("One two three"), held("Let me book.", tool_calls=[call("book")])
    model_server.script(cut, finished)
    with worker_process(**settings), daphne(**settings) as site:
        aborted = post("", workflow="front-desk", message="Oi")
        eventually(lambda: row(aborted).steps.filter(draft="One ").exists())
        post(f"/{aborted.run_id}/abort", reason="Wrong patient")
        assert cut.client_closed.wait(PATIENCE)
        partial = reaches(aborted, "aborted").messages.get(role="assistant")
        assert (partial.content, partial.is_partial) == ("One ", True)

        stopped = post("", workflow="front-desk", message="Oi")
        assert finished.first_chunk_sent.wait(PATIENCE)
        post(f"/{stopped.run_id}/stop")
        finished.hold.set()
        assert reaches(stopped, "stopped").output == "Booked"
    assert (done(), len(model_server.requests)) == (["booking 1"], 2)
    assert not finished.client_closed.is_set()


def test_kill_9_in_a_booking_neither_loses_the_message_nor_books_twice(thena, model_server):
    model_server.script(calls(call("book", hang=True)), "Please check your diary.")
    settings = thena(LEASE_SECONDS=2)
    with worker_process(THENA=settings) as first:
        handle = start("front-desk", "Book me in", session_id="s1")
        eventually(done)
        first.process.kill()
    with worker_process(THENA=settings):
        assert handle.result(PATIENCE).reply == "Please check your diary."
    assert done() == ["booking 1", "signed off"]
    assert "unknown" in model_server.requests[1].messages[-1]["content"]


@pytest.mark.parametrize("process", [worker_process, daphne])
def test_sigterm_finishes_the_turn_and_hands_the_run_back(process, thena, model_server):
    model_server.script(turn := held("Let me book.", tool_calls=[call("book")]))
    with process(THENA=thena()) as child:
        handle = start("front-desk", "Book me in")
        assert turn.first_chunk_sent.wait(PATIENCE)
        assert eventually(Worker.objects.first).is_embedded == (process is daphne)
        child.process.send_signal(signal.SIGTERM)
        eventually(Worker.objects.filter(is_draining=True).exists)
        turn.hold.set()
        assert child.process.wait(PATIENCE) == 0
    assert (row(handle).status, done(), Worker.objects.count()) == ("queued", ["booking 1"], 0)


def test_a_dedicated_worker_takes_its_own_runs_and_exits_with_an_error_when_stuck(
    thena, model_server
):
    model_server.respond = lambda request: calls(call("hang"))
    agent("stuck")
    other, stuck = start("front-desk", "Oi"), start("stuck", "Oi")
    command = ("thena_worker", "--workflows", "stuck,front-desk", "--exclude", "front-desk")
    settings = thena(MAX_STUCK_THREADS=0, POLL_SECONDS=0.05)
    with Child("tests.execution.worker.stuck_site", *command, THENA=settings) as child:
        assert child.process.wait(2 * PATIENCE) == 1
        assert "serves: stuck\n" in child.output
        assert "(MAX_STUCK_THREADS)" in child.output.splitlines()[-1]
    assert (row(other).epoch, row(stuck).status, Worker.objects.count()) == (0, "queued", 0)
