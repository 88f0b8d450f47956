"""A run waits in the database while its provider is down, and goes on when it is back."""

import time
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db.models import F

from tests.execution.helpers import agent, echo, row, said, workflow
from tests.messaging.helpers import WORKFLOW, exchange
from tests.messaging.payloads import meta, text
from tests.support.model_server import ModelServer, Reply, http_error
from thena_django import (
    Agent,
    Budget,
    ContextOverflow,
    Middleware,
    ProviderError,
    RunFailed,
    as_tool,
    parallel,
    run,
    start,
    tool,
)
from thena_django.models import Conversation, DraftPiece, Message, Run
from thena_django.testing import call, run_queued, scripted

pytestmark = pytest.mark.django_db

NOTICE = "We got your message, but the answer will take a little longer."
APOLOGY = "Sorry, I could not answer that. Please try again in a moment."


def down(request=None):
    return ProviderError("The server answered 503.", transient=True)


@pytest.fixture(autouse=True)
def _patient(configure):
    configure(OUTAGE_WAIT_SECONDS=900)


def let_pass(seconds):
    earlier = {name: F(name) - timedelta(seconds=seconds) for name in ("parked_at", "due_at")}
    Run.objects.filter(parked_at__isnull=False).update(**earlier)


def test_a_parked_run_is_queued_with_its_reason_and_goes_on_from_its_position():
    booked = []

    @tool
    def book() -> str:
        booked.append(1)
        return "Booked"

    agent(tools=[book], budget=Budget(max_chat_calls=2))
    handle = start("desk", "Book Monday")
    with scripted(call("book"), down(), down(), "You are booked."):
        run_queued()
        parked = row(handle)
        assert (parked.status, parked.is_parked, parked.lease_expires_at) == ("queued", True, None)
        assert "The server answered 503." in parked.queue_reason
        run_queued()
        assert row(handle).parked_at == parked.parked_at
        run_queued()
    assert (handle.result().reply, booked) == ("You are booked.", [1])
    assert (row(handle).is_parked, row(handle).queue_reason) == (False, "")


def test_later_messages_wait_behind_it_in_order():
    agent()
    texts = ["book Monday", "hello?", "never mind, cancel"]
    with scripted(default=down) as model:
        handles = [start("desk", each, session_id="s1") for each in texts]
        run_queued()
    assert len(model.requests) == 1
    with scripted(default=echo) as model:
        run_queued()
    assert [said(request)[-1][1] for request in model.requests] == texts
    assert [each.result().reply for each in handles] == [f"Re: {each}" for each in texts]


def test_it_fails_as_before_once_the_wait_is_over():
    agent()
    handle = start("desk", "Oi")
    with scripted(default=down):
        run_queued()
        let_pass(901)
        run_queued()
    assert (row(handle).status, row(handle).queue_reason) == ("failed", "")
    assert "503" in row(handle).error


@pytest.mark.parametrize(
    ("site", "own", "status"),
    [(0, None, "failed"), (0, 60, "queued"), (900, 0, "failed"), (900, None, "queued")],
)
def test_a_workflow_overrides_the_sites_wait(configure, site, own, status):
    configure(OUTAGE_WAIT_SECONDS=site)
    agent(outage_wait_seconds=own)
    handle = start("desk", "Oi")
    with scripted(default=down):
        run_queued()
    assert row(handle).status == status


@pytest.mark.parametrize(
    "error", [ProviderError("The key is wrong."), ContextOverflow("Too long.", transient=True)]
)
def test_a_failure_that_time_cannot_mend_is_not_waited_for(error):
    agent()
    handle = start("desk", "Oi")
    with scripted(default=lambda request: error):
        run_queued()
    assert row(handle).status == "failed"


def test_an_on_error_that_answers_comes_first_and_one_that_does_not_lets_it_park():
    agent("answers", on_error=lambda self, ctx, error: "Please call us.")
    agent("silent", on_error=lambda self, ctx, error: None)
    answered, parked = start("answers", "Oi"), start("silent", "Oi")
    with scripted(default=down):
        run_queued()
    assert (answered.result().reply, row(parked).is_parked) == ("Please call us.", True)


def test_a_caller_who_waits_hears_of_the_failure_at_once():
    agent()
    with scripted(down()), pytest.raises(RunFailed, match="503"):
        run("desk", "Oi")


def test_a_branch_that_finished_is_not_run_again():
    class Left(Agent):
        pass

    class Right(Agent):
        pass

    workflow(parallel(Left, Right))
    handle = start("desk", "Oi")
    with scripted(by_agent={Left: ["Left"], Right: [down(), "Right"]}) as model:
        run_queued()
        assert row(handle).is_parked
        run_queued()
    assert (handle.result().status, len(model.requests)) == ("completed", 3)


@pytest.mark.parametrize(("action", "status"), [("abort", "aborted"), ("stop", "stopped")])
def test_a_parked_run_can_be_ended_and_the_next_goes_on(action, status):
    agent()
    first, second = (start("desk", each, session_id="s1") for each in ("One", "Two"))
    with scripted(down()):
        run_queued()
    assert getattr(first, action)()
    with scripted("Two it is"):
        run_queued()
    assert (row(first).status, row(first).queue_reason) == (status, "")
    assert second.result().reply == "Two it is"


