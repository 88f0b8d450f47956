"""The outbox: order, limits, retries and statuses."""

import socket

import pytest

from tests.messaging.helpers import WORKFLOW, everything_stored, exchange, post, transcript
from tests.messaging.payloads import ANA, BIA, event, meta, status, text, upsert
from tests.messaging.stand_ins import evolution_error, meta_error
from thena_django import Agent, ChatResponse, ProviderError, context, register, run, send, start
from thena_django.messaging import resend
from thena_django.messaging.testing import process_messages
from thena_django.models import Conversation, InboundMessage, Message, OutboundMessage, Run
from thena_django.outbox import deliver

SORRY = "Sorry, I could not answer that. Please try again in a moment."


def outcomes():
    return [(each.status, each.error_code) for each in OutboundMessage.objects.order_by("pk")]


def report(*statuses):
    exchange(meta(*statuses, key="statuses"))


def test_a_long_reply_is_formatted_and_goes_in_parts(cloud, model):
    paragraphs = [f"**Part {number}** {'😀' * 900}" for number in range(5)]
    model.answers.append("\n\n".join(paragraphs))
    exchange(meta(text("Oi")))
    assert len(cloud.texts) == 3
    assert "\n\n".join(cloud.texts) == "\n\n".join(paragraphs).replace("**", "*")


def test_typing_is_shown_unless_it_is_turned_off(cloud, model, open_inbox):
    exchange(meta(text("1"), last := text("2")))
    open_inbox(cloud, TYPING_INDICATOR=False)
    exchange(meta(text("3")))
    (typing,) = cloud.typing
    assert (typing["message_id"], typing["typing_indicator"]) == (last["id"], {"type": "text"})


def test_evolution_shows_typing_and_takes_statuses(evolution, model):
    exchange(upsert("Oi"))
    update = {"keyId": evolution.sent[0].id, "fromMe": True, "status": "DELIVERY_ACK"}
    exchange(event("messages.update", update))
    assert (evolution.typing[0]["presence"], outcomes()) == ("composing", [("delivered", "")])


@pytest.mark.parametrize("answer", [ProviderError("down"), ""])
def test_a_failed_or_empty_run_sends_the_fallback(cloud, model, answer):
    model.answers += [answer] * 10
    exchange(meta(text("Oi")))
    assert (cloud.texts, transcript()) == ([SORRY], ["Oi", SORRY])
    model.answers.clear()
    exchange(meta(text("Again")))
    assert SORRY not in repr(model.requests[-1])


def test_a_fallback_that_the_release_stored_is_not_taken_for_a_summary(cloud, model):
    model.answers.append(RuntimeError("down"))
    exchange(meta(text("Oi")))
    assert Message.objects.filter(content=SORRY).update(sequence="999999") == 1
    exchange(meta(text("Again")))
    assert transcript() == ["Oi", SORRY, "Again", "Olá!"]
    assert [each.content for each in model.requests[-1].messages[-2:]] == ["Oi", "Again"]
    assert SORRY not in repr(model.requests[-1])


@pytest.mark.parametrize(
    ("reason", "own_limit"), [("length", None), ("length", 9), ("content_filter", None)]
)
def test_an_answer_that_was_cut_is_not_sent(cloud, model, reason, own_limit):
    half = "Take 2 tablets, but do not take them if"
    model.answers += [ChatResponse(half, finish_reason=reason, token_limit=own_limit)] * 2
    exchange(meta(text("Oi")))
    assert (cloud.texts, transcript()) == ([SORRY], ["Oi", SORRY])
    model.answers.clear()
    exchange(meta(text("Again")))
    assert half not in repr(model.requests[-1])


def test_the_fallback_can_be_changed_or_turned_off(cloud, model, open_inbox):
    for fallback in ("Desculpe.", ""):
        open_inbox(cloud, FALLBACK_REPLY=fallback)
        model.answers.append(ProviderError("down"))
        exchange(meta(text("Oi")))
    assert cloud.texts == ["Desculpe."]


def test_an_aborted_run_sends_nothing(cloud, model, open_inbox):
    @register("quitter")
    class Quitter(Agent):
        prompt = "Quit."

        def after_response(self, ctx, text):
            context().abort("no")

    open_inbox(cloud, WORKFLOW="quitter")
    exchange(meta(text("Oi")))
    assert (Run.objects.get().status, cloud.sent) == ("aborted", [])


def test_a_run_that_the_site_starts_delivers_its_reply_but_no_apology(cloud, model):
    exchange(meta(text("Oi")))
    model.answers += ["How was the visit?", ProviderError("down")]
    for _ in range(2):
        start(WORKFLOW, "Follow up.", session_id=Conversation.objects.get().session_id)
    exchange()
    start(WORKFLOW, "Not of the inbox.", session_id="clinic:made-up")
    exchange()
    assert cloud.texts == ["Olá!", "How was the visit?"]


def test_other_runs_pay_nothing_for_the_outbox(cloud, model, django_assert_max_num_queries):
    with django_assert_max_num_queries(100) as queries:
        run(WORKFLOW, "Oi", session_id="web")
    statements = [each["sql"] for each in queries]
    assert not [sql for sql in statements if "boundmessage" in sql or '"held_at" IS' in sql]


