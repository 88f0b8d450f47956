"""Tools, approvals, waits and hand-offs answer from the recording."""

from dataclasses import replace

import pytest
from django.contrib.auth.models import Group

from tests.evals.replay.helpers import Live, Replayed, all_rows, recorded
from tests.execution.helpers import agent, workflow
from thena_django import (
    Agent,
    Middleware,
    ToolCall,
    ToolError,
    as_tool,
    hand_off,
    handed_off,
    run_finished,
    run_started,
    send_event,
    sleep,
    start,
    tool,
    transfer_to_human,
    wait_for_event,
)
from thena_django.engine.state.prompts import PromptChoice
from thena_django.evals.replay.playback import NOT_RECORDED
from thena_django.evals.replay.recording import (
    Behaviour,
    Call,
    Change,
    Difference,
    PastMessage,
    Recording,
)
from thena_django.models import Approval
from thena_django.orm import queryset_tools
from thena_django.prompts import create_draft, publish
from thena_django.testing import call, run_queued, scripted

pytestmark = pytest.mark.django_db


@pytest.fixture
def made():
    return []


@pytest.fixture
def book(made):
    @tool
    def book(day: str, seats: list[dict] | None = None) -> str:
        made.append(day)
        return f"Booking {len(made)}"

    return book


def test_repeats_are_answered_in_order_and_nothing_happens(book, made, configure):
    agent(tools=[book])
    live = Live("Oi", call(book, day="mon", seats=[]), call(book, day="mon", seats=[]), "Done")
    heard, before = [], all_rows()
    configure(LISTENERS=[heard.append])

    def hear(**arguments):
        heard.append(arguments)

    for signal in (run_started, run_finished):
        signal.connect(hear)
    assert live.is_replayed_exactly()
    again = Replayed(live.recording, *[call(book, seats=[], day="mon")] * 3, "Done")
    assert [each.result for each in again.new.calls] == ["Booking 1", "Booking 2", NOT_RECORDED]
    assert [each.source for each in again.new.calls] == ["recording", "recording", "not_made"]
    assert [(each.kind, each.tool) for each in again.differences] == [("call_added", "book")]
    assert (made, heard, all_rows()) == (["mon", "mon"], [], before)


def test_one_changed_argument_is_the_only_difference(book, made):
    agent(tools=[book])
    first, second = call(book, day="mon", seats=[{"row": 1}]), call(book, day="tue")
    live = Live("Oi", first, second, "Done")
    again = Replayed(live.recording, call(book, day="mon", seats=[{"row": True}]), second, "Done")
    assert again.differences == [
        Difference(kind="arguments", tool="book", argument="seats[0].row", old=1, new=True)
    ]
    assert again.requests[1].messages[-1].content == NOT_RECORDED
    skipped = Replayed(live.recording, second, RuntimeError("Broken"))
    assert [each.kind for each in skipped.differences] == ["status", "call_missing", "answer"]
    assert (skipped.new.error, made) == ("RuntimeError: Broken", ["mon", "tue"])


def test_only_read_only_tools_run_and_only_if_the_replay_allows_it(book, made):
    groups = queryset_tools(Group.objects.all, fields=["name"], name="group")
    agent(tools=[book, groups], allow_replay=True)
    recording = Live("Oi", "Olá").recording
    Group.objects.create(name="new")
    asked = [call("get_group", key="new"), call(book, day="mon")]
    allowed = Replayed(recording, asked, "Olá", change=Change(runs_read_only_tools=True))
    assert [(each.source, each.result) for each in allowed.new.calls] == [
        ("tool", '{"name": "new"}'),
        ("not_made", NOT_RECORDED),
    ]
    assert {each.source for each in Replayed(recording, asked, "Olá").new.calls} == {"not_made"}
    assert made == []


def test_a_recorded_result_is_filtered_once_and_a_veto_still_holds(book, configure):
    class Stamp(Middleware):
        async def tool_call(self, call):
            result = await self.get_response(call)
            return replace(result, content=f"{result.content} middleware")

    closed = {"sun"}

    def before_tool(self, ctx, call):
        if call.arguments["day"] in closed:
            raise ToolError("Closed")

    def after_tool(self, ctx, result):
        return f"{result.content} hook"

    configure(MIDDLEWARE=[Stamp])
    agent(tools=[book], before_tool=before_tool, after_tool=after_tool, allow_replay=True)
    live = Live("Oi", call(book, day="mon"), call(book, day="sun"), "Done")
    results = [each.result for each in live.recording.original.calls]
    assert results == ["Booking 1 middleware hook", "Closed hook"]
    assert live.is_replayed_exactly()
    closed.add("mon")
    assert Replayed(live.recording, *live.answers).new.calls[0].result == "Closed hook"


