"""A trace is carried in rows, so these run on each database."""

import asyncio

import pytest

from tests.execution.helpers import agent
from tests.messaging.helpers import exchange, post
from tests.messaging.payloads import item, meta, text
from thena_django import (
    astart,
    start,
    tool,
)
from thena_django.models import Approval, Run
from thena_django.testing import call, run_queued, scripted

pytestmark = pytest.mark.django_db(transaction=True)


@tool(needs_approval=True)
def refund() -> str:
    return "Refunded."


async def test_callers_that_share_a_commit_keep_their_own_traces(sdk):
    async def view(number):
        with sdk.tracer.start_as_current_span("view") as span:
            return (await astart("desk", str(number))).run_id, span.context

    agent()
    callers = dict(await asyncio.gather(*map(view, range(5))))
    assert {s.attributes["thena.run.id"]: s.parent for s in sdk.named("start desk")} == callers


def test_a_burst_is_one_trace_to_which_later_messages_link(sdk, cloud):
    cloud.files["f1"] = b"bytes"
    post(meta(item("document", {"id": "f1"})))
    with scripted(default="Olá!"):
        exchange(meta(text("Oi")))
    (started,), (merged,) = sdk.named("start messaging_desk"), sdk.named("merge messaging_desk")
    assert merged.links[0].context.span_id == started.context.span_id
    assert sdk.path_of(merged) == ["receive clinic", "merge messaging_desk"]
    assert sdk.named("fetch_media clinic")[0].context.trace_id == started.context.trace_id
    assert sdk.path_of(*sdk.named("send clinic"))[1:] == ["start messaging_desk", "send clinic"]


def test_a_run_whose_caller_had_no_sdk_still_has_one_trace(request):
    agent(tools=[refund])
    handle = start("desk", "Hi")
    assert Run.objects.get().traceparent == ""
    sdk = request.getfixturevalue("sdk")
    with scripted(call(refund), "Sorry."):
        run_queued()
        handle.reject(Approval.objects.get().call_id)
        run_queued()
    assert len({span.context.trace_id for span in sdk.spans}) == 1
    asked, declined = sdk.named("execute_tool refund")
    assert asked.attributes["thena.status"] == "waiting"
    assert declined.attributes["thena.step.outcome"] == "not_made"
    assert sdk.measured("thena.tool.errors") == {}
    # It would hold the time that staff took.
    assert sdk.measured("thena.run.time_to_first_text") == {}