@pytest.mark.parametrize(
    "fault", [meta_error(130429), meta_error(131056), meta_error(131000, status=500), (503, "")]
)
def test_a_throttled_send_is_retried_and_holds_back_only_its_own_contact(cloud, fault):
    cloud.faults.append(fault)
    for to, words in ((ANA, "first"), (ANA, "second"), (BIA, "other")):
        send("clinic", f"+{to}", words)
    exchange()
    assert cloud.texts == ["other"]
    exchange()
    assert cloud.texts == ["other", "first", "second"]


def test_retries_end(cloud):
    cloud.faults += [meta_error(130429)] * 20
    send("clinic", f"+{ANA}", "Oi")
    for _ in range(deliver.MAX_ATTEMPTS + 1):
        exchange()
    assert (outcomes(), len(cloud.paths)) == ([("failed", "130429")], deliver.MAX_ATTEMPTS)


def test_a_refusal_is_final_until_staff_resend(cloud):
    cloud.faults.append(meta_error(131026, "Message undeliverable"))
    send("clinic", f"+{ANA}", "first")
    send("clinic", f"+{ANA}", "second")
    exchange()
    exchange()
    failed = OutboundMessage.objects.with_problem().get()
    assert (failed.error, cloud.texts) == ("Message undeliverable", ["second"])
    assert [resend(failed), resend(failed)] == [True, False]
    exchange()
    assert cloud.texts == ["second", "first"]


def test_a_wrong_token_is_named_and_not_stored(cloud, open_inbox, caplog):
    open_inbox(cloud, {"access_token": "expired-3f9a"})
    send("clinic", f"+{ANA}", "Private words")
    exchange()
    assert outcomes() == [("failed", "190")]
    assert "expired-3f9a" not in everything_stored()
    assert "190" in caplog.text
    assert ANA not in caplog.text and "Private" not in caplog.text


@pytest.mark.parametrize("fault", ["hang up", "hold", (502, "Bad gateway"), (200, {})])
def test_an_unknown_outcome_is_never_repeated(cloud, open_inbox, fault):
    open_inbox(cloud, {"timeout": 1 if fault == "hold" else 30})
    cloud.faults.append(fault)
    send("clinic", f"+{ANA}", "Oi")
    exchange()
    exchange()
    assert (OutboundMessage.objects.get().status, len(cloud.paths)) == ("unknown", 1)


def test_a_status_settles_an_unknown_outcome(cloud):
    cloud.faults.append("hang up")
    send("clinic", f"+{ANA}", "Oi")
    exchange()
    reference = cloud.sent[0].body["biz_opaque_callback_data"]
    report(status(cloud.sent[0].id, "delivered", biz_opaque_callback_data=reference))
    assert outcomes() == [("delivered", "")]


def test_a_service_that_is_down_gets_the_message_later(cloud, open_inbox):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        open_inbox(cloud, {"base_url": f"http://127.0.0.1:{closed.getsockname()[1]}"})
        send("clinic", f"+{ANA}", "Oi")
        exchange()
    assert "could not be reached" in OutboundMessage.objects.get(status="pending").error
    open_inbox(cloud)
    exchange()
    assert cloud.texts == ["Oi"]


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        (evolution_error(400, {"exists": False}), "failed"),
        (evolution_error(500, "Error: Connection Closed"), "pending"),
        (evolution_error(503, "LICENSE_REQUIRED"), "pending"),
        (evolution_error(500, "Timed Out"), "unknown"),
    ],
)
def test_evolutions_errors(evolution, fault, outcome):
    evolution.faults.append(fault)
    send("clinic", f"+{ANA}", "Oi")
    exchange()
    assert outcomes() == [(outcome, str(fault[0]))]


def test_statuses_only_move_forward_and_are_not_kept(cloud):
    send("clinic", f"+{ANA}", "Oi")
    exchange()
    report(*(status(cloud.sent[0].id, state) for state in ("read", "sent", "delivered")))
    assert (outcomes(), InboundMessage.objects.count()) == ([("read", "")], 0)


def test_a_late_failure_is_recorded(cloud):
    send("clinic", f"+{ANA}", "Oi")
    exchange()
    report(status(cloud.sent[0].id, "failed", 131047), status(cloud.sent[0].id, "sent"))
    assert outcomes() == [("failed", "131047")]
    assert OutboundMessage.objects.get().error == "Refused: In detail."


def test_a_late_passing_failure_is_retried_once_however_often_it_is_reported(cloud):
    send("clinic", f"+{ANA}", "Oi")
    exchange()
    reference = cloud.sent[0].body["biz_opaque_callback_data"]
    for _ in range(3):
        report(status(cloud.sent[0].id, "failed", 131000, biz_opaque_callback_data=reference))
    assert (cloud.texts, outcomes()) == (["Oi", "Oi"], [("sent", "")])


def test_a_status_that_overtakes_the_sends_answer_waits_for_it(cloud):
    send("clinic", f"+{ANA}", "Oi")
    (row,) = deliver.claim(1)
    post(meta(status("wamid.quick", "delivered"), key="statuses"))
    process_messages()
    deliver.record_outcome(row, "wamid.quick")
    process_messages()
    assert outcomes() == [("delivered", "")]


def test_a_send_whose_worker_died_becomes_unknown_and_frees_the_line(cloud):
    send("clinic", f"+{ANA}", "first")
    send("clinic", f"+{ANA}", "second")
    (row,) = deliver.claim(10)
    exchange()
    assert cloud.texts == []
    OutboundMessage.objects.filter(pk=row.pk).update(due_at=row.created_at.replace(year=2020))
    exchange()
    assert (cloud.texts, outcomes()) == (["second"], [("unknown", ""), ("sent", "")])