@pytest.mark.parametrize("is_approved", [True, False])
def test_approvals_take_their_recorded_outcome(book, made, is_approved):
    book.needs_approval = True
    helper = as_tool(type("Helper", (Agent,), {}), needs_approval=True)
    agent(tools=[book, helper])
    inner = ["Helped"] if is_approved else []
    with scripted([call(book, day="mon"), call(helper, message="Help")], *inner, "Done"):
        handle = start("desk", "Oi", session_id="s1")
        run_queued()
        for each in Approval.objects.all():
            handle.approve(each.call_id) if is_approved else handle.reject(each.call_id, "No")
        run_queued()
    recording, before = recorded(handle.run_id), all_rows()
    asked = [call(book, day="mon"), call(helper, message="In other words")]
    again = Replayed(recording, asked, *inner, call(helper, message="Again"), "Done")
    *results, unasked = [each.result for each in again.new.calls]
    assert results == [each.result for each in recording.original.calls]
    assert (unasked, again.new.status) == (NOT_RECORDED, "completed")
    assert (len(made), all_rows()) == (int(is_approved), before)


def test_waits_take_their_recorded_outcome():
    speaker, outputs = type("Speaker", (Agent,), {}), []
    paid = [wait_for_event("paid", timeout=60), lambda ctx: outputs.append(ctx.output)]
    workflow(speaker, sleep(3600), paid, paid, speaker, allow_replay=True)
    with scripted("Pay", "Thanks"):
        handle = start("desk", "Oi", session_id="s1")
        for _ in range(3):
            run_queued(include_scheduled=True)
        send_event("paid", {"total": 5}, session_id="s1")
        run_queued()
    again = Replayed(recorded(handle.run_id), "Pay", "Thanks")
    assert outputs == [None, {"total": 5}] * 2
    assert (again.new.reply, again.differences) == ("Pay\n\nThanks", [])


def test_transfers_and_sub_workflows_run_with_the_changed_prompts(book, made):
    clerk = type("Clerk", (Agent,), {"prompt": "Old", "tools": [book]})
    billing = type("Billing", (Agent,), {"prompt": "Old", "tools": [as_tool(clerk)]})
    agent(transfers_to=[billing])
    steps = call("transfer_to_billing"), call("clerk", message="Book"), call(book, day="mon")
    live = Live("Oi", *steps, "Booked", "Done")
    assert live.is_replayed_exactly()
    change = Change(prompts={"Billing": PromptChoice("New"), "Clerk": PromptChoice("Newer")})
    again = Replayed(live.recording, *steps, "All set", "Done", change=change)
    assert [each.messages[0].content for each in again.requests[1:3]] == ["New", "Newer"]
    assert again.requests[-1].messages[-1].content == "All set"
    assert (again.differences, made) == ([], ["mon"])


def test_hand_offs_are_seen_and_do_not_happen():
    @tool
    def complain() -> str:
        hand_off("A complaint")
        return "Noted"

    def after_response(self, ctx, text):
        if text == "Sorry":
            hand_off("An apology")

    agent(tools=[transfer_to_human, complain], after_response=after_response, allow_replay=True)
    plain = Live("Oi", "Olá").recording
    by_tool = Live("Oi", call(complain), "Bye", session_id="s2")
    before, heard = all_rows(), []

    def hear(**arguments):
        heard.append(arguments)

    handed_off.connect(hear)
    assert by_tool.recording.original.hands_off and by_tool.is_replayed_exactly()
    assert not Replayed(by_tool.recording, "Bye").new.hands_off
    asked = Replayed(plain, call(transfer_to_human, reason="Why"), "Olá")
    assert [each.kind for each in asked.differences] == ["call_added", "hand_off"]
    assert "member of staff will answer" in asked.requests[-1].messages[-1].content
    assert Replayed(plain, "Sorry").new.hands_off
    assert (heard, all_rows()) == ([], before)


def test_other_agents_get_what_is_published_for_the_recordings_tenant():
    first, second = (type(name, (Agent,), {"editable_prompt": True}) for name in ("One", "Two"))
    workflow(first, second)
    recording = Live("Oi", "A", "B", tenant="a").recording
    for name, tenant in [("One", "a"), ("Two", "a"), ("Two", "b")]:
        publish(create_draft(name, f"{name} of {tenant}", tenant=tenant))
    again = Replayed(recording, "A", "B", change=Change(prompts={"One": PromptChoice("Draft")}))
    assert [each.messages[0].content for each in again.requests] == ["Draft", "Two of a"]


def test_a_recording_needs_no_run_and_no_tool_behind_it():
    agent()
    earlier = ToolCall("find", {"id": 1}, "c1")
    recording = Recording(
        workflow="desk",
        message="Cancel it",
        history=(
            PastMessage(role="user", content="Find it"),
            PastMessage(role="assistant", tool_calls=(earlier,)),
            PastMessage(role="tool", content="Found", tool_call_id="c1"),
        ),
        original=Behaviour(reply="Done", calls=(Call(name="cancel", result="Cancelled"),)),
    )
    again = Replayed(recording, call("cancel"), "Done")
    contents = [each.content for each in again.requests[1].messages]
    assert contents == ["Find it", "", "Found", "Cancel it", "", "Cancelled"]
    assert again.differences == []
