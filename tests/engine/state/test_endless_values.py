"""Values with cycles, or whose sharing makes them vast, cost no more than they took to build."""

import itertools
import json
from collections import UserDict, defaultdict
from dataclasses import dataclass, field
from typing import Any

import pytest
from pydantic import BaseModel, Field

from tests.engine.helpers import go, results, stored_step, workflow
from thena_django import Agent, InvalidInput, RunFailed, tool
from thena_django.engine.support import expansion
from thena_django.testing import call


@pytest.fixture(autouse=True)
def _small_limit(monkeypatch):
    monkeypatch.setattr(expansion, "MAX_EXPANSION", 2_000)


@dataclass
class Box:
    items: list[Any] = field(default_factory=list)


class Record(BaseModel):
    items: list[Any] = []
    parent: Any = Field(None, exclude=True)


def family(kind=dict):
    parent = kind()
    parent["children"] = [{"parent": parent}, {"parent": parent}]
    return parent


def doubled(wrap=list):
    value = "x"
    for _ in range(45):
        value = wrap([value, value])
    return value


def agent(*tools, **hooks):
    return type("Desk", (Agent,), {"tools": tools, **hooks})


def returning(make):
    return tool(name="fetch")(lambda: make())


CYCLE, VAST = "contains itself", "repeats or yields more than 2,000 values"


def test_such_a_result_is_a_failed_call_that_is_known_to_have_run(model):
    cases = [
        (family, CYCLE),
        (lambda: Box([family()]), CYCLE),
        (lambda: (each for each in [family()]), CYCLE),
        (lambda: family(UserDict), VAST),
        (doubled, VAST),
        (lambda: doubled(Box), VAST),
        (lambda: doubled(lambda items: Record(items=items)), VAST),
        (lambda: ["x" * 10_000] * 10_000, VAST),
        (itertools.count, VAST),
    ]
    for make, problem in cases:
        model.script(call("fetch"), "Sorry.")
        assert go(agent(returning(make))).reply == "Sorry."
        assert results(model.requests[-1]) == [f"The tool ran, but its result {problem}."]
        assert model.requests[-1].messages[-1].is_error


def test_a_value_that_is_only_large_or_shares_a_little_is_whole(model):
    shop, parent = {"name": "Centre"}, Record()
    parent.items.append(Record(parent=parent))
    nested = defaultdict(dict, a=defaultdict(list, b=list(range(5_000))))
    model.script(call("fetch"), "Done.")
    go(agent(returning(lambda: [[shop] * 100, parent, nested])))
    assert json.loads(results(model.requests[-1])[0]) == [
        [shop] * 100,
        {"items": [{"items": []}]},
        nested,
    ]


@pytest.mark.parametrize("make", [family, doubled])
def test_steps_may_pass_such_a_value_on_though_it_cannot_be_stored(model, make):
    def first(ctx):
        ctx.kept = ctx.workflow_state.items = value = make()
        ctx.meta(value=value)
        return value

    def second(ctx):
        return len(ctx.output)

    assert go(workflow(first, second, workflow_state_class=Box)).output == len(make())
    assert stored_step("function", name="first").output == f"<{type(make()).__name__}>"


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        (lambda ctx: family(), f"ctx.output {CYCLE}"),
        (lambda ctx: setattr(ctx, "kept", doubled()), f"ctx.kept {VAST}"),
    ],
)
def test_a_run_that_holds_one_cannot_pause_and_says_where_it_is(model, step, problem):
    model.script(call("pay"))
    with pytest.raises(RunFailed, match=problem):
        go(workflow(step, agent(tool(name="pay", needs_approval=True)(lambda: "Paid"))))


def test_a_hook_that_returns_one_fails_its_call_or_its_run(model):
    model.script(call("fetch"), "Sorry.")
    go(agent(returning(str), after_tool=lambda self, ctx, result: family()))
    assert results(model.requests[-1]) == [f"The tool ran, but its result {CYCLE}."]
    for hook in ("before_prompt", "after_response"):
        model.script("Hello.")
        with pytest.raises(RunFailed, match=VAST):
            go(agent(**{hook: lambda self, ctx, text: doubled()}))


def test_such_data_is_refused(model):
    with pytest.raises(InvalidInput, match=f"data {VAST}"):
        go(agent(), data={"a": doubled()})
