"""What tools attach to a run's reply."""

import pytest

from tests.execution.files.helpers import EXAM, PDF, PHOTO, parts
from tests.execution.helpers import Gate, agent, workflow
from tests.messaging.helpers import exchange, heard, post
from tests.messaging.payloads import item, meta, text
from tests.support.workers import WorkerThread
from thena_django import ContextUnavailable, RunHandle, ToolError, run, tool
from thena_django.messaging import (
    Buttons,
    Choice,
    Menu,
    attach,
    offer_choices,
    take_over,
    withdraw_choices,
)
from thena_django.models import Attachment, Conversation, Message, Run
from thena_django.testing import call, scripted

from .test_delivery import SORRY

SLOTS = Menu([Choice("9:00", "slot-4", "Dr Reis"), "10:00"], label="Times")


@tool
def offer() -> str:
    attach(SLOTS, EXAM)
    return "Attached"


@tool
async def break_down() -> str:
    attach(PHOTO)
    raise ToolError("No.")


@tool
def book() -> str:
    withdraw_choices()
    return "Booked"


@tool(needs_approval=True)
def cancel() -> str:
    return "Cancelled"


@pytest.fixture
def desk(cloud, open_inbox):
    agent(tools=[offer, break_down, book, cancel, offer_choices])
    open_inbox(cloud, WORKFLOW="desk")
    return cloud


def kinds(service):
    return [each.body["type"] for each in service.sent]


def shown():
    return list(Message.objects.for_contact().filter(rich__isnull=False))


def test_they_go_with_the_reply_once_and_a_tap_reaches_the_agent(desk):
    with scripted(call(offer), [call(offer), call(break_down)], "Which **one**?", "Ok") as model:
        exchange(meta(text("Times?")))
        document, menu = (each.body for each in desk.sent)
        assert desk.files[document["document"].pop("id")] == PDF
        assert document["document"] == {"filename": "exam.pdf"}
        rows = [{"title": "9:00", "id": "slot-4", "description": "Dr Reis"}]
        rows.append({"title": "10:00", "id": "10:00"})
        assert menu["interactive"] == {
            "type": "list",
            "body": {"text": "Which *one*?"},
            "action": {"button": "Times", "sections": [{"rows": rows}]},
        }
        tap = {"type": "list_reply", "list_reply": rows[0]}
        exchange(meta(item("interactive", tap, context={"id": desk.sent[1].id})))
    assert heard(model)[-1] == (
        '[In reply to "Which *one*?"]\n9:00\n[Chosen from a menu. Dr Reis; id: slot-4]'
    )
    assert parts(model.requests[-1]) == []
    (answer,) = shown()
    assert (answer.content, answer.choices) == ("Which **one**?", SLOTS.as_json())
    assert Attachment.objects.get().message == answer


@pytest.mark.parametrize("then", ["approve", "abort", "take over"])
def test_they_wait_through_a_pause_and_go_only_if_the_run_answers(desk, then):
    with scripted(call(offer), call(cancel), "Which?"):
        exchange(meta(text("Times?")))
        paused = Run.objects.get()
        assert (desk.sent, shown()) == ([], [])
        if then == "approve":
            RunHandle(paused.pk).approve(paused.approvals.get().call_id)
        elif then == "abort":
            RunHandle(paused.pk).abort()
        else:
            take_over(paused.conversation)
        exchange()
    assert kinds(desk) == (["document", "interactive"] if then == "approve" else [])
    assert len(shown()) == (then == "approve")


def test_a_takeover_cancels_those_that_have_not_left(desk):
    desk.upload_faults.append(502)
    with scripted(call(offer), "Which?"):
        exchange(meta(text("Times?")))
    take_over(Conversation.objects.get())
    exchange()
    assert (desk.sent, shown()) == ([], [])


def test_a_failed_run_keeps_them_for_its_retry(desk):
    with scripted(call(offer), RuntimeError(), "Which?"):
        exchange(meta(text("Times?")))
        assert desk.texts == [SORRY]
        RunHandle(Run.objects.get().pk).retry()
        exchange()
    assert kinds(desk) == ["text", "document", "interactive"]


def test_they_survive_a_crash(transactional_db, desk):
    gate = Gate()
    with scripted(call(offer), gate.then("Never"), "Which?"):
        with WorkerThread() as worker:
            post(meta(text("Times?")))
            gate.wait()
            worker.crash()
        gate.open()
        exchange()
    assert kinds(desk) == ["document", "interactive"]


def test_withdrawn_choices_do_not_go_and_a_lone_file_has_the_reply_as_its_caption(desk):
    with scripted(call(offer), call(book), "Booked."):
        exchange(meta(text("Book the earliest")))
    assert [each.body["document"]["caption"] for each in desk.sent] == ["Booked."]


def test_the_model_is_told_of_a_limit_and_can_try_again(desk):
    wrong, right = (call(offer_choices, options=[each, "No"]) for each in ("x" * 25, "Yes"))
    with scripted(wrong, right, "Shall I?") as model:
        exchange(meta(text("Oi")))
    assert "has 25 characters; the limit is 24" in model.requests[1].messages[-1].content
    buttons = desk.sent[0].body["interactive"]["action"]["buttons"]
    assert buttons[0] == {"type": "reply", "reply": {"id": "Yes", "title": "Yes"}}


def test_a_function_step_can_answer_with_them_alone(cloud, open_inbox):
    workflow(lambda ctx: attach(PHOTO, Buttons(["Yes"])))
    open_inbox(cloud, WORKFLOW="desk")
    exchange(meta(text("Oi")))
    assert kinds(cloud) == ["image", "interactive"]
    assert len(shown()) == 1


def test_a_web_chat_has_them_on_the_answer_and_the_api_shows_them(admin_client):
    agent(tools=[offer])
    with scripted(call(offer), "Which?"):
        result = run("desk", "Times?", session_id="web")
    url = f"/thena/api/v1/runs/{result.run_id}/messages?for_contact=true"
    _question, answer = admin_client.get(url).json()["items"]
    assert (answer["content"], answer["choices"]) == ("Which?", SLOTS.as_json())
    assert [each["filename"] for each in answer["attachments"]] == ["exam.pdf"]


def test_attaching_outside_a_tool_is_an_error():
    with pytest.raises(ContextUnavailable, match="attachments= to send"):
        attach(SLOTS)
