"""One inbox's fault, or one member of staff's choice of words, costs nobody an answer."""

import pytest

from thena_django import start
from thena_django.messaging import answering, media, sorting
from thena_django.messaging.replies import TAKEN_OVER
from thena_django.messaging.testing import process_messages
from thena_django.models import Conversation, InboundMessage, Message, OutboundMessage, Run
from thena_django.models.conversation import HELD
from thena_django.models.transitions import runs_ending
from thena_django.testing import run_queued

from .helpers import WORKFLOW, exchange, post
from .payloads import ANA, BIA, BIA_ID, item, meta, text


@pytest.mark.parametrize("stage", ["sorting", "fetching", "answering", "delivering"])
def test_a_broken_inbox_waits_and_the_others_go_on(cloud, model, configure, settings, stage):
    good = settings.THENA["INBOXES"]["clinic"]
    configure(INBOXES={"clinic": good, "other": good})
    cloud.files["f1"] = b"scan"
    post(meta(item("image", {"id": "f1"}, phone=BIA, user=BIA_ID)), url="/thena/webhooks/other/")
    if stage != "sorting":
        sorting.sort_next()
    if stage in ("answering", "delivering"):
        media.settle(media.claim(1)[0], media.Fetched())
    if stage == "delivering":
        answering.answer(answering.ripe_conversations())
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
        await handle.astop(HELD)
        return "Reminder"

    model.answers.append(stop_in_mid_turn)
    run_queued()
    assert Run.objects.get(pk=handle.run_id).stop_reason == HELD
    assert [each.text for each in process_messages()] == ["Reminder"]


def test_an_abort_in_the_words_of_a_take_over_hides_no_answer(db, model):
    start(WORKFLOW, "Oi", session_id="web")
    run_queued()
    Run.objects.update(status="aborted", abort_reason=TAKEN_OVER)
    runs_ending.send(Run, runs=list(Run.objects.all()))
    assert not Message.objects.get(content="Olá!").is_internal
