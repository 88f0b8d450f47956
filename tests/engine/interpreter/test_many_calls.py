"""`MAX_CALLS_PER_ANSWER`."""

import pytest

from tests.engine.helpers import go, results, said, stored_messages, stored_step
from thena_django import Agent, RunFailed, tool
from thena_django.testing import call


@tool
async def echo(number: int) -> int:
    """Say it again."""
    return number


class Desk(Agent):
    tools = [echo]
    max_fails = 2


def answer_with(count):
    return [call(echo, number=number) for number in range(count)]


def test_as_many_calls_as_the_limit_all_run_and_keep_their_order(model):
    model.script(answer_with(256), "Done.")
    assert go(Desk).usage.tool_calls == 256
    assert results(model.requests[-1]) == [str(number) for number in range(256)]


def test_past_the_limit_none_runs_and_the_model_may_ask_for_fewer(model, configure):
    configure(MAX_CALLS_PER_ANSWER=3)
    model.script(answer_with(4), answer_with(3), "Done.")
    result = go(Desk)
    assert (result.reply, result.usage.tool_calls) == ("Done.", 3)
    assert "4 tool calls in one answer; the limit is 3" in said(model.requests[1])[-1]
    assert "MAX_CALLS_PER_ANSWER" in stored_step("model", status="failed").error
    assert [len(each.tool_calls) for each in stored_messages() if each.tool_calls] == [3]


def test_a_model_that_insists_fails_the_run_with_the_limits_name(model):
    model.script(answer_with(257), answer_with(257))
    with pytest.raises(RunFailed, match=r"MaxFailsExceeded.*257 tool calls.*MAX_CALLS_PER_ANSWER"):
        go(Desk)
