import asyncio
import logging
from dataclasses import dataclass, field

import pytest

from tests.engine.helpers import go, results, stored_step, workflow
from thena_django import (
    Agent,
    AgentContext,
    Budget,
    ChatResponse,
    Context,
    ContextUnavailable,
    RunAborted,
    RunFailed,
    RunPaused,
    TokenUsage,
    TurnInfo,
    as_tool,
    context,
    current_tenant,
    parallel,
    tool,
)
from thena_django.models import Run
from thena_django.testing import ScriptedProvider, call


class Desk(Agent):
    pass


def test_one_context_reaches_steps_hooks_and_tools(model):
    seen, events = [], []

    @tool
    def look(slot: int, ctx: Context) -> str:
        seen.append(ctx)
        return str(ctx is context())

    class Looker(Agent):
        tools = [look]

        def after_response(self, ctx, text):
            seen.append(ctx)

    model.script(call(look, slot=1), "Done.")
    result = go(workflow(seen.append, Looker), on_event=events.append)
    assert AgentContext is Context
    assert [(type(ctx), ctx.run_id) for ctx in seen] == [(Context, result.run_id)] * 3
    assert {event.run_id for event in events} == {result.run_id} == {str(Run.objects.get().pk)}
    assert list(model.requests[0].tools[0].parameters["properties"]) == ["slot"]
    assert results(model.requests[1]) == ["True"]


def test_there_is_no_context_outside_a_run(model):
    go(workflow(lambda ctx: None))
    with pytest.raises(ContextUnavailable, match="outside a run"):
        context()


def test_data_reaches_no_model_event_step_or_log(model, caplog):
    events = []
    caplog.set_level(logging.DEBUG, "thena_django")

    @tool
    def balance(ctx: Context) -> bool:
        return ctx.data == {"account": "acct-4711"}

    class Teller(Agent):
        tools = [balance]

    model.script(call(balance), "Done.")
    go(Teller, data={"account": "acct-4711"}, on_event=events.append)
    assert results(model.requests[1]) == ["true"]
    steps = list(Run.objects.get().steps.values())
    assert "acct-4711" not in f"{model.requests} {events} {steps} {caplog.text}"


def test_data_is_empty_when_not_given(db):
    assert go(workflow(lambda ctx: [ctx.data])).output == [{}]


def test_workflow_state_is_shared_by_steps_and_new_in_each_run(db):
    @dataclass
    class Draft:
        lines: list[str] = field(default_factory=list)

    def write(ctx):
        ctx.workflow_state.lines.append("line")
        return list(ctx.workflow_state.lines)

    flow = workflow(write, workflow(write), workflow_state_class=Draft)
    assert go(flow).output == go(flow).output == ["line", "line"]


def test_a_free_attribute_is_seen_by_later_steps_and_not_by_later_runs(db):
    def count(ctx):
        ctx.attempts = getattr(ctx, "attempts", 0) + 1
        return ctx.attempts

    flow = workflow(count, parallel(count), count)
    assert go(flow, session_id="s").output == go(flow, session_id="s").output == 3


@pytest.mark.parametrize("name", ["run_id", "data", "output", "abort", "state", "workflow_state"])
def test_a_built_in_cannot_be_assigned(db, name):
    with pytest.raises(RunFailed, match=f"ctx.{name} is built in"):
        go(workflow(lambda ctx: setattr(ctx, name, 1)))


def test_usage_works_with_no_budget_and_budget_only_with_one(model):
    seen = []
    flow = workflow(Desk, lambda ctx: seen.append((ctx.usage(), ctx.budget)))
    model.script(*[ChatResponse("Hi.", usage=TokenUsage(7, 3))] * 2)
    go(flow)
    go(flow, budget=Budget(max_chat_calls=5))
    (usage, no_budget), (_, budget) = seen
    assert (usage.chat_calls, usage.tool_calls, usage.tokens, usage.cost_usd) == (1, 0, 10, 0)
    assert usage.elapsed > 0
    assert no_budget is None
    assert (budget.chat_calls, budget.tokens) == (1, 10)


def test_turn_and_output_describe_the_last_step(model):
    seen = []

    class OneTurn(Agent):
        max_turns = 1

    def look(ctx):
        seen.append((ctx.turn, ctx.output))

    model.script(call("nothing"), "Hi.")
    go(workflow(look, OneTurn, look, OneTurn, look, look))
    assert seen[0] == (None, None)
    assert seen[1][0] == TurnInfo(
        called_tool=True, tool_name="nothing", tool_error=True, tool_call_source="native"
    )
    assert seen[2:] == [(TurnInfo(response="Hi."), "Hi.")] * 2


def test_each_tool_call_knows_its_own_id(model):
    @tool
    async def my_id() -> str:
        await asyncio.sleep(0)
        return context().tool_call_id

    class Asker(Agent):
        tools = [my_id]

    model.script([call(my_id), call(my_id)], "Done.")
    assert go(workflow(Asker, lambda ctx: [ctx.tool_call_id])).output == [None]
    ids = [each.id for each in model.requests[1].messages[1].tool_calls]
    assert results(model.requests[1]) == ids
    assert len(set(ids)) == 2


