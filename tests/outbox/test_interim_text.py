"""What an agent writes beside its tool calls."""

import pytest
from pydantic import BaseModel

from tests.admin.helpers import ADMIN, text_of
from tests.execution.helpers import workflow
from tests.messaging.helpers import exchange
from tests.messaging.payloads import meta, text
from thena_django import Agent, ChatResponse, RunHandle, ToolError, as_tool, start, tool
from thena_django.models import Conversation, Run
from thena_django.testing import call, scripted

from .test_delivery import SORRY

OPEN = "We open at 8:00."


def beside(words, name="who", finish_reason="tool_calls", **arguments):
    return ChatResponse(words, tool_calls=(call(name, **arguments),), finish_reason=finish_reason)


@tool
def look() -> str:
    return "Seen"


@tool
def book() -> str:
    raise ToolError("It is taken.")


@tool(needs_approval=True)
def cancel() -> str:
    return "Cancelled"


class Desk(Agent):
    tools = [look, book, cancel]


def ask(*answers):
    with scripted(*answers):
        exchange(meta(text("When do you open?")))
        exchange()


@pytest.mark.parametrize(
    ("is_always", "last", "sent"),
    [
        (False, "", [OPEN]),
        (False, "Anything else?", ["Anything else?"]),
        (False, RuntimeError(), [SORRY]),
        (True, "", [OPEN]),
        (True, "Anything **else**?", [f"{OPEN}\n\nAnything *else*?"]),
        (True, "We open at **8:00**! Bye.", ["We open at *8:00*! Bye."]),
        (True, RuntimeError(), [OPEN, SORRY]),
    ],
)
def test_it_is_delivered_once_and_is_not_the_reply(cloud, open_inbox, is_always, last, sent):
    open_inbox(cloud, SEND_INTERIM_TEXT=is_always)
    ask(beside(OPEN), beside(OPEN), last)
    assert cloud.texts == sent
    assert Run.objects.get().reply == (last if isinstance(last, str) else "")


def test_a_retry_does_not_repeat_what_went_before_the_apology(cloud, open_inbox):
    open_inbox(cloud, SEND_INTERIM_TEXT=True)
    ask(beside(OPEN), RuntimeError())
    RunHandle(Run.objects.get().pk).retry()
    with scripted(beside(OPEN), beside("And Saturdays."), "Bye."):
        exchange()
    assert cloud.texts == [OPEN, SORRY, "And Saturdays.\n\nBye."]


@pytest.mark.parametrize("is_always", [False, True])
def test_staff_see_whether_it_went(cloud, open_inbox, admin_client, is_always):
    open_inbox(cloud, SEND_INTERIM_TEXT=is_always)
    ask(beside(OPEN), "Anything else?")
    page = admin_client.get(f"{ADMIN}/conversation/{Conversation.objects.get().pk}/change/")
    assert (f"not sent {OPEN}" in text_of(page)) != is_always


def test_it_waits_through_a_pause_and_goes_once(cloud, open_inbox):
    workflow(Desk)
    open_inbox(cloud, WORKFLOW="desk", SEND_INTERIM_TEXT=True)
    with scripted(beside(OPEN, "cancel"), "Cancelled."):
        exchange(meta(text("Cancel. When do you open?")))
        assert cloud.texts == []
        run = Run.objects.get()
        RunHandle(run.pk).approve(run.approvals.get().call_id)
        exchange()
    assert cloud.texts == [f"{OPEN}\n\nCancelled."]


def test_text_that_was_cut_or_promised_what_failed_gives_way_to_the_apology(cloud, open_inbox):
    workflow(Desk)
    open_inbox(cloud, WORKFLOW="desk", SEND_INTERIM_TEXT=True)
    ask(beside("We never", "look", "length"), beside("You are booked.", "book"), "")
    assert cloud.texts == [SORRY]


def test_only_agents_that_speak_to_the_contact_are_heard(cloud, open_inbox):
    class Verdict(BaseModel):
        ok: bool

    class Planner(Desk):
        internal = True

    class Judge(Desk):
        output_type = Verdict

    class Front(Agent):
        tools = [as_tool(Desk, name="helper", description="Helps.")]

    workflow(Planner, Judge, Front)
    open_inbox(cloud, WORKFLOW="desk", SEND_INTERIM_TEXT=True)
    planning = [beside("Secret plan", "look"), "Plan", beside("Judging", "look"), {"ok": True}]
    ask(*planning, beside(OPEN, "helper", message="Go"), beside("Sub", "look"), "Done", "")
    assert cloud.texts == [OPEN]


def test_a_silent_hand_off_still_says_that_a_person_will_answer(cloud):
    ask(beside(OPEN, "transfer_to_human", reason="Asked"), "")
    assert cloud.texts == [OPEN, "Someone from our team will answer you here."]


def test_a_silent_run_that_the_site_began_stays_silent(cloud):
    ask("Hello")
    with scripted(beside("Checking."), ""):
        start("messaging_desk", "Check", session_id=Conversation.objects.get().session_id)
        exchange()
    assert cloud.texts == ["Hello"]
