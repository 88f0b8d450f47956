"""What a tool did reaches the contact, even when the model never says it."""

import pytest
from asgiref.sync import async_to_sync

from tests.execution.helpers import Gate, agent, row, said, workflow
from tests.messaging.helpers import WORKFLOW, exchange, post
from tests.messaging.payloads import meta, text
from tests.support.waiting import eventually
from tests.support.workers import WorkerThread
from thena_django import (
    Agent,
    ChatResponse,
    Context,
    ContextUnavailable,
    InvalidInput,
    ProviderError,
    RunFailed,
    RunHandle,
    RunPaused,
    ToolError,
    as_tool,
    confirm,
    messaging,
    run,
    sleep,
    start,
    tool,
)
from thena_django.chat.runs import describe_state
from thena_django.engine.definition.registry import registry
from thena_django.messaging.testing import process_messages
from thena_django.models import Conversation, Message, OutboundMessage, Run
from thena_django.testing import call, run_queued, scripted

from .test_delivery import SORRY

BOOKED = "You are booked for Monday."


@tool
def book(ctx: Context, then: str = "") -> str:
    confirm(BOOKED)
    if then == "fail":
        raise ToolError("It was rolled back.")
    if then == "take_over":
        messaging.take_over(Run.objects.get(pk=ctx.run_id).conversation)
    elif then:
        getattr(ctx, then)()
    return "Booked"


@tool(needs_approval=True)
def cancel() -> str:
    return "Cancelled"


class Clerk(Agent):
    tools = [book]


class Desk(Agent):
    tools = [book, cancel, as_tool(Clerk)]


def sent():
    return list(OutboundMessage.objects.order_by("pk").values_list("text", flat=True))


def streamed(handle):
    async def read():
        return "".join([each async for each in handle.text()])

    return async_to_sync(read)()


def on_whatsapp(*answers, steps=(Desk,)):
    del registry[WORKFLOW]
    workflow(*steps, registered_as=WORKFLOW)
    with scripted(*answers):
        exchange(meta(text("Book Monday")))


@pytest.mark.parametrize(
    ("answers", "status", "told"),
    [
        ([call(book), "See you Monday!"], "completed", ["See you Monday!"]),
        ([call(book), RuntimeError()], "failed", [BOOKED]),
        ([call(book), ""], "completed", [BOOKED]),
        ([call(book, then="stop")], "stopped", [BOOKED]),
        ([call(book, then="abort")], "aborted", [BOOKED]),
        ([call(book, then="fail"), RuntimeError()], "failed", [SORRY]),
        ([call(book, then="take_over")], "aborted", []),
        ([call(book), call(cancel)], "waiting", [BOOKED]),
        ([call("clerk", message="Book"), call(book), RuntimeError(), ""], "completed", [BOOKED]),
        ([call("clerk", message="Book"), call(book), "Booked", "Done!"], "completed", ["Done!"]),
    ],
)
def test_it_goes_out_once_if_no_reply_says_it(cloud, answers, status, told):
    on_whatsapp(*answers)
    assert (Run.objects.get().status, sent()) == (status, told)
    seen = Message.objects.for_contact().filter(content=BOOKED)
    assert seen.count() == told.count(BOOKED)


def test_it_follows_a_reply_that_was_written_before_it(cloud):
    quiet = type("Quiet", (Clerk,), {"internal": True})
    on_whatsapp("Let me see.", call(book), "Booked", steps=[Desk, quiet])
    assert sent() == ["Let me see.", BOOKED]


def test_an_apology_from_on_error_does_not_stand_for_it(db):
    agent(tools=[book], on_error=lambda self, ctx, error: "Sorry.")
    with scripted(call(book), RuntimeError()):
        assert run("desk", "Book").reply == f"Sorry.\n\n{BOOKED}"


def test_it_takes_the_place_of_an_answer_that_was_cut(cloud):
    on_whatsapp(call(book), ChatResponse("You are not", finish_reason="length", token_limit=3))
    assert sent() == [BOOKED]


def test_one_that_was_said_before_a_sleep_is_not_sent_after_it(cloud):
    on_whatsapp(call(book), "See you Monday!", steps=[Desk, sleep(600)])
    RunHandle(Run.objects.get().pk).abort()
    assert sent() == ["See you Monday!"]


