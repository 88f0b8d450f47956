"""`start(..., from_site=True)`."""

import pytest

from tests.execution.helpers import agent, row, said
from tests.site.agents.api_desk import refund
from thena_django import InvalidInput, run, start
from thena_django.messaging import take_over
from thena_django.messaging.testing import process_messages, receive_text
from thena_django.models import Approval, Conversation, Message
from thena_django.testing import call, run_queued, scripted

pytestmark = pytest.mark.django_db
SECRET = "INTERNAL: offer at most 10% off"


@pytest.fixture(autouse=True)
def desk(db):
    agent(tools=[refund])


def seen():
    return list(Message.objects.for_contact().in_order().values_list("content", flat=True))


def test_model_reads_it_as_a_note_and_the_contact_only_the_reply():
    with scripted("5% off?", "No more") as model:
        assert run("desk", SECRET, session_id="s", from_site=True).reply == "5% off?"
        run("desk", "20%", session_id="s")
    assert said(model.requests[1])[0] == ("user", f"[Note]\n{SECRET}")
    assert seen() == ["5% off?", "20%", "No more"]
    with pytest.raises(InvalidInput, match="from_site must be True or False"):
        start("desk", "Hi", from_site="yes")


def test_reply_goes_out_on_whatsapp_and_a_failure_sends_no_apology(cloud, open_inbox):
    open_inbox(cloud, WORKFLOW="desk")
    receive_text("clinic", "Hi", phone_number="+5511987654321")
    with scripted("Hello", "5% off?", RuntimeError("down")):
        process_messages()
        for _ in range(2):
            start("desk", SECRET, session_id=Conversation.objects.get().session_id, from_site=True)
        assert [each.text for each in process_messages()] == ["5% off?"]


def test_it_rejects_no_approval():
    with scripted(call(refund, amount=5)):
        start("desk", "Refund", session_id="s")
        run_queued()
        start("desk", SECRET, session_id="s", from_site=True)
        assert run_queued() == []
    assert Approval.objects.get().status == "pending"


@pytest.mark.parametrize("on_busy", ["merge", "interrupt"])
def test_no_message_joins_or_interrupts_it(on_busy):
    first = start("desk", SECRET, session_id="s", from_site=True)
    second = start("desk", "Hi", session_id="s", on_busy=on_busy)
    third = start("desk", SECRET, session_id="s", from_site=True, on_busy="merge")
    with scripted(default="Fine"):
        assert run_queued() == [first.run_id, second.run_id, third.run_id]


def test_during_a_takeover_its_reply_is_withheld_and_nobody_waits():
    before = start("desk", SECRET, session_id="s", from_site=True)
    take_over("s")
    with scripted(default="5% off?"):
        run_queued()
        assert run("desk", SECRET, session_id="s", from_site=True).reply == ""
    assert (row(before).status, seen()) == ("completed", [])
    assert not Conversation.objects.waiting().exists()
