"""A contact waits until a reply that came after their last message has really left."""

import time
from datetime import timedelta

import pytest
from django.utils import timezone

from thena_django import ProviderError, ambient, hand_back, hand_off, run, send, start
from thena_django.messaging import mark_done, reply, resend, take_over
from thena_django.messaging.inbound import route
from thena_django.models import Conversation, Message, OutboundMessage
from thena_django.testing import call, run_queued, scripted

from .helpers import WORKFLOW, exchange, post
from .payloads import ANA, echo, meta, status, text, upsert
from .stand_ins import meta_error

ASKS = [call("transfer_to_human", reason="Pain"), "One moment."]


def chat():
    return Conversation.objects.get()


def waits():
    return Conversation.objects.waiting().exists()


def report(state, code=None):
    sent = OutboundMessage.objects.latest("pk")
    exchange(meta(status(sent.external_id, state, code), key="statuses"))


@pytest.fixture
def since(cloud, model):
    """Ana has asked for a person on WhatsApp, and the bot's goodbye has left."""
    model.answers += ASKS
    exchange(meta(text("Person!")))
    assert waits()
    return chat().waiting_since


@pytest.fixture
def web(db, model):
    with ambient(session_id="web"):
        hand_off("Pain")
    run(WORKFLOW, "Anybody?", session_id="web")


def test_a_reply_ends_the_wait_only_once_it_has_left(since, cloud):
    cloud.faults.append(meta_error(130429))
    reply(chat(), "Here.")
    assert chat().waiting_since == since
    exchange()
    assert chat().waiting_since == since
    exchange()
    assert not waits()


@pytest.mark.parametrize("fault", [meta_error(131047), "hang up"], ids=["refused", "unknown"])
def test_every_part_must_leave(since, cloud, fault):
    cloud.faults.append(fault)
    first, second = reply(chat(), "word " * 1000).deliveries.order_by("pk")
    exchange()
    second.refresh_from_db()
    assert (second.status, chat().waiting_since) == ("sent", since)
    resend(first)
    exchange()
    assert not waits()


def test_a_late_failure_puts_the_contact_back_in_their_place(since):
    reply(chat(), "Here.")
    exchange()
    hand_back(chat())
    assert not waits()
    report("failed", 131026)
    assert chat().waiting_since == since
    report("delivered")
    assert not waits()


def test_a_late_failure_is_nothing_if_another_reply_left(since):
    reply(chat(), "Here.")
    reply(chat(), "Anything else?")
    exchange()
    report("failed", 131026)
    assert not waits()


def test_a_late_failure_is_nothing_once_the_contact_has_moved_on(since):
    (sent,) = reply(chat(), "Here.").deliveries.all()
    exchange()
    hand_back(chat())
    exchange(meta(text("And Monday?")))
    sent.refresh_from_db()
    exchange(meta(status(sent.external_id, "failed", 131026), key="statuses"))
    assert not waits()


def test_a_message_after_the_reply_is_not_answered_by_it(since, cloud):
    cloud.faults.append(meta_error(130429))
    reply(chat(), "Here.")
    exchange()
    exchange(meta(text("It is bleeding now")))
    assert (cloud.texts[-1], chat().waiting_since) == ("Here.", since)


def test_a_message_just_before_the_reply_is_not_answered_by_it(since):
    post(meta(text("It is bleeding now")))
    route.route_next()
    reply(chat(), "Take an aspirin.")
    exchange()
    assert chat().waiting_since == since
    reply(chat(), "Do not take it.")
    exchange()
    assert not waits()


def test_a_reply_answers_only_what_its_writer_had_read(web):
    seen = Message.objects.latest("pk").pk
    run(WORKFLOW, "It is bleeding now", session_id="web")
    stale = reply("web", "Take an aspirin.", last_seen=seen)
    assert waits()
    reply("web", "Do not take it.", last_seen=stale.pk)
    assert not waits()


