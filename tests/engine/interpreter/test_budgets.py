import asyncio
from datetime import timedelta
from decimal import Decimal

import pytest

from tests.engine.helpers import go, results, stored_step, workflow
from thena_django import (
    Agent,
    Budget,
    BudgetExceeded,
    ChatResponse,
    InvalidInput,
    RunFailed,
    TokenUsage,
    as_tool,
    loop,
    parallel,
    tool,
)
from thena_django.models import Run
from thena_django.testing import ScriptedProvider, call, scripted

ANSWER = ChatResponse("Hi.", usage=TokenUsage(1_000, 100, cached_tokens=500))
PRICE = {"input": "2", "output": "10", "cached_input": "1"}
COST = Decimal("0.0025")


@tool
def find() -> str:
    return "Found."


class Desk(Agent):
    tools = [find]


@pytest.fixture
def chatty(db, configure):
    configure(PRICES={"scripted": PRICE})
    with scripted(default=ANSWER) as provider:
        yield provider


LIMITS = [{"max_chat_calls": 3}, {"max_tokens": 2_500}, {"max_cost_usd": "0.006"}]


@pytest.mark.parametrize("limit", LIMITS)
def test_in_stop_mode_the_run_returns_the_output_so_far(chatty, limit):
    result = go(workflow(loop(Desk), lambda ctx: "later", budget=Budget(**limit)))
    assert (result.status, result.output, result.reply) == ("stopped", "Hi.", "Hi.")
    assert (len(chatty.requests), result.usage.tokens, result.usage.cost_usd) == (3, 3300, 3 * COST)
    ((name, value),) = limit.items()
    assert Run.objects.get().stop_reason == f"The budget's {name} of {value} was reached."


@pytest.mark.parametrize("limit", LIMITS)
def test_in_raise_mode_the_run_fails_past_on_error(chatty, limit):
    class Forgiving(Agent):
        def on_error(self, ctx, error):
            return "Fine."

    with pytest.raises(RunFailed) as failed:
        go(workflow(loop(Forgiving), budget=Budget(**limit, mode="raise")))
    assert isinstance(failed.value.__cause__, BudgetExceeded)
    assert len(chatty.requests) == 3


def test_a_run_that_fits_exactly_completes(chatty):
    assert go(workflow(Desk, Desk), budget=Budget(max_chat_calls=2)).status == "completed"


def test_eight_branches_cannot_overspend_five_calls(chatty):
    result = go(workflow(parallel(*[Desk] * 8)), budget=Budget(max_chat_calls=5))
    assert len(chatty.requests) == result.usage.chat_calls == result.output.count("Hi.") == 5


def test_a_block_in_which_no_branch_could_run_leaves_the_output_so_far(chatty):
    assert go(workflow(Desk, parallel(Desk, Desk)), budget=Budget(max_chat_calls=1)).output == "Hi."


def test_the_last_allowed_turn_runs_its_tools_and_the_output_is_no_reply(model):
    model.script(call(find))
    result = go(Desk, budget=Budget(max_chat_calls=1))
    assert (result.status, result.output, result.reply) == ("stopped", "Found.", "")


def test_tool_calls_past_the_limit_are_not_made_but_have_a_result(model):
    model.script([call(find)] * 3, "Hi.")
    result = go(Desk, budget=Budget(max_tool_calls=2), session_id="s")
    assert (result.status, result.usage.tool_calls) == ("stopped", 2)
    go(Desk, session_id="s")
    refusal = "This call was not made: the budget for tool calls is spent."
    assert results(model.requests[1]) == ["Found.", "Found.", refusal]


@pytest.mark.parametrize(("callers", "calls"), [(1, 1), (9, 2)])
def test_a_callers_budget_can_only_tighten(chatty, callers, calls):
    go(workflow(loop(Desk), budget=Budget(max_chat_calls=2)), budget=Budget(max_chat_calls=callers))
    assert len(chatty.requests) == calls


def test_a_caller_cannot_soften_raise_mode(chatty):
    flow = workflow(loop(Desk), budget=Budget(max_chat_calls=2, mode="raise"))
    with pytest.raises(RunFailed):
        go(flow, budget=Budget(max_chat_calls=2))


def test_an_inner_budget_ends_only_its_part(chatty):
    seen = []

    def look(ctx):
        seen.append((ctx.budget.chat_calls, ctx.usage().chat_calls))

    inner = workflow(loop(Desk, look), budget=Budget(max_chat_calls=2), name="inner")
    result = go(workflow(Desk, inner, Desk))
    assert (result.status, result.usage.chat_calls, seen) == ("completed", 4, [(1, 2), (2, 3)])
    reason = "The budget's max_chat_calls of 2 was reached."
    assert stored_step("workflow", name="inner").meta == {"ended": reason}


def test_a_sub_workflow_spends_its_parents_budget(chatty):
    child = workflow(loop(Desk), budget=Budget(max_chat_calls=9))

    class Boss(Agent):
        tools = [as_tool(child, name="child")]

    chatty.answers.append(call("child", message="Go."))
    assert go(Boss, budget=Budget(max_chat_calls=3)).status == "stopped"
    assert len(chatty.requests) == 3


async def hang(request: str = ""):
    await asyncio.Event().wait()


@pytest.mark.parametrize("answer", [hang, call("hang")], ids=["model", "tool"])
def test_max_duration_bounds_a_call_that_hangs(model, answer):
    class Stuck(Agent):
        tools = [tool(hang)]

    model.script(answer, answer)
    assert go(Stuck, budget=Budget(timedelta(seconds=0.1))).status == "stopped"
    with pytest.raises(RunFailed, match=r"max_duration of 0\.1 was reached"):
        go(Stuck, budget=Budget(max_duration=Decimal("0.1"), mode="raise"))


def test_a_cost_ceiling_with_no_price_is_an_error_before_any_call(db):
    class Unpriced(Agent):
        provider = ScriptedProvider("Hi.", model="new-model")

    with pytest.raises(RunFailed, match="the model 'new-model' has no price"):
        go(Unpriced, budget=Budget(max_cost_usd=1))
    assert Unpriced.provider.requests == []


def test_an_answer_under_another_name_is_priced_as_the_model_that_was_called(chatty):
    chatty.answers.append(ChatResponse("Hi.", usage=ANSWER.usage, model="scripted-2031-02"))
    assert go(Desk).usage.cost_usd == COST


def test_tokens_are_estimated_when_the_server_reports_none(model):
    model.script("x" * 400)
    assert go(Desk, "y" * 400).usage.tokens == 202
    assert stored_step("model").meta["usage_is_estimated"] is True


@pytest.mark.parametrize(
    "options",
    [
        {"max_chat_calls": -1},
        {"max_chat_calls": 2.5},
        {"max_tool_calls": True},
        {"max_tokens": "many"},
        {"max_duration": float("nan")},
        {"max_cost_usd": "a dollar"},
        {"mode": "warn"},
    ],
)
def test_a_bad_budget_names_its_field(options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        Budget(**options)
