"""Our own OpenAPI document: true of the replies, and usable with no network."""

import json
import os

import pytest
import schemathesis
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished, request_started
from django.db import close_old_connections, transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from pytest_django.live_server_helper import LiveServer
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.site.agents.api_desk import look_up, refund
from tests.support.browser import expect, sign_in
from thena_django.api.streams import events
from thena_django.models import Approval, Run
from thena_django.testing import call, run_queued, scripted

from .helpers import HELLO, ROOT

EXAMPLES = int(os.environ.get("THENA_TEST_EXAMPLES", "6"))
CONFORMANCE = [status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture
def application(real_values):
    """The site under WSGI, kept inside the test's transaction as Django's test client keeps it."""
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield WSGIHandler()
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


@pytest.fixture
def real_values(ana, boss):
    """Values that get past a 404, from a run of Ana's that has done a bit of everything."""
    ana.start(session_id="s")
    with scripted(call(look_up, topic="x"), call(refund, amount=5)):
        run_queued()
    run, approval = Run.objects.get(), Approval.objects.get()
    boss.post(f"runs/{boss.start(state=['Note'])['id']}/abort")
    return {
        "run_id": str(run.pk),
        "conversation_id": run.conversation_id,
        "approval_id": approval.pk,
        "entry_id": boss.post("memory", {"dataset": "faq", "text": "Nine"}).json()["id"],
        "outbound_id": run.conversation.outbound_messages.create(status="failed").pk,
        "dataset": "faq",
        "workflow": "api.chat",
    }


def test_schemathesis_finds_no_500_and_no_undocumented_reply(
    application, real_values, ana, boss, monkeypatch
):
    monkeypatch.setattr(events, "KEEP_ALIVE_SECONDS", 0.02)
    schema = schemathesis.openapi.from_wsgi(ROOT + "openapi.json", application)
    statuses = set()

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(data=st.data())
    def try_out(cases, data):
        case = data.draw(cases)
        if data.draw(st.integers(0, 3)) < 3:
            make_real(case, real_values)
        if isinstance(case.query, dict) and "wait" in case.query:
            case.query["wait"] = "0.001"
        case.cookies = {}
        headers = data.draw(st.sampled_from([boss.headers, ana.headers]))
        with transaction.atomic():
            response = case.call(headers=headers)
            transaction.set_rollback(True)
        statuses.add(response.status_code)
        may_be_down = case.path.endswith("/health")
        case.validate_response(response, CONFORMANCE + [not_a_server_error] * (not may_be_down))

    for found in schema.get_all_operations():
        modes = schemathesis.GenerationMode
        try_out(st.one_of(found.ok().as_strategy(generation_mode=mode) for mode in modes))
    assert {200, 202, 204, 403, 422} <= statuses


def make_real(case, values):
    for part in (case.path_parameters, case.body):
        if isinstance(part, dict):
            part.update({name: values[name] for name in values.keys() & part.keys()})


@pytest.fixture
def url(transactional_db):
    server = LiveServer("127.0.0.1")  # pytest-django's own would outlive this test.
    yield server.url
    server.stop()


def test_docs_page_works_offline_and_can_start_a_run(url, page, ana):
    sign_in(page, url, ana.user)
    page.goto(f"{url}{ROOT}docs")
    page.get_by_text("Create Run").click()
    page.locator(".try-out__btn").click()
    page.locator("textarea").fill(json.dumps(HELLO))
    page.locator(".execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("queued")
    assert Run.objects.get().user == ana.user
