import sys
import threading
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.trace import TracerProvider

from tests.execution.helpers import agent, in_thread
from tests.messaging.helpers import post
from tests.messaging.payloads import BIA, meta, text
from tests.support.model_server import Reply
from tests.support.waiting import eventually
from thena_django import ChatResponse, ProviderError, run, send, start, tool
from thena_django.engine.errors import NoResult
from thena_django.models import Run
from thena_django.telemetry import instruments
from thena_django.testing import call, run_queued, scripted

pytestmark = pytest.mark.django_db(transaction=True)


@tool
def look() -> str:
    return "Seen."


def test_each_run_is_counted_once_however_it_ends(sdk):
    agent()
    with scripted("Hello.", ProviderError("No.")):
        run("desk", "Hi")
        start("desk", "Hi")
        run_queued()
    (aborted := start("desk", "Hi")).abort()
    aborted.abort()
    start("desk", "Hi").stop()
    undone = start("desk", "Hi")
    with transaction.atomic():
        undone.abort()
        transaction.set_rollback(True)
    ended = dict.fromkeys(["completed", "failed", "aborted", "stopped"], 1)
    assert sdk.measured("thena.runs", "thena.status") == ended
    assert [sdk.path_of(span) for span in sdk.named("end desk")] == [["start desk", "end desk"]] * 2


def test_the_queues_are_measured_with_no_worker(sdk, cloud):
    agent()
    late, parked, _ = (start("desk", "Hi") for _ in range(3))
    start("desk", "Hi", run_at=timezone.now() + timedelta(days=1))
    hour_ago = timezone.now() - timedelta(hours=1)
    Run.objects.filter(pk=late.run_id).update(due_at=hour_ago)
    Run.objects.filter(pk=parked.run_id).update(parked_at=hour_ago - timedelta(hours=1))
    post(meta(text("Oi")))
    send("clinic", f"+{BIA}", "Oi")
    depths = sdk.measured("thena.queue.depth", "thena.queue")
    assert depths == {"runs": 2, "parked": 1, "inbox": 1, "outbox": 1}
    hours = {k: v // 3600 for k, v in sdk.measured("thena.queue.age", "thena.queue").items()}
    assert hours == {"runs": 1, "parked": 2, "inbox": 0, "outbox": 0}


def test_the_first_text_is_timed_once_as_it_is_shown_with_the_wait_in_the_queue(sdk, model_server):
    agent()
    model_server.script(slow := Reply("One two three", hold=threading.Event(), hold_after=2))
    start("desk", "Hi")
    Run.objects.update(created_at=timezone.now() - timedelta(hours=1))
    running = in_thread(run_queued)
    eventually(lambda: sdk.measured("thena.run.time_to_first_text"))
    slow.hold.set()
    running.result(30)
    (point,) = sdk.points("thena.run.time_to_first_text")
    assert (point.count, point.sum // 3600) == (1, 1)


def test_a_call_that_could_not_reach_its_server_is_an_error(sdk):
    @tool
    def orders() -> str:
        raise NoResult("The server is down.", has_begun=False)

    agent(tools=[orders])
    with scripted(call(orders), "Sorry."):
        run("desk", "Hi")
    assert sdk.measured("thena.tool.errors", "error.type") == {"not_made": 1}


def test_estimates_and_unknown_costs_are_kept_apart(sdk, model_server):
    agent()
    model_server.script(Reply("Hello there.", usage=None))
    tokens = run("desk", "Hi").usage.tokens
    assert sdk.measured("thena.model.estimated_tokens") == {(): tokens}
    assert sdk.measured("thena.model.unpriced_calls") == {(): 1}
    assert sdk.measured("gen_ai.client.inference.usage.input_tokens") == {}


def test_an_attribute_has_only_so_many_values(sdk, monkeypatch):
    monkeypatch.setattr(instruments, "MAX_VALUES", 2)
    agent()
    names = "abcda"
    with scripted(*(ChatResponse("Hello.", model=name) for name in names)):
        for _ in names:
            run("desk", "Hi")
    found = sdk.measured("gen_ai.client.inference.duration", "gen_ai.response.model")
    assert found == {"a": 2, "b": 1, "_OTHER": 2}


def test_metrics_need_no_tracer(sdk, monkeypatch):
    monkeypatch.setattr(trace, "get_tracer_provider", trace.ProxyTracerProvider)
    agent(tools=[look])
    with scripted(call(look), "Hello."):
        run("desk", "Hi")
    assert sdk.measured("gen_ai.execute_tool.duration", "gen_ai.tool.name") == {"look": 1}
    durations = sdk.measured("gen_ai.invoke_agent.duration", "gen_ai.operation.name")
    assert durations == {"invoke_workflow": 1, "invoke_agent": 1}
    assert Run.objects.get().traceparent == ""


def count_statements():
    statements = CaptureQueriesContext(connection)
    # In a transaction, so that all are on this thread.
    with scripted(call(look), "Hello."), transaction.atomic(), statements:
        start("desk", "Hi")
        run_queued()
    return len(statements)


def test_an_sdk_costs_a_run_no_statement(request):
    agent(tools=[look])
    count_statements()
    without = count_statements()
    sdk = request.getfixturevalue("sdk")
    assert (count_statements(), len(sdk.named("execute_tool look"))) == (without, 1)


@pytest.mark.parametrize("is_disabled", [False, True])
def test_with_no_sdk_or_a_disabled_one_no_step_calls_telemetry(monkeypatch, is_disabled):
    if is_disabled:
        monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
        tracers = TracerProvider(shutdown_on_exit=False)
        meters = MeterProvider(shutdown_on_exit=False)
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: tracers)
        monkeypatch.setattr(metrics, "get_meter_provider", lambda: meters)

    def count_calls(turns):
        called = []

        def note(frame, event, argument):
            module = frame.f_globals.get("__name__", "")
            if event == "call" and module.startswith(("opentelemetry", "thena_django.telemetry")):
                called.append(frame.f_code.co_name)

        # In a transaction the run has an event loop and a thread of its own, which start here.
        with scripted(*[call(look)] * turns, "Hello."), transaction.atomic():
            threading.setprofile(note)
            sys.setprofile(note)
            try:
                run("desk", "Hi")
            finally:
                sys.setprofile(None)
                threading.setprofile(None)
        assert "observe_attempt" in called
        return sorted(called)

    agent(tools=[look])
    count_calls(0)
    assert count_calls(3) == (calls := count_calls(0))
    assert len(calls) < 30, calls
