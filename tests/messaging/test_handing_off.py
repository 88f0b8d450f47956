"""While staff hold a conversation, messages are stored and the bot is silent."""

from datetime import timedelta

import pytest
from django.utils import timezone

from thena_django import (
    MissingAmbientValue,
    RunHandle,
    ToolError,
    Workflow,
    ambient,
    hand_back,
    hand_off,
    handed_off,
    register,
    run,
    send,
    start,
    transfer_to_human,
)
from thena_django.messaging import UnknownConversation, mark_done, reply, take_over
from thena_django.models import Conversation, Message, OutboundMessage, Run
from thena_django.outbox import deliver
from thena_django.testing import call, run_queued

from .helpers import WORKFLOW, exchange, heard, post, transcript
from .payloads import ANA, echo, meta, text, upsert
from .stand_ins import meta_error

TRANSFER = call(transfer_to_human, reason="Wants a refund")


def chat():
    return Conversation.objects.get()


def said(model):
    return [each.content for each in model.requests[-1].messages]


def test_hand_off_staff_reply_and_hand_back(cloud, model, nurse):
    model.answers += [TRANSFER, "A person will answer."]
    exchange(meta(text("Refund!")))
    assert Conversation.objects.held().waiting().get().hold_reason == "Wants a refund"
    exchange(meta(text("Hello?")))
    assert (Run.objects.count(), len(cloud.typing)) == (1, 1)

    message = reply(chat(), "It is *done*.", by=nurse)
    exchange()
    assert (message.author, chat().held_by, chat().waiting_since) == (nurse, nurse, None)
    exchange(meta(text("Thanks")))
    assert chat().waiting_since

    assert [hand_back(chat().session_id, by=nurse) for _ in range(2)] == [True, False]
    exchange(meta(text("And Monday?")))
    assert cloud.texts == ["A person will answer.", "It is *done*.", "Olá!"]
    assert {"Hello?", "It is *done*.", "Thanks"} <= set(said(model))
    assert transcript()[2:] == ["Hello?", "It is *done*.", "Thanks", "And Monday?", "Olá!"]
    assert not Conversation.objects.held().exists() and not Conversation.objects.waiting().exists()


def test_a_hand_off_with_no_goodbye_is_no_apology(cloud, open_inbox):
    @register("silent")
    class Silent(Workflow):
        steps = [lambda ctx: hand_off("Always") and None]

    open_inbox(cloud, WORKFLOW="silent")
    exchange(meta(text("Oi")))
    assert cloud.texts == ["Someone from our team will answer you here."]


def test_the_signal_is_sent_once_and_after_the_commit(db, django_capture_on_commit_callbacks):
    told = []

    def tell(conversation, reason, **kwargs):
        told.append((conversation.phone_number, reason))

    handed_off.connect(tell)
    with (
        django_capture_on_commit_callbacks(execute=True),
        ambient(session_id="s", phone_number="+1"),
    ):
        assert [hand_off("Pain"), hand_off("Again"), told] == [True, False, []]
    assert told == [("+1", "Pain")]


def test_there_must_be_a_conversation(db):
    with pytest.raises(ToolError):
        transfer_to_human("why")
    with pytest.raises(MissingAmbientValue):
        hand_off("why")
    with pytest.raises(UnknownConversation):
        hand_back("nobody")


def test_a_web_chat_is_held_in_the_same_way(db, model, nurse):
    model.answers += [TRANSFER, "One moment."]
    first, queued = (start(WORKFLOW, words, session_id="web") for words in ("Person!", "Now!"))
    run_queued()
    later = start(WORKFLOW, "Hello?", session_id="web", on_busy="reject")
    inline = run(WORKFLOW, "Anybody?", session_id="web")
    results = [queued.result(), later.result(), inline]
    assert [(each.status, each.reply) for each in results] == [("stopped", "")] * 3
    assert (first.result().reply, len(model.requests)) == ("One moment.", 2)

    reply("web", "Here.", by=nurse)
    hand_back("web")
    assert run(WORKFLOW, "Bye", session_id="web").reply == "Olá!"
    assert transcript() == [
        "Person!",
        "One moment.",
        "Now!",
        "Hello?",
        "Anybody?",
        "Here.",
        "Bye",
        "Olá!",
    ]
    assert {"Now!", "Hello?", "Anybody?", "Here."} <= set(said(model))
    assert not OutboundMessage.objects.exists()


def test_a_repeated_key_in_a_held_conversation_stores_one_message(db):
    with ambient(session_id="web"):
        hand_off()
    handles = {start(WORKFLOW, "Oi", session_id="web", idempotency_key="k") for _ in range(2)}
    assert (len(handles), transcript()) == (1, ["Oi"])


