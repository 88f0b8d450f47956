import asyncio
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from django.contrib.auth.models import Group

from tests.engine.helpers import (
    go,
    go_approving,
    results,
    said,
    stored_messages,
    stored_step,
    workflow,
)
from thena_django import (
    Agent,
    DefinitionError,
    RunFailed,
    as_tool,
    context,
    loop,
    parallel,
    route,
    step,
    tool,
    until_answered,
)
from thena_django.testing import call, scripted


class Writer(Agent):
    """Writes leaflets."""


class Legal(Agent):
    pass


class Medical(Agent):
    pass


def count(ctx):
    return (ctx.output or 0) + 1


def test_a_function_steps_result_other_than_none_is_the_output_and_never_the_reply(db):
    async def zero(ctx):
        return 0

    result = go(workflow(lambda ctx: "text", zero, lambda ctx: None))
    assert (result.output, result.reply) == (0, "")


def test_recording_a_step_does_not_use_up_its_generator(db):
    assert go(workflow(lambda ctx: iter([1, 2]), lambda ctx: list(ctx.output))).output == [1, 2]


def test_branches_read_a_frozen_history_and_join_it_in_declared_order(db):
    medical_is_done = asyncio.Event()

    async def wait(ctx):
        await medical_is_done.wait()

    async def tell(ctx):
        medical_is_done.set()

    flow = workflow(parallel([wait, Legal], [Medical, tell]), lambda ctx: [ctx.output], Writer)
    answers = {Legal: ["Lawful."], Medical: ["Safe."], Writer: ["Leaflet."]}
    with scripted(by_agent=answers) as model:
        go(flow)
    assert [request.agent for request in model.requests] == ["Medical", "Legal", "Writer"]
    assert [said(request) for request in model.requests[:2]] == [["Oi"], ["Oi"]]
    assert [text.splitlines()[-1] for text in said(model.requests[2])] == ["Oi", "Lawful.", "Safe."]
    assert [each.content for each in stored_messages()] == ["Oi", "Lawful.", "Safe.", "Leaflet."]
    assert stored_step("parallel").output == ["Lawful.", "Safe."]


def test_each_branch_has_its_own_step_context(db):
    both_have_output = asyncio.Barrier(2)

    async def read(ctx):
        await both_have_output.wait()
        assert context() is ctx
        return f"{context().output}!"

    branches = [[lambda ctx, name=name: ctx.output + name, read] for name in "ab"]
    assert go(workflow(lambda ctx: ">", parallel(*branches))).output == [">a!", ">b!"]


def test_a_branch_that_sets_the_history_changes_only_its_own(model):
    model.script("Lawful.", "Leaflet.")
    branch = [lambda ctx: ctx.state.set("history", ["Alone."]), Legal]
    go(workflow(parallel(branch, count), Writer))
    assert said(model.requests[0]) == ["Alone."]
    assert said(model.requests[1])[0] == "Oi"


def test_a_failing_branch_cancels_the_others(db):
    is_waiting = asyncio.Event()

    async def wait(ctx):
        is_waiting.set()
        await asyncio.Event().wait()

    async def fail(ctx):
        await is_waiting.wait()
        raise ValueError("No.")

    with pytest.raises(RunFailed, match="ValueError: No"):
        go(workflow(parallel(wait, fail)))
    assert stored_step("function", name="wait").status == "cancelled"
    assert stored_step("parallel").status == "failed"


@pytest.mark.parametrize(
    ("options", "output", "iterations", "ended"),
    [
        ({"until": lambda ctx: True}, 1, 1, "until"),
        ({"until": lambda ctx: ctx.output == 3, "max_iterations": 3}, 3, 3, "until"),
        ({"until": lambda ctx: True, "on_exhausted": lambda ctx: "no"}, 1, 1, "until"),
        ({}, 10, 10, "max_iterations"),
        ({"max_iterations": 2, "on_exhausted": lambda ctx: "no"}, "no", 2, "max_iterations"),
    ],
)
def test_a_loop_runs_at_least_once_and_records_why_it_ended(db, options, output, iterations, ended):
    assert go(workflow(loop(count, **options))).output == output
    assert stored_step("loop").meta == {"iterations": iterations, "ended": ended}


@pytest.mark.parametrize(
    "options",
    [
        {"until": until_answered},
        {"until": lambda ctx: until_answered(ctx) or ctx.output == "never"},
    ],
)
def test_an_agent_of_one_turn_leaves_repeating_to_a_loop(model, options):
    class OneTurn(Agent):
        tools = [tool(name="find")(lambda: "Found.")]
        max_turns = 1

    model.script(call("find"), call("find"), "Done.")
    assert go(workflow(loop(OneTurn, **options))).reply == "Done."
    assert stored_step("loop").meta == {"iterations": 3, "ended": "until"}