def test_a_contact_gets_one_notice_and_then_the_answers(cloud):
    with scripted(default=down):
        for each in ("book Monday", "hello?", "hello??"):
            exchange(meta(text(each)))
    assert cloud.texts == [NOTICE]
    with scripted(default=echo) as model:
        exchange()
    assert cloud.texts == [NOTICE, "Re: book Monday", "Re: hello??"]
    assert NOTICE not in str([said(request) for request in model.requests])


def test_an_inbox_overrides_the_sites_wait(cloud, open_inbox):
    open_inbox(cloud, OUTAGE_WAIT_SECONDS=0)
    with scripted(default=down):
        exchange(meta(text("Oi")))
    assert cloud.texts == [APOLOGY]


def test_a_contact_hears_when_the_wait_ends_with_no_answer(cloud):
    with scripted(default=down):
        exchange(meta(text("Oi")))
        let_pass(901)
        exchange()
    assert cloud.texts == [NOTICE, APOLOGY]


def test_a_contact_who_writes_behind_the_sites_parked_run_gets_the_notice(cloud):
    with scripted("Hello"):
        exchange(meta(text("Oi")))
    start(WORKFLOW, "Remind them", session_id=Conversation.objects.get().session_id)
    with scripted(default=down):
        exchange()
        assert cloud.texts == ["Hello"]
        for each in ("hello?", "hello??"):
            exchange(meta(text(each)))
    assert cloud.texts == ["Hello", NOTICE]


def test_a_contact_who_is_behind_the_sites_run_when_it_parks_gets_the_notice(cloud):
    with scripted("Hello"):
        exchange(meta(text("Oi")))
    start(WORKFLOW, "Remind them", session_id=Conversation.objects.get().session_id)
    with scripted(default=down):
        exchange(meta(text("hello?")))
    assert cloud.texts == ["Hello", NOTICE]


def test_the_time_of_calls_that_met_the_outage_uses_up_no_budget(monkeypatch):
    skipped = []
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + sum(skipped))
    monkeypatch.setattr("thena_django.engine.budget.time", clock)

    def down_after_retries(request):
        skipped.append(20)
        return down()

    agent(budget=Budget(max_duration=50))
    handle = start("desk", "Oi")
    with scripted(*[down_after_retries] * 3, "Hello"):
        for _ in range(4):
            run_queued()
    assert (handle.result().status, handle.result().reply) == ("completed", "Hello")


def test_half_an_answer_is_no_part_of_the_history(model_server, configure):
    configure(PROVIDERS={"default": model_server.provider_settings(max_retries=0)})
    model_server.script(Reply("Half of an answer " * 200, drop_after=500), "Whole")
    agent()
    handle = start("desk", "Oi", session_id="s1")
    run_queued()
    assert row(handle).is_parked
    run_queued()
    assert handle.result().reply == "Whole"
    assert not DraftPiece.objects.exists()
    assert [each.content for each in Message.objects.in_order()] == ["Oi", "Whole"]


def test_it_parks_only_when_the_fallback_is_down_too(model_server, configure):
    with ModelServer(http_error(503), "Hello") as second:
        first = model_server.provider_settings(max_retries=0) | {"FALLBACK": "second"}
        configure(PROVIDERS={"default": first, "second": second.provider_settings(max_retries=0)})
        model_server.respond = lambda request: http_error(503)
        agent()
        handle = start("desk", "Oi")
        run_queued()
        assert "Every provider failed" in row(handle).queue_reason
        run_queued()
    assert handle.result().reply == "Hello"


def test_a_branch_that_met_an_outage_goes_on_after_the_approval_beside_it():
    paid = []

    @tool(needs_approval=True)
    def refund() -> str:
        paid.append(1)
        return "Paid"

    class Left(Agent):
        tools = [refund]

    class Right(Agent):
        pass

    workflow(parallel(Left, Right))
    handle = start("desk", "Oi")
    with scripted(by_agent={Left: [call("refund"), "Left"], Right: [down(), down(), "Right"]}):
        run_queued()
        assert handle.approve(row(handle).approvals.get().call_id)
        run_queued()
        assert row(handle).is_parked
        run_queued()
    assert (handle.result().output, paid) == (["Left", "Right"], [1])


def test_it_parks_inside_a_sub_workflow():
    class Expert(Agent):
        pass

    desk = agent(tools=[as_tool(Expert, name="ask", description="Ask the expert.")])
    handle = start("desk", "Oi")
    answers = {desk: [call("ask", message="When?"), echo], Expert: [down(), down(), "Monday"]}
    with scripted(by_agent=answers):
        for _ in range(2):
            run_queued()
            assert row(handle).is_parked
        run_queued()
    usage = handle.result().usage
    assert (handle.result().reply, usage.chat_calls, usage.tool_calls) == ("Re: Monday", 3, 1)


@pytest.mark.parametrize("second_call", ["the same provider", "another"])
def test_middleware_that_fails_after_an_answer_cannot_keep_a_run_for_ever(configure, second_call):
    class Check(Middleware):
        async def model_call(self, request):
            await self.get_response(request)
            if second_call == "another":
                raise down()
            return await self.get_response(request)

    configure(MIDDLEWARE=[Check])
    agent()
    handle = start("desk", "Oi")
    with scripted(*["Hello", down()] * 2 if second_call != "another" else ["Hello"] * 2):
        run_queued()
        let_pass(901)
        run_queued()
    assert row(handle).status == "failed"
