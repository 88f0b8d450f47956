"""A worker's death is charged to the run that caused it, and to no other."""

import asyncio
import threading

import pytest

from tests.execution.helpers import Gate, agent, row, workflow
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import WorkerThread
from thena_django import Context, RunFailed, start, step, tool
from thena_django.execution.worker import maintenance
from thena_django.models import Run
from thena_django.testing import call, run_queued, scripted

pytestmark = pytest.mark.django_db(transaction=True)


def die_at(gate, times, count=1):
    for _ in range(times):
        with WorkerThread() as worker:
            gate.wait(count)
            worker.crash()
        maintenance.recover_runs(0)  # With no lease, no attempt is put off.


def test_a_run_that_only_waits_for_a_model_outlives_many_deaths(gate):
    agent()
    handle = start("desk", "Oi")
    with scripted(*[gate.then("Never")] * 5, "Hello"):
        die_at(gate, 5)
        run_queued()
    assert handle.result().reply == "Hello"


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_poison_tool_ends_its_run_though_the_model_asks_again(gate, idempotent):
    @tool(idempotent=idempotent)
    async def convert(attempt: int) -> str:
        await gate.ahold()

    def ask_again(request):
        is_next = request.messages[-1].content == "Two"
        return "Hello" if is_next else call("convert", attempt=len(request.messages))

    agent(tools=[convert])
    poison, behind = (start("desk", each, session_id="s1") for each in ("One", "Two"))
    with scripted(default=ask_again):
        die_at(gate, 4)
        run_queued()
        with pytest.raises(RunFailed, match="died 4 times while it was running the tool convert"):
            poison.result()
        assert behind.result().reply == "Hello"


def test_a_poison_step_is_named_and_a_retry_gives_it_a_new_allowance(gate):
    @step(idempotent=True)
    async def render(ctx):
        await gate.ahold()

    workflow(render)
    handle = start("desk", "Oi")
    die_at(gate, 4)
    run_queued()
    assert "the step render" in row(handle).error
    gate.open()
    handle.retry()
    run_queued()
    assert handle.result().status == "completed"


def test_a_step_that_is_unlucky_at_its_first_lone_trial_gets_another(gate):
    @step(idempotent=True)
    async def note(ctx):
        await gate.ahold()

    workflow(note)
    handle = start("desk", "Oi")
    die_at(gate, 3)
    gate.open()
    run_queued()
    assert handle.result().status == "completed"


def test_a_poison_hook_is_found_too(gate):
    async def before_prompt(self, ctx, prompt):
        await gate.ahold()

    agent(before_prompt=before_prompt)
    handle = start("desk", "Oi")
    die_at(gate, 5)  # Hooks are only watched after a death.
    run_queued()
    assert "the function before_prompt" in row(handle).error


def test_suspects_are_tried_one_at_a_time_and_cleared(gate):
    second_time, inside, peak, lock = Gate(), [], [], threading.Lock()
    has_crashed = threading.Event()

    @tool(idempotent=True)
    async def look() -> str:
        if not has_crashed.is_set():
            await gate.ahold()
        with lock:
            inside.append(1)
            peak.append(len(inside))
        await second_time.ahold()
        inside.pop()
        return "Seen"

    agent(tools=[look])
    handles = [start("desk", "Oi") for _ in range(3)]
    with scripted(default=lambda r: "Hello" if r.messages[-1].role == "tool" else call("look")):
        die_at(gate, 1, count=3)
        has_crashed.set()
        with WorkerThread():
            second_time.wait()
            eventually(lambda: all(row(each).status == "running" for each in handles))
            second_time.open()
            assert [each.result(PATIENCE).reply for each in handles] == ["Hello"] * 3
    assert peak == [1, 1, 1]


def test_a_suspect_that_came_through_is_cleared_before_the_next_is_tried(gate):
    first_time, turns = Gate(), []

    @tool(idempotent=True)
    async def look(ctx: Context) -> str:
        turns.append(ctx.run_id)
        if len(turns) <= 2:
            await first_time.ahold()
        elif len(turns) == 4:
            await gate.ahold()
        return "Seen"

    async def after_tool(self, ctx, call, result):
        await asyncio.Event().wait()  # So that no later commit clears it.

    agent(tools=[look], after_tool=after_tool)
    for _ in range(2):
        start("desk", "Oi")
    with scripted(default=lambda request: call("look")):
        die_at(first_time, 1, count=2)
        with WorkerThread() as worker:
            gate.wait()
            assert "tool look" not in Run.objects.get(pk=turns[2]).position
            worker.crash()
