"""What docs/reference/security.md says does not leave."""

import json
import logging
import sys
from dataclasses import dataclass

import pytest
from django.core.signals import got_request_exception
from django.views.debug import ExceptionReporter

from tests.api.helpers import HELLO
from tests.messaging.helpers import exchange
from tests.messaging.payloads import ANA, meta, text
from thena_django import Agent, Context, as_tool, register, start, tool
from thena_django.api import start_run
from thena_django.api.streams import events
from thena_django.engine.definition.registry import registry
from thena_django.models import ApiKey, Run
from thena_django.testing import call, run_queued, scripted

DATA = "only-for-tools"
KEY = "sk-0123456789abcdefABCDEF"


def all_told(caller, run_id):
    """The reply of every route that reads something of a run's."""
    run = Run.objects.get(pk=run_id)
    chat = f"conversations/{run.conversation_id}"
    routes = [f"runs/{run_id}{part}" for part in ("", "/steps", "/messages")]
    routes += ["runs", "conversations", chat, f"{chat}/messages", "approvals", "memory"]
    told = [caller.get(route).content.decode() for route in routes]
    return " ".join([*told, json.dumps(caller.events(run_id))])


@pytest.fixture(autouse=True)
def _short_streams(monkeypatch, caplog):
    monkeypatch.setattr(events, "KEEP_ALIVE_SECONDS", 0.2)
    caplog.set_level(logging.DEBUG, "thena_django")


def test_a_user_is_told_no_inner_work_and_nobody_the_data(ana, boss, caplog):
    @tool
    def charge(ctx: Context, note: str) -> str:
        """Fails."""
        ctx.meta(seen=repr(ctx))
        raise ValueError("inner-error")

    class Expert(Agent):
        """Knows."""

    expert = as_tool(Expert)
    register("desk")(type("Desk", (Agent,), {"tools": [charge, expert]}))
    session_id = f"user:{ana.user.pk}:s"
    run_id = start("desk", "Hi", user=ana.user, session_id=session_id, data={"k": DATA}).run_id
    script = [call(charge, note="inner-argument"), call(expert, message="inner-question")]
    with scripted(*script, "inner-answer", RuntimeError("inner-failure")):
        run_queued()
    to_user, to_staff = all_told(ana, run_id), all_told(boss, run_id)
    for inner in ("error", "argument", "question", "answer", "failure"):
        assert (f"inner-{inner}" in to_user, f"inner-{inner}" in to_staff) == (False, True)
    assert "Traceback" not in to_user and "charge" not in to_user
    assert DATA not in to_user + to_staff + caplog.text


def test_data_that_no_longer_fits_its_class_is_not_quoted(boss, caplog):
    @dataclass
    class Account:
        card: int

    register("typed")(type("Typed", (Agent,), {}))
    run_id = boss.start(workflow="typed", session_id="s", data={"card": DATA})["id"]
    registry["typed"].workflow.data_class = Account  # A release between the start and the run.
    with scripted():
        run_queued()
    assert "card" in Run.objects.get(status="failed").error
    assert DATA not in all_told(boss, run_id) + caplog.text + Run.objects.get().traceback


def test_djangos_error_report_does_not_quote_data(backend, monkeypatch):
    reports = []

    def report(request, **_):
        reports.append(ExceptionReporter(request, *sys.exc_info()).get_traceback_html())

    monkeypatch.setattr(start_run, "accept", lambda request: 1 / 0)
    backend.client.raise_request_exception = False
    got_request_exception.connect(report)
    try:
        backend.post("runs", HELLO | {"data": {"k": DATA}})
    finally:
        got_request_exception.disconnect(report)
    assert "ZeroDivisionError" in reports[0]
    assert reports[0].count(DATA) == 0


def test_secrets_in_tool_traffic_are_masked_as_in_the_admin(boss):
    @tool
    def fetch(url: str) -> str:
        """Fetches."""
        return f"Used {KEY}"

    @tool(needs_approval=True)
    def sign_in(password: str) -> str:
        """Signs in."""

    register("desk")(type("Desk", (Agent,), {"tools": [fetch, sign_in]}))
    run_id = boss.start(workflow="desk", session_id="s")["id"]
    with scripted(call(fetch, url=f"/?key={KEY}"), call(sign_in, password="hunter2")):
        run_queued()
    told = all_told(boss, run_id)
    assert "run.waiting" in told and "Used ***" in told
    assert KEY not in told and "hunter2" not in told


def test_a_fault_in_a_stream_is_logged_without_its_text(caplog):
    assert events.explain(ValueError("Ana is ill")).status == 500
    assert "ValueError" in caplog.text and "Ana" not in caplog.text


def test_a_failing_whatsapp_chat_logs_no_text_name_or_phone(cloud, caplog):
    with scripted(RuntimeError(f"Ana at {ANA} has a rash")):
        exchange(meta(text("I have a rash")), {"odd": f"{ANA} rash"})
    assert Run.objects.get().status == "failed"
    assert not any(private in caplog.text for private in (ANA, "Ana", "rash"))


def test_a_key_is_stored_as_its_hash_and_first_characters(ana):
    key = ana.headers["Authorization"].removeprefix("Bearer ")
    (row,) = ApiKey.objects.values()
    assert row["hint"] == key[:10] and key[:11] not in str(row) and key[-20:] not in str(row)
