"""Calls stay within what a provider's server takes."""

import asyncio

import pytest

from tests.execution.helpers import agent
from tests.support.model_server import Reply, http_error
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import WorkerThread
from thena_django import RunFailed, run, start, start_many
from thena_django.models import Run
from thena_django.providers.transport import capacity

pytestmark = pytest.mark.django_db(transaction=True)


class Limited:
    """A model that answers 429 while it is busy with `most` calls."""

    def __init__(self, most):
        self.most, self.busy, self.peak, self.refused = most, 0, 0, 0

    async def __call__(self, request):
        if self.busy >= self.most:
            self.refused += 1
            return http_error(429, "Too many concurrent requests.")
        self.busy += 1
        self.peak = max(self.peak, self.busy)
        await asyncio.sleep(0.05)
        self.busy -= 1
        return "Hello"


@pytest.fixture
def serve(model_server, configure):
    def serve(respond, **options):
        model_server.respond = respond
        configure(PROVIDERS={"default": model_server.provider_settings(**options)})
        agent()
        return respond

    return serve


def test_max_concurrency_is_never_passed(serve, worker):
    model = serve(Limited(3), max_concurrency=3)
    assert {each.status for each in start_many("desk", ["Oi"] * 20).results(PATIENCE)} == {
        "completed"
    }
    assert (model.peak > 1, model.refused) == (True, 0)


def test_with_no_limit_given_the_calls_back_off_together_and_none_fails(serve, worker):
    model = serve(Limited(3), max_retries=1, retry_delay=0.02)
    results = start_many("desk", ["Oi"] * 40).results(PATIENCE)
    assert ([getattr(each, "reply", each) for each in results], model.refused > 0) == (
        ["Hello"] * 40,
        True,
    )


def test_a_server_that_takes_nothing_still_uses_up_the_retries(serve, model_server):
    serve(lambda request: http_error(429), max_retries=2)
    with pytest.raises(RunFailed, match="429"):
        run("desk", "Oi")
    assert len(model_server.requests) == 3


def test_a_waiting_contact_goes_before_a_batch_and_an_abort_leaves_the_line(
    serve, model_server, gate
):
    async def respond(request):
        await gate.ahold()
        return Reply("Hello")

    serve(respond, max_concurrency=1)
    with WorkerThread():
        batch = start_many("desk", ["Batch"] * 3)
        gate.wait()
        gone, chat = (start("desk", each, session_id=each) for each in ("Gone", "Chat"))
        eventually(lambda: Run.objects.filter(steps__kind="model").count() == 5)
        gone.abort()
        eventually(Run.objects.filter(status="aborted").exists)
        gate.open()
        assert chat.result(PATIENCE).reply == "Hello"
        batch.results(PATIENCE)
    asked = [request.messages[-1]["content"] for request in model_server.requests]
    assert asked == ["Batch", "Chat", "Batch", "Batch"]


@pytest.mark.parametrize("most", [0, -1, 2.5, "20", True])
def test_a_bad_max_concurrency_is_named(serve, most):
    serve(Limited(1), max_concurrency=most)
    with pytest.raises(RunFailed, match="max_concurrency must be a whole number"):
        run("desk", "Oi")


def test_a_request_that_a_busy_server_never_takes_fails_in_the_end(
    serve, model_server, worker, gate, monkeypatch
):
    async def respond(request):
        if request.messages[-1]["content"] == "Refused":
            return http_error(429)
        await gate.ahold()
        return "Hello"

    monkeypatch.setattr(capacity, "ALIVE_SECONDS", 3600)  # As when other calls keep succeeding.
    serve(respond)
    start("desk", "Oi")
    gate.wait()
    refused = start("desk", "Refused")
    eventually(lambda: len(model_server.requests) > 1)
    gate.open()
    with pytest.raises(RunFailed, match="429"):
        refused.result(PATIENCE)


def test_one_429_does_not_keep_every_call_behind_a_slow_one(
    serve, model_server, worker, gate, monkeypatch
):
    async def respond(request):
        if request.messages[-1]["content"] == "Slow":
            await gate.ahold()
        return "Hello"

    monkeypatch.setattr(capacity, "WARY_SECONDS", 0)
    serve(respond)
    model_server.script(http_error(429))
    start("desk", "Slow")
    gate.wait()
    assert start("desk", "Oi").result(PATIENCE).reply == "Hello"
    gate.open()