@pytest.mark.parametrize(("key", "output"), [("one", 1), ("two", 2), ("other", "default")])
def test_a_route_runs_the_chosen_step(db, key, output):
    block = route(
        lambda ctx: key, {"one": count, "two": [count, count]}, default=lambda c: "default"
    )
    assert go(workflow(block)).output == output
    assert stored_step("route").meta == {"choice": key}


def test_a_route_with_no_such_key_and_no_default_fails(db):
    with pytest.raises(RunFailed, match=r"chose 'two', but its keys are \['one'\]"):
        go(workflow(route(lambda ctx: "two", {"one": count})))


@pytest.mark.parametrize(
    ("define", "problem"),
    [
        (parallel, "no branches"),
        (lambda: parallel([Legal, Medical]), r"Write parallel\(A, B\)"),
        (loop, "no steps"),
        (lambda: loop(count, max_iterations=0), "from 1 up"),
        (lambda: loop(count, until=True), "Give a function of ctx"),
        (lambda: step(True), r"@step\(idempotent=True\)"),
        (lambda: step(idempotent=True)(Legal), "not a function of ctx"),
        (lambda: route({"a": count}, count), r"route\(choose, \{key: step\}\)"),
    ],
)
def test_a_bad_block_is_refused_where_it_is_written(define, problem):
    with pytest.raises(DefinitionError, match=problem):
        define()


def test_a_sub_workflow_has_a_history_of_its_own(model):
    class Boss(Agent):
        tools = [as_tool(Writer)]

    events = []
    model.script(call("writer", message="Write on flu."), "Flu is bad.", "Here it is.", "Bye.")
    result = go(Boss, session_id="s", on_event=events.append)
    spec = model.requests[0].tools[0]
    assert (spec.name, spec.description) == ("writer", "Writes leaflets.")
    assert said(model.requests[1]) == ["Write on flu."]
    assert said(model.requests[2]) == ["Oi", "", "Flu is bad."]
    assert (result.reply, result.usage.chat_calls) == ("Here it is.", 3)
    assert "".join(event.text for event in events) == "Here it is."
    go(Boss, "Tchau", session_id="s")
    assert said(model.requests[3]) == ["Oi", "", "Flu is bad.", "Here it is.", "Tchau"]


def test_a_sub_workflow_that_fails_is_an_observation(model):
    class Boss(Agent):
        tools = [as_tool(workflow(lambda ctx: 1 / 0), name="child")]

    model.script(call("child", message="Go."), "Sorry.")
    go(Boss)
    assert results(model.requests[1]) == ["The tool failed with ZeroDivisionError."]


def test_sub_workflows_nest_eight_deep(model):
    class Again(Agent):
        pass

    Again.tools = [as_tool(Again)]
    model.script(*[call("again", message="Go.")] * 9)
    with pytest.raises(RunFailed, match="more than 8 deep"):
        go(Again)
    assert len(model.requests) == 9


@tool(needs_approval=True)
def publish() -> str:
    return "Published."


class Publisher(Agent):
    tools = [publish]


@dataclass
class Note:
    day: date


class Noter(Agent):
    output_type = list[Note]


@pytest.mark.parametrize(
    "value", [Decimal("1.50"), {"days": [date(2031, 2, 3)], "n": 1}, [Note(date(2031, 2, 3)), "x"]]
)
def test_standard_and_declared_types_in_an_output_survive_a_pause(model, value):
    model.script([], call(publish), "Done.")
    flow = workflow(Noter, parallel(lambda ctx: value, Publisher))
    assert go_approving(flow).output == [value, "Done."]


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        (lambda ctx: Group(name="x"), "ctx.output is of type Group"),
        (lambda ctx: setattr(ctx, "group", Group(name="x")), "ctx.group is of type Group"),
    ],
)
def test_any_other_value_lets_a_run_finish_but_not_pause(model, step, problem):
    model.script("Done.", call(publish))
    assert go(workflow(step, Publisher)).reply == "Done."
    with pytest.raises(RunFailed, match=f"The run cannot pause. Its state is not JSON: {problem}"):
        go(workflow(step, Publisher))


def test_an_attribute_with_an_underscore_is_not_journalled(model):
    def keep(ctx):
        ctx._client, ctx.kept = object(), 1

    model.script(call(publish), "Done.")
    flow = workflow(keep, Publisher, lambda ctx: [hasattr(ctx, "_client"), ctx.kept])
    assert go_approving(flow).output == [False, 1]