def test_taking_over_withdraws_a_reply_that_has_not_left(cloud, model, nurse):
    cloud.faults.append(meta_error(130429))
    exchange(meta(text("Oi")))
    send("clinic", f"+{ANA}", "A reminder")
    assert [take_over(chat(), by=nurse, reason="VIP") for _ in range(2)] == [True, False]
    exchange()
    assert (cloud.texts, transcript()) == (["A reminder"], ["Oi", "A reminder"])
    assert (chat().hold_reason, bool(chat().waiting_since)) == ("VIP", True)


def test_a_reply_that_was_in_flight_is_not_retried_after_a_take_over(cloud, model, nurse):
    cloud.faults.append(meta_error(130429))
    exchange(meta(text("Oi")))
    OutboundMessage.objects.update(status="sending")
    take_over(chat(), by=nurse)
    OutboundMessage.objects.update(status="pending")
    exchange()
    assert (cloud.texts, OutboundMessage.objects.get().status) == ([], "cancelled")


@pytest.mark.parametrize("is_web", [False, True])
def test_scheduled_and_retried_runs_say_nothing_while_staff_hold(cloud, model, nurse, is_web):
    session = "web" if is_web else send("clinic", f"+{ANA}", "Hi").conversation.session_id
    model.answers.append(RuntimeError("down"))
    failed = start(WORKFLOW, "Oi", session_id=session)
    scheduled = start(WORKFLOW, "Nudge", session_id=session, run_at=timezone.now() + timedelta(1))
    run_queued()
    take_over(session, by=nurse)
    assert RunHandle(failed.run_id).retry()
    run_queued(include_scheduled=True)
    exchange()
    assert [each.result().reply for each in (failed, scheduled)] == ["", ""]
    assert "Olá!" not in [*cloud.texts, *transcript()]


def test_a_reply_from_the_phone_app_takes_over(cloud, model):
    post(meta(text("Oi")))
    exchange(meta(echo("Dr Reis here."), key="message_echoes"))
    exchange(meta(text("Hello, doctor")))
    assert (transcript(), cloud.sent) == (["Oi", "Dr Reis here.", "Hello, doctor"], [])
    assert Message.objects.get(role="assistant").name == "staff"


def test_evolution_tells_a_reply_from_the_phone_from_an_echo_of_ours(evolution, model):
    exchange(upsert("Oi"))
    exchange(upsert("Olá!", from_me=True, id=evolution.sent[0].id))
    assert not chat().is_held
    exchange(upsert("Dr Reis here.", from_me=True, pushName="Você"))
    assert (chat().is_held, chat().contact_name) == (True, "Ana")


def test_an_echo_of_ours_may_overtake_the_answer_or_replace_it(evolution):
    send("clinic", f"+{ANA}", "first")
    (row,) = deliver.claim(1)
    exchange(upsert("first", from_me=True, id="QUICK"))
    deliver.record_outcome(row, "QUICK")
    evolution.faults.append("hang up")
    send("clinic", f"+{ANA}", "second")
    exchange()
    exchange(upsert("second", from_me=True))
    assert not chat().is_held
    assert [each.status for each in OutboundMessage.objects.all()] == ["sent", "sent"]


def test_the_bot_comes_back_after_the_idle_time(cloud, model, nurse, open_inbox):
    open_inbox(cloud, IDLE_HAND_BACK_SECONDS=600)
    model.answers += [TRANSFER, "One moment."]
    exchange(meta(text("Person!")))
    at_first = chat().hold_expires_at
    exchange(meta(text("Hello?")))
    assert chat().hold_expires_at == at_first
    take_over(chat(), by=nurse)
    assert chat().hold_expires_at > at_first
    Conversation.objects.update(hold_expires_at=at_first - timedelta(seconds=601))
    exchange()
    assert (chat().is_held, Conversation.objects.waiting().get().hold_reason) == (
        False,
        "Wants a refund",
    )
    exchange(meta(text("Oi")))
    assert (heard(model)[-1], cloud.texts) == ("Oi", ["One moment.", "Olá!"])


def test_an_expired_hold_ends_with_no_worker(db, model, configure):
    configure(IDLE_HAND_BACK_SECONDS=600)
    with ambient(session_id="web"):
        hand_off()
    assert run(WORKFLOW, "Oi", session_id="web").reply == ""
    Conversation.objects.update(hold_expires_at=timezone.now() - timedelta(seconds=60))
    assert run(WORKFLOW, "Oi", session_id="web").reply == "Olá!"


def test_a_session_that_two_tenants_have_needs_the_tenant(db):
    for tenant in ("north", "south"):
        with ambient(session_id="web", tenant=tenant):
            hand_off()
    with pytest.raises(ValueError, match="tenant="):
        hand_back("web")
    hand_back("web", tenant="north")
    mark_done("web", tenant="north")
    assert Conversation.objects.waiting_first()[0] == Conversation.objects.held().get(
        tenant="south"
    )
