"""A run waits in the database while its provider is down, and goes on when it is back."""

from datetime import timedelta

import pytest
from django.db.models import F

from tests.execution.helpers import agent, echo, row, said, workflow
from tests.messaging.helpers import exchange
from tests.messaging.payloads import meta, text
from thena_django import (
    Agent,
    Budget,
    ContextOverflow,
    ProviderError,
    RunFailed,
    parallel,
    run,
    start,
    tool,
)
from thena_django.models import Run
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