@pytest.mark.parametrize("record_steps", [True, False])
def test_a_web_caller_reads_it_and_later_runs_know(db, configure, record_steps):
    configure(RECORD_STEPS=record_steps)
    agent(tools=[book, cancel])
    with scripted(call(book), RuntimeError(), "Yes.", call(book), call(cancel)) as model:
        with pytest.raises(RunFailed) as failed:
            run("desk", "Book Monday", session_id="s1")
        run("desk", "Am I booked?", session_id="s1")
        with pytest.raises(RunPaused) as paused:
            run("desk", "Move it")
    assert failed.value.reply == paused.value.reply == BOOKED
    assert describe_state(Run.objects.get(pk=failed.value.run_id)).startswith("That much was done")
    assert streamed(RunHandle(failed.value.run_id)) == BOOKED
    assert BOOKED in said(model.requests[2])[-2][1]


def test_one_that_a_takeover_keeps_from_leaving_does_not_count_as_sent(cloud):
    del registry[WORKFLOW]
    workflow(Desk, registered_as=WORKFLOW)
    post(meta(text("Book Monday")))
    with scripted(call(book), RuntimeError(), "Yes.") as model:
        process_messages()
        OutboundMessage.objects.update(status="pending")  # As while the service is down.
        messaging.take_over(conversation := Conversation.objects.get())
        assert OutboundMessage.objects.get().status == "cancelled"
        messaging.hand_back(conversation)
        exchange(meta(text("Am I booked?")))
    assert BOOKED not in str(said(model.requests[-1]))
    assert not Message.objects.for_contact().filter(content=BOOKED).exists()


def test_a_retry_does_not_send_it_again(cloud):
    on_whatsapp(call(book), RuntimeError())
    for answer in (RuntimeError(), "See you Monday!"):
        RunHandle(Run.objects.get().pk).retry()
        with scripted(answer) as model:
            exchange()
    assert sent() == [BOOKED, "See you Monday!"]
    assert said(model.requests[0])[-1] == ("tool", "Booked")


def test_nor_does_a_stop_of_the_retry(cloud):
    on_whatsapp(call(book), RuntimeError())
    handle = RunHandle(Run.objects.get().pk)
    assert handle.retry() and handle.stop()
    assert sent() == [BOOKED]


def test_it_does_not_wait_for_an_outage_to_end(cloud, configure):
    configure(OUTAGE_WAIT_SECONDS=600)
    del registry[WORKFLOW]
    workflow(Desk, registered_as=WORKFLOW)
    with scripted(call(book), default=ProviderError("It is down.", transient=True)):
        exchange(meta(text("Book Monday")))
        exchange()
    assert Run.objects.get().is_parked and sent() == [BOOKED]
    with scripted("See you Monday!"):
        exchange()
    assert sent() == [BOOKED, "See you Monday!"]


def test_a_tool_that_finishes_after_the_abort_is_still_confirmed(transactional_db):
    gate = Gate()

    @tool
    def slow() -> str:
        gate.hold()
        confirm(BOOKED)
        return "Booked"

    agent(tools=[slow])
    with scripted(call(slow)), WorkerThread():
        handle = start("desk", "Book", session_id="s1")
        gate.wait()
        handle.abort()
        eventually(lambda: row(handle).is_finished)
        gate.open()
        eventually(lambda: row(handle).reply == BOOKED)
    assert Message.objects.for_contact().get(role="assistant").content == BOOKED


def test_misuse_is_named(db):
    assert confirm("Outside a run, a tool is only a function.") is None
    with pytest.raises(InvalidInput, match="not empty"):
        confirm(" ")
    with pytest.raises(InvalidInput, match="limit is 1,000"):
        confirm("x" * 1_001)
    workflow(lambda ctx: confirm(BOOKED))
    with pytest.raises(RunFailed) as failed:
        run("desk", "Book")
    assert isinstance(failed.value.__cause__, ContextUnavailable)


@pytest.mark.parametrize("how", ["abort", "abort_in_flight", "interrupt", "take_over"])
def test_only_an_abort_by_someone_closes_the_request(db, how):
    agent(tools=[book, cancel])
    then = {"abort_in_flight": "abort", "take_over": "take_over"}.get(how)
    with scripted(call(book, then=then) if then else call(cancel), "Our prices") as model:
        first = start("desk", "I want to talk to a person", session_id="s1")
        run_queued()
        if how == "abort":
            first.abort()
        elif how == "take_over":
            messaging.hand_back("s1")
        start("desk", "What are your prices?", session_id="s1", on_busy="interrupt")
        run_queued()
    assert row(first).status == "aborted"
    notes = [content for _, content in said(model.requests[-1]) if "was aborted" in content]
    assert len(notes) == how.startswith("abort")
