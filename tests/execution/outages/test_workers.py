"""A worker probes a real server that is down, and lets the parked runs go when it is back."""

import threading

import pytest
from django.db.models import F

from tests.execution.helpers import agent
from tests.support.model_server import ModelServer, http_error
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import WorkerThread
from thena_django import start, start_many
from thena_django.execution.outages import parking, poller
from thena_django.execution.worker.health import check_health
from thena_django.models import ProviderOutage, Run
from thena_django.testing import run_queued

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _quick(monkeypatch, configure):
    monkeypatch.setattr(parking, "MIN_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(poller, "MIN_PROBE_SECONDS", 0.05)
    monkeypatch.setattr(poller, "STEP_SECONDS", 0.05)
    configure(OUTAGE_WAIT_SECONDS=900, POLL_SECONDS=0.05)


@pytest.mark.parametrize(
    "refusal", [http_error(503), http_error(429, headers={"Retry-After": "0.2"})]
)
def test_all_are_answered_when_it_is_back(model_server, refusal):
    is_back = threading.Event()
    model_server.respond = lambda request: "Hello" if is_back.is_set() else refusal
    agent()
    batch = start_many("desk", ["Oi"] * 40)
    with WorkerThread(capacity=4):
        health = eventually(lambda: (h := check_health()).parked >= 35 and h.providers_down and h)
        assert (health.is_ok, health.providers_down[0].model) == (True, "test-model")
        # Had each run tried, with its retries, there would be 120.
        assert len(model_server.requests) < 80
        is_back.set()
        assert [each.reply for each in batch.results(PATIENCE)] == ["Hello"] * 40
        eventually(lambda: not check_health().providers_down)


def test_one_providers_outage_holds_no_slot_from_anothers_runs(model_server, configure):
    with ModelServer(respond=lambda request: http_error(503)) as broken:
        providers = {"default": model_server, "broken": broken}
        configure(PROVIDERS={name: each.provider_settings() for name, each in providers.items()})
        agent("stuck", provider="broken")
        agent()
        model_server.script("Hello")
        start_many("stuck", ["Oi"] * 5)
        with WorkerThread(capacity=1):
            eventually(lambda: Run.objects.filter(parked_at__isnull=False).count() == 5)
            assert start("desk", "Oi").result(PATIENCE).reply == "Hello"


def test_a_request_that_always_draws_an_error_keeps_no_other_parked(model_server):
    is_back = threading.Event()

    def respond(request):
        is_cursed = request.messages[-1]["content"] == "Cursed"
        return "Hello" if is_back.is_set() and not is_cursed else http_error(500)

    model_server.respond = respond
    agent()
    handles = [start("desk", each) for each in ("Cursed", "Oi", "Oi")]
    with WorkerThread():
        eventually(lambda: Run.objects.filter(parked_at__isnull=False).count() == 3)
        is_back.set()
        assert [each.result(PATIENCE).reply for each in handles[1:]] == ["Hello"] * 2


def test_parked_runs_all_go_once_the_site_has_changed_its_provider(model_server, configure):
    agent()
    with ModelServer(respond=lambda request: http_error(503)) as broken:
        configure(PROVIDERS={"default": broken.provider_settings(max_retries=0)})
        batch = start_many("desk", ["Oi"] * 6)
        run_queued()
    model_server.respond = lambda request: "Hello"
    configure(PROVIDERS={"default": model_server.provider_settings()})
    with WorkerThread():
        assert [each.reply for each in batch.results(PATIENCE)] == ["Hello"] * 6
        eventually(ProviderOutage.objects.filter(is_down=False).exists)


def test_probes_that_no_worker_takes_keep_no_other_run_parked(model_server):
    model_server.respond = lambda request: http_error(503)
    agent("reports")
    agent()
    start_many("reports", ["Oi"] * 4)
    run_queued()
    chat = start("desk", "Oi")
    run_queued()
    Run.objects.filter(workflow="reports").update(probe_at=F("created_at"))
    model_server.respond = lambda request: "Hello"
    with WorkerThread(serves=lambda name: name == "desk"):
        assert chat.result(PATIENCE).reply == "Hello"


def test_runs_that_parked_with_no_call_wait_for_the_retry_after_too(model_server):
    model_server.respond = lambda request: http_error(429, headers={"Retry-After": "300"})
    agent()
    start_many("desk", ["Oi"] * 6)
    with WorkerThread(capacity=1):
        eventually(lambda: parking.parked().count() == 6)
    waits = [each.probe_at - each.parked_at for each in Run.objects.all()]
    assert (len(model_server.requests) < 6, min(waits).total_seconds() > 250) == (True, True)
