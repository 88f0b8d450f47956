"""A conversation that was left for another has that one's address and hold."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tests.messaging.helpers import WORKFLOW, exchange, transcript
from tests.messaging.payloads import ANA, ANA_LID, BIA, event, meta, text, upsert
from tests.messaging.stand_ins import meta_error
from thena_django import hand_back, send, start
from thena_django.messaging import reply, take_over
from thena_django.models import Conversation
from thena_django.testing import run_queued

T = 1_790_000_000


@pytest.fixture
def left(cloud, model):
    """It has a reminder to come. Ana has since moved to another number."""
    exchange(meta(text("by id", phone=None, at=T)))
    session_id = send("clinic", f"+{ANA}", "Booked").conversation.session_id
    start(WORKFLOW, "Remind", session_id=session_id, run_at=timezone.now() + timedelta(days=9))
    exchange(meta(text("by both", at=T + 1)))
    exchange(meta(text("new phone", phone=BIA, at=T + 2)))
    cloud.sent.clear()
    return Conversation.objects.get(session_id=session_id)


def remind(model):
    model.answers.append("Reminder")
    run_queued(include_scheduled=True)
    exchange()


def test_its_reminder_goes_to_the_present_address(cloud, model, left):
    remind(model)
    assert [(each.to, each.text) for each in cloud.sent] == [(f"+{BIA}", "Reminder")]


def test_its_reminder_is_withheld_while_the_other_is_held(cloud, model, left):
    take_over(left.continued_in)
    remind(model)
    assert cloud.texts == []


def test_staff_act_on_the_one_that_goes_on(cloud, left):
    reply(left, "From the desk")
    exchange()
    assert [each.to for each in cloud.sent] == [f"+{BIA}"]
    assert Conversation.objects.held().get() == left.continued_in
    assert hand_back(left.session_id)
    assert not Conversation.objects.held().exists()


def test_what_was_unsent_follows(cloud, model):
    exchange(meta(text("by id", phone=None, at=T)))
    send("clinic", f"+{ANA}", "Booked")
    cloud.faults.append(meta_error(130429))
    exchange()
    exchange(meta(text("by both", at=T + 1), text("new phone", phone=BIA, at=T + 2)))
    assert [each.to for each in cloud.sent if each.text == "Booked"] == [f"+{BIA}"]


def test_a_key_that_was_used_before_the_union_sends_nothing_after_it(cloud, model):
    exchange(meta(text("by id", phone=None, at=T)))
    first = send("clinic", f"+{ANA}", "Reminder", idempotency_key="visit-7")
    exchange(meta(text("by both", at=T + 1)))
    assert send("clinic", f"+{ANA}", "Reminder", idempotency_key="visit-7") == first


def test_an_edit_of_what_was_said_there_reaches_staff_in_the_one_that_goes_on(evolution, model):
    exchange(upsert("by id", jid=ANA_LID, alt=None))
    exchange(upsert("Monday", alt=None, id="A1"))
    exchange(upsert("by both"))
    take_over(kept := Conversation.objects.get(continued_in=None))
    edit = {"key": {"id": "A1"}, "editedMessage": {"conversation": "Tuesday"}}
    exchange(event("messages.edited", edit))
    assert transcript(kept)[-1].endswith("Tuesday")
    assert len(model.requests) == 3