def test_meta_lands_on_the_step(db):
    go(workflow(lambda ctx: ctx.meta({"cache": "hit", "values": 1}, rows=3)))
    assert stored_step("function").meta == {"cache": "hit", "values": 1, "rows": 3}


def test_meta_does_nothing_when_nobody_observes(db, configure):
    rendered = []

    class Costly:
        def __str__(self):
            rendered.append(self)
            return "costly"

    configure(RECORD_STEPS=False)
    flow = workflow(lambda ctx: ctx.meta(value=Costly()))
    go(flow)
    assert (rendered, Run.objects.get().steps.count()) == ([], 0)
    go(flow, on_event=lambda event: None)
    assert len(rendered) == 1


@tool(needs_approval=True)
def refund() -> str:
    return "Refunded."


class Refunder(Agent):
    tools = [refund]


@pytest.mark.parametrize(
    ("ending", "raised"),
    [
        (lambda ctx: None, None),
        (lambda ctx: ctx.stop(), None),
        (lambda ctx: ctx.abort(), RunAborted),
        (lambda ctx: 1 / 0, RunFailed),
        (Refunder, RunPaused),
    ],
    ids=["completed", "stopped", "aborted", "failed", "paused"],
)
def test_clean_ups_run_in_reverse_on_every_way_out(model, ending, raised):
    ran = []

    def acquire(ctx):
        ctx.on_dispose(lambda: ran.append("sync"))

        @ctx.on_dispose
        async def close():
            await asyncio.sleep(0)
            ran.append("async")

    model.script(call(refund))
    if raised:
        with pytest.raises(raised):
            go(workflow(acquire, ending))
    else:
        go(workflow(acquire, ending))
    assert ran == ["async", "sync"]


def test_a_clean_up_that_raises_is_logged_without_its_text_and_changes_nothing(db, caplog):
    ran, phone = [], "+5511900000001"

    def broken():
        raise ValueError(phone)

    def acquire(ctx):
        ctx.on_dispose(lambda: ran.append("first"))
        ctx.on_dispose(broken)
        return "output"

    result = go(workflow(acquire))
    assert (result.status, result.output, ran) == ("completed", "output", ["first"])
    assert f"A clean-up of run {result.run_id} failed" in caplog.text
    assert "in broken" in caplog.text and "ValueError" in caplog.text
    assert phone not in caplog.text


def test_a_sub_workflow_runs_its_own_clean_ups_and_never_its_parents(model):
    ran = []

    def acquiring(name):
        def acquire(ctx):
            ctx.on_dispose(lambda: ran.append(name))

        return acquire

    class Boss(Agent):
        tools = [as_tool(workflow(acquiring("child")), name="child")]

    model.script(call("child", message="Go."), "Done.")
    go(workflow(acquiring("parent"), Boss, lambda ctx: ran.append("last step")))
    assert ran == ["child", "last step", "parent"]


def test_a_provider_is_an_alias_or_an_instance(db, configure):
    backend = "thena_django.testing.ScriptedProvider"
    configure(PROVIDERS={"cheap": {"BACKEND": backend, "OPTIONS": {"default": "By alias."}}})

    class ByAlias(Agent):
        provider = "cheap"

    class ByInstance(Agent):
        provider = ScriptedProvider("By instance.")

    assert go(workflow(parallel(ByAlias, ByInstance))).output == ["By alias.", "By instance."]


def test_a_factory_is_unbound_may_query_and_is_called_once_a_run(db):
    calls = []

    def factory():
        calls.append((Run.objects.count(), current_tenant(), context().data))
        return ScriptedProvider(default="Hi.")

    class Made(Agent):
        provider = factory

    for tenant in "ab":
        go(workflow(parallel(Made, Made), Made), tenant=tenant, data={"plan": 1})
    assert calls == [(1, "a", {"plan": 1}), (2, "b", {"plan": 1})]


@pytest.mark.parametrize("name", ["state", "turn", "output"])
def test_a_factory_has_no_step(db, name):
    class Made(Agent):
        provider = lambda: getattr(context(), name)  # noqa: E731

    with pytest.raises(RunFailed, match=f"ctx.{name} belongs to a step, and a provider factory"):
        go(Made)


def test_a_factorys_clean_up_waits_for_the_run_though_a_sub_workflow_asked_first(db):
    ran = []

    def factory():
        context().on_dispose(lambda: ran.append("closed"))
        return ScriptedProvider(default=lambda request: ran.append("called") or "Hi.")

    class Made(Agent):
        provider = factory

    go(workflow(workflow(Made), Made))
    assert ran == ["called", "called", "closed"]


def test_a_factory_must_return_a_provider(db):
    class Made(Agent):
        provider = dict

    with pytest.raises(RunFailed, match="The provider factory dict returned dict"):
        go(Made)
