"""One inbox's fault, or one member of staff's choice of words, costs nobody an answer."""

import pytest

from tests.messaging.helpers import WORKFLOW, exchange, post
from tests.messaging.payloads import ANA, BIA, BIA_ID, item, meta, text
from thena_django import run, start
from thena_django.messaging import take_over
from thena_django.messaging.inbound import media, route, start_run
from thena_django.messaging.testing import process_messages
from thena_django.models import Conversation, InboundMessage, OutboundMessage, Run
from thena_django.testing import run_queued

HELD, TAKEN_OVER = Run.EndCause.HELD, Run.EndCause.TAKEN_OVER


@pytest.mark.parametrize("stage", ["routing", "fetching", "answering", "delivering"])
def test_a_broken_inbox_waits_and_the_others_go_on(cloud, model, configure, settings, stage):
    good = settings.THENA["INBOXES"]["clinic"]
    configure(INBOXES={"clinic": good, "other": good})
    cloud.files["f1"] = b"scan"
    post(meta(item("image", {"id": "f1"}, phone=BIA, user=BIA_ID)), url="/thena/webhooks/other/")
    if stage != "routing":
        route.route_next()
    if stage in ("answering", "delivering"):
        media.store_result(media.claim(1)[0], media.Fetched())
    if stage == "delivering":
        start_run.answer(start_run.due_conversations())
        run_queued()

    broken = good | {"OPTIONS": good["OPTIONS"] | {"tiemout": 1}}
    configure(INBOXES={"clinic": good, "other": broken})
    exchange(meta(text("Oi")))
    assert [each.to for each in cloud.sent] == [f"+{ANA}"]
    problems = [each.problem for each in InboundMessage.objects.unfinished()]
    problems += [each.error for each in OutboundMessage.objects.unfinished()]
    assert ["tiemout" in each for each in problems] == [True]

    configure(INBOXES={"clinic": good, "other": good})
    exchange()
    assert [each.to for each in cloud.sent] == [f"+{ANA}", f"+{BIA}"]
    assert not InboundMessage.objects.with_problem().exists()


def test_a_stop_in_the_words_of_a_hold_loses_no_reply(cloud, model):
    exchange(meta(text("Oi")))
    handle = start(WORKFLOW, "Remind", session_id=Conversation.objects.get().session_id)

    async def stop_in_mid_turn(request):
        await handle.astop(HELD.reason)
        return "Reminder"

    model.answers.append(stop_in_mid_turn)
    run_queued()
    stopped = Run.objects.get(pk=handle.run_id)
    assert (stopped.stop_reason, stopped.end_cause) == (HELD.reason, "")
    assert [each.text for each in process_messages()] == ["Reminder"]


@pytest.mark.parametrize("words", [TAKEN_OVER.reason, TAKEN_OVER.value, TAKEN_OVER])
def test_an_abort_in_the_words_of_a_take_over_is_no_take_over(db, words):
    handle = start(WORKFLOW, "Oi", session_id="web")
    handle.abort(words)
    assert Run.objects.get().end_cause == ""


def test_a_run_says_in_a_code_why_the_app_ended_it(db, model):
    start(WORKFLOW, "One", session_id="web")
    start(WORKFLOW, "Two", session_id="web", on_busy="interrupt")
    take_over("web")
    start(WORKFLOW, "Three", session_id="web")
    assert run(WORKFLOW, "Four", session_id="web").status == "stopped"
    causes = Run.objects.order_by("number").values_list("end_cause", flat=True)
    assert list(causes) == ["interrupted", "held", "held", "held"]
