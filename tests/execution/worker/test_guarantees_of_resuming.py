"""What finished before a crash is not repeated, and what it left behind survives."""

import dataclasses
import json
from decimal import Decimal
from types import SimpleNamespace

import pytest

from tests.execution.helpers import agent, echo, row, said, workflow
from tests.support.workers import WorkerThread
from thena_django import (
    Agent,
    Budget,
    ChatResponse,
    Context,
    RunFailed,
    TokenUsage,
    Workflow,
    parallel,
    start,
    step,
    tool,
)
from thena_django.engine import budget
from thena_django.models import Message, Run
from thena_django.testing import SCRIPTED_MODEL, call, run_queued, scripted

from .helpers import crash_at

pytestmark = pytest.mark.django_db(transaction=True)

look = tool(name="look")(lambda: "Seen")


@pytest.fixture
def held(gate):
    """A step at which to crash, and which changes nothing."""
    return step(idempotent=True)(lambda ctx: gate.hold())


def test_a_result_is_stored_beside_a_slow_tool_and_keeps_its_place(gate, configure):
    configure(RECORD_STEPS=False)  # The end of a recorded step would bring a write about too.
    looked = []

    @tool(idempotent=True)
    async def slow() -> str:
        await gate.ahold()
        return "At last"

    @tool
    def quick() -> str:
        looked.append(1)
        return "Seen"

    agent(tools=[slow, quick])
    with scripted([call(slow), call(quick)], "Done"):
        crash_at(gate, once=Message.objects.filter(content="Seen").exists)
    texts = [each.content for each in Message.objects.in_order()]
    assert (texts, looked) == (["Oi", "", "At last", "Seen", "Done"], [1])


def test_a_tool_that_runs_again_gets_the_arguments_that_its_hook_gave_it(gate):
    slots, booked = [2, 1], []

    def pick(self, ctx, asked):
        return dataclasses.replace(asked, arguments={"slot": slots.pop()})

    @tool(idempotent=True)
    async def book(slot: int) -> None:
        booked.append(slot)
        await gate.ahold()

    agent(tools=[book], before_tool=pick)
    with scripted(call(book, slot=0), "Done"):
        crash_at(gate)
    assert booked == [1, 1]


def test_a_branch_keeps_its_own_messages_and_sees_no_others(gate):
    class Looker(Agent):
        tools = [look]

    @step(idempotent=True)
    async def aside(ctx):
        ctx.state.append("history", "For this branch only")

    workflow(parallel(Looker, aside))
    with scripted(call(look), gate.then("Never"), "Done") as model:
        crash_at(gate, once=Message.objects.filter(content="For this branch only").exists)
    assert said(model.requests[2]) == [("user", "Oi"), ("assistant", ""), ("tool", "Seen")]


def test_the_output_and_an_inner_workflows_state_survive(gate, held):
    @dataclasses.dataclass
    class Draft:
        title: str = ""

    def draft(ctx):
        ctx.workflow_state.title = "Kept"
        return "Drafted"

    class Inner(Workflow):
        workflow_state_class = Draft
        steps = [draft, held, lambda ctx: [ctx.output, ctx.workflow_state.title]]

    workflow(Inner)
    assert crash_at(gate).result().output == ["Drafted", "Kept"]


def test_an_inner_budget_counts_what_was_spent_before_the_crash(gate):
    class Looker(Agent):
        tools = [look]
        budget = Budget(max_chat_calls=3)

    workflow(Looker)
    with scripted(call(look), gate.then("Never"), default=call(look)) as model:
        crash_at(gate)
    assert len(model.requests) == 3


def test_tokens_cost_and_time_survive(gate, held, configure, monkeypatch):
    clock = SimpleNamespace(now=0)

    def answer_in_a_minute(request):
        clock.now += 60
        return ChatResponse("Hello", usage=TokenUsage(1_000_000, 0))

    class Greeter(Agent):
        pass

    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: clock.now))
    configure(PRICES={SCRIPTED_MODEL: {"input": 2, "output": 0}})
    workflow(Greeter, held)
    with scripted(answer_in_a_minute):
        usage = crash_at(gate).result().usage
    assert (usage.tokens, usage.cost_usd, usage.elapsed) == (1_000_000, Decimal(2), 60)


def test_a_stop_that_a_tool_asked_for_survives(gate):
    @tool
    def hang_up(ctx: Context) -> str:
        ctx.stop()
        return "Bye"

    agent(tools=[hang_up, tool(name="slow")(lambda: gate.hold())])
    with scripted([call("slow"), call(hang_up)], default=echo) as model:
        handle = crash_at(gate, once=Message.objects.filter(content="Bye").exists)
    assert (handle.result().status, len(model.requests)) == ("stopped", 1)


def test_a_position_in_a_newer_format_is_not_guessed_at(gate, held):
    workflow(held)
    with WorkerThread() as first:
        handle = start("desk", "Oi")
        gate.wait()
        first.crash()
    gate.open()
    position = json.loads(row(handle).position)
    Run.objects.update(position=json.dumps(position | {"format": position["format"] + 1}))
    run_queued()
    with pytest.raises(RunFailed, match="newer release"):
        handle.result()
