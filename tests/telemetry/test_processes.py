"""Real OTLP exporters in a web process and two workers."""

from urllib.request import Request, urlopen

import pytest
from django.conf import settings

from tests.messaging.helpers import URL, everything_stored
from tests.messaging.payloads import ANA, ANA_ID, credentials, encode, meta, text
from tests.support.model_server import call, calls
from tests.support.processes import Child, daphne
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import expire_leases
from thena_django import RunHandle
from thena_django.execution.worker.maintenance import recover_runs
from thena_django.models import Approval, OutboundMessage, Run

from .receiver import Receiver, attributes

pytestmark = pytest.mark.django_db(transaction=True)

SITE = "tests.telemetry.traced_site"


def test_one_trace_runs_from_the_webhook_over_an_approval_a_sleep_and_a_crash(
    cloud, open_inbox, model_server
):
    open_inbox(cloud, WORKFLOW="visit")
    model_server.script(calls(call("book", patient="Zuleica")), "Zuleica is booked.")
    model_server.script(calls(call("crash")), "See you, Zuleica.")
    thena = settings.THENA | {"EMBEDDED_WORKER": False, "POLL_SECONDS": 0.1}
    body = encode(meta(text("I am Zuleica"), name="Zuleica"))
    headers = credentials(body) | {"baggage": "name=Zuleica"}

    def env(service):
        return {"THENA_TEST_RECEIVER": receiver.url, "OTEL_SERVICE_NAME": service}

    def count(name):
        return [span.name for _, span in receiver.spans()].count(name)

    with (
        Receiver() as receiver,
        Child(SITE, "thena_worker", env=env("worker-1"), THENA=thena) as first,
        Child(SITE, "thena_worker", env=env("worker-2"), THENA=thena) as second,
        daphne(f"{SITE}:application", env=env("web"), THENA=thena) as web,
    ):
        for worker in (first, second):
            worker.wait_until(lambda worker=worker: "serves:" in worker.output)
        urlopen(Request(web.url + URL, body, headers), timeout=PATIENCE).close()
        approval = eventually(Approval.objects.first)
        handle = RunHandle(approval.run_id)
        handle.approve(approval.call_id)
        # So that the crash cuts nothing else short.
        eventually(lambda: count("invoke_workflow visit") == 2 and count("send clinic"))
        eventually(OutboundMessage.objects.filter(status="sent").exists)
        handle.wake()
        eventually(lambda: first.process.poll() or second.process.poll())
        expire_leases(Run.objects.get().worker)
        recover_runs(30)
        assert handle.result(PATIENCE).reply == "See you, Zuleica."
        eventually(lambda: count("send clinic") == 2 and count("POST"))
        survivor = second if first.process.poll() else first
        survivor.process.terminate()  # The SDK exports its metrics as the process exits.
        assert survivor.process.wait(PATIENCE) == 0

    services, spans = zip(*receiver.spans(), strict=True)
    assert set(services) == {"web", "worker-1", "worker-2"}
    assert len({span.trace_id for span in spans}) == 1
    by_id = {span.span_id: span for span in spans}

    def path_of(span):
        if span.parent_span_id and span.parent_span_id not in by_id:
            return f"(lost) > {span.name}"
        return " > ".join(
            filter(None, [span.parent_span_id and path_of(by_id[span.parent_span_id]), span.name])
        )

    start = "POST > receive clinic > start visit"
    attempt = f"{start} > invoke_workflow visit"
    assert set(map(path_of, spans)) == {
        *("POST", "POST > receive clinic", start, attempt, f"{start} > send clinic"),
        f"{attempt} > invoke_agent Desk",
        f"{attempt} > invoke_agent Desk > chat test-model",
        f"{attempt} > invoke_agent Desk > execute_tool book",
        f"{attempt} > invoke_agent Desk > execute_tool book > calendar",
        "(lost) > chat test-model",  # The spans that were open died with their process.
        f"{attempt} > invoke_agent Reminder",
        f"{attempt} > invoke_agent Reminder > execute_tool crash",
        f"{attempt} > invoke_agent Reminder > chat test-model",
    }
    attempts = [attributes(span) for span in spans if span.name == "invoke_workflow visit"]
    assert [each["thena.status"] for each in attempts] == ["waiting", "waiting", "completed"]
    waits = [each["thena.run.waits_for"].values[0].string_value for each in attempts[:2]]
    assert (waits, attempts[2]["thena.run.follows_crash"]) == (["approval", "sleep"], True)

    measured = receiver.metrics()
    (ended,) = measured["thena.runs"].sum.data_points
    assert attributes(ended) == {"thena.workflow": "visit", "thena.status": "completed"}
    (failed,) = measured["thena.tool.errors"].sum.data_points
    assert attributes(failed)["error.type"] == "interrupted"
    assert len(measured["thena.queue.depth"].gauge.data_points) == 4
    exported = str(receiver.received)
    for private in ("Zuleica", ANA, ANA_ID, "wamid", Run.objects.get().session_id):
        assert private not in exported
    assert "name=Zuleica" not in everything_stored()