def test_done_ends_the_wait_for_good_and_keeps_the_hold(since, cloud):
    reply(chat(), "Here.")
    assert [mark_done(chat()), mark_done(chat())] == [True, False]
    exchange()
    report("failed", 131026)
    assert chat().is_held and not waits()
    exchange(meta(text("Hello?")))
    assert chat().waiting_since > since


def test_after_a_hand_back_only_a_real_answer_of_the_bot_ends_the_wait(since, cloud, model):
    hand_back(chat())
    send("clinic", f"+{ANA}", "A reminder")
    start(WORKFLOW, "Nudge", session_id=chat().session_id, run_at=timezone.now())
    exchange()
    model.answers.append(RuntimeError("down"))
    exchange(meta(text("Hello?")))
    assert (len(cloud.texts), chat().waiting_since, chat().hold_reason) == (4, since, "Pain")
    cloud.faults.append(meta_error(130429))
    exchange(meta(text("Hello??")))
    assert waits()
    exchange()
    assert (waits(), chat().hold_reason) == (False, "")


def test_a_notice_of_an_outage_does_not_end_the_wait(since, cloud, open_inbox):
    open_inbox(cloud, OUTAGE_WAIT_SECONDS=900)
    hand_back(chat())
    with scripted(default=ProviderError("It answered 503.", transient=True)):
        exchange(meta(text("Hello?")))
        report("read")
    notice = OutboundMessage.objects.latest("pk")
    assert (notice.origin, notice.status, chat().waiting_since) == ("notice", "read", since)
    exchange()
    assert (cloud.texts[-1], waits()) == ("Olá!", False)


def test_the_same_in_a_web_chat(web, model):
    hand_back("web")
    model.answers += [RuntimeError("down"), *ASKS]
    for words in ("Hello?", "Person!"):
        start(WORKFLOW, words, session_id="web")
        run_queued()
        assert waits()
    hand_back("web")
    assert run(WORKFLOW, "And Monday?", session_id="web").reply == "Olá!"
    assert not waits()


def test_after_an_idle_hand_back_the_bot_does_not_end_the_wait(since, cloud):
    Conversation.objects.update(hold_expires_at=timezone.now() - timedelta(seconds=60))
    exchange(meta(text("Hello?")))
    assert (cloud.texts[-1], chat().is_held, chat().waiting_since) == ("Olá!", False, since)


def test_the_phone_app_answers_what_was_written_before(since):
    late = echo("On my way.") | {"timestamp": str(int(time.time()) - 60)}
    exchange(meta(late, key="message_echoes"))
    assert chat().waiting_since == since
    exchange(meta(echo("Here."), key="message_echoes"))
    assert not waits()


def test_an_echo_of_a_reply_of_unknown_outcome_ends_the_wait(evolution, model):
    model.answers += ASKS
    exchange(upsert("Person!"))
    evolution.faults.append("hang up")
    reply(chat(), "Here.")
    exchange()
    assert waits()
    exchange(upsert("Here.", from_me=True))
    assert not waits()


def test_a_wait_of_the_first_release_is_not_ended_by_an_older_reply(since, cloud):
    reply(chat(), "Here.")
    exchange()
    exchange(meta(text("And then?")))
    Conversation.objects.update(asked_at=None, asked_number=0)
    cloud.faults.append(meta_error(131047))
    reply(chat(), "Refused.")
    exchange()
    assert waits()
    reply(chat(), "Then rest.")
    exchange()
    assert not waits()


def test_the_bots_reply_stays_the_bots_when_staff_send_it_again(cloud, model, nurse):
    cloud.faults.append(meta_error(131026))
    exchange(meta(text("Oi")))
    take_over(chat(), by=nurse)
    resend(OutboundMessage.objects.get())
    exchange()
    assert OutboundMessage.objects.values_list("origin", "status").get() == ("bot", "sent")
