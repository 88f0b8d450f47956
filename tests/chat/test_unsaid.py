"""Words that a model wrote and that are not for the visitor, by every way that they could leave."""

import pytest
from pydantic import BaseModel

from tests.api.helpers import make_user
from thena_django import (
    Agent,
    ChatResponse,
    RunHandle,
    Workflow,
    messaging,
    register,
    sleep,
    start,
    tool,
)
from thena_django.chat.visitors import identify
from thena_django.models import Conversation, Message, Run
from thena_django.testing import call, run_queued, scripted

from .helpers import Guest
from .test_runs import events_of

pytestmark = pytest.mark.django_db(transaction=True)


@tool
def look() -> str:
    """Look."""
    return "Found"


def beside(text, name):
    return ChatResponse(text, tool_calls=(call(name),))


@pytest.fixture
def ana(open_chat):
    open_chat(WORKFLOW="shop")
    (guest := Guest()).force_login(make_user("ana"))
    return guest


def all_that_leaves(guest, run_id):
    """A signed-in visitor is also their run's owner in the API."""
    visitor = identify(guest.get(guest.root + "transcript").wsgi_request, "support")
    routes = [f"/thena/api/v1/runs/{run_id}{rest}" for rest in ("", "/events", "/messages")]
    responses = [guest.get(route) for route in (*routes, guest.root + "ai-sdk/messages")]
    assert {each.status_code for each in responses} == {200}
    told = [guest.transcript(), events_of(visitor, run_id), *(r.getvalue() for r in responses)]
    return repr(told)


@pytest.mark.parametrize("is_handed_back", [False, True])
def test_nothing_of_what_a_run_says_during_a_takeover(ana, is_handed_back):
    @register("shop")
    class Shop(Workflow):
        steps = [type("First", (Agent,), {}), sleep(60), type("Later", (Agent,), {"tools": [look]})]

    run_id = ana.say()
    with scripted("I will ask"):
        run_queued()
    messaging.take_over(conversation := Conversation.objects.get())
    with scripted(beside("A secret aside", "look"), "A secret answer"):
        run_queued(include_scheduled=True)
    if is_handed_back:
        messaging.hand_back(conversation)
    assert ana.texts() == ["Hello", "I will ask"]
    told = all_that_leaves(ana, run_id)
    assert "secret" not in told and "text='I will ask'" in told


def test_nothing_of_an_internal_or_a_structured_agent(ana, admin_client):
    class Verdict(BaseModel):
        risk: str

    class Screen(Agent):
        output_type = Verdict
        tools = [look]

    class Plan(Agent):
        internal = True
        tools = [look]

    @register("shop")
    class Shop(Workflow):
        steps = [Screen, Plan, type("Answer", (Agent,), {})]

    run_id = ana.say()
    screening = beside("A secret doubt", "look"), '{"risk": "secret"}'
    with scripted(*screening, beside("A secret aside", "look"), "A secret plan", "Welcome"):
        run_queued()
    assert ana.texts() == ["Hello", "Welcome"] and "secret" not in all_that_leaves(ana, run_id)
    page = admin_client.get(
        f"/admin/thena_django/conversation/{Conversation.objects.get().pk}/change/"
    )
    assert "A secret doubt" in page.text and page.text.count("not sent") == 1


def test_a_transfer_shows_each_agents_words_and_not_the_transfer(ana, open_chat):
    seen = []

    class Billing(Agent):
        """Invoices."""

        tools = [tool(name="peek")(lambda: seen.append(ana.transcript()["activity"]))]

    @register("shop")
    class Triage(Agent):
        transfers_to = [Billing]

    open_chat(WORKFLOW="shop", ACTIVITIES={"Billing": "With the accounts"})
    run_id = ana.say()
    with scripted(beside("One moment", "transfer_to_billing"), call("peek"), "It is paid"):
        run_queued()
    ana.say("Thanks")
    with scripted("Welcome"):
        run_queued()
    assert ana.texts() == ["Hello", "One moment", "It is paid", "Thanks", "Welcome"]
    assert (
        seen == ["With the accounts"] and Message.objects.get(content="Welcome").name == "Billing"
    )
    assert "billing" not in all_that_leaves(ana, run_id).lower()


def test_nor_of_a_follow_up_that_is_aborted_during_a_takeover(ana):
    @register("shop")
    class Shop(Agent):
        tools = [tool(name="cut")(lambda: RunHandle(follow_up).abort())]

    ana.say()
    with scripted("Hi"):
        run_queued()
    messaging.take_over(conversation := Conversation.objects.get())
    follow_up = start("shop", "Nudge", session_id=conversation.session_id, from_site=True).run_id
    with scripted(beside("A secret aside", "cut"), "A secret answer"):
        run_queued()
    assert Run.objects.get(pk=follow_up).status == "aborted"
    assert ana.texts() == ["Hello", "Hi"]
