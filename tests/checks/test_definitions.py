import re
from dataclasses import dataclass, field
from typing import TypedDict

import pytest
from django.contrib.auth.models import Group
from django.core import checks

from thena_django import (
    ApprovalPolicy,
    Budget,
    as_tool,
    loop,
    parallel,
    register,
    tool,
)
from thena_django.providers import OpenAIProvider

from .helpers import LOCAL, agent, flow, found, ids_of


@tool
def book(slot_id: int, headphones: bool, session: str) -> None:
    pass


@tool
def untyped(day) -> None:
    pass


@tool
def by_instance(group: Group) -> None:
    pass


class Patient(TypedDict):
    tenantId: int


@tool
def nested(patient: Patient) -> None:
    pass


@tool
def look_up(patient_phone: str) -> None:
    pass


@dataclass
class Account:
    plan: str


@dataclass
class Live:
    group: Group | None = None


@dataclass
class Draft:
    lines: list[str] = field(default_factory=list)


def publish(ctx, channel):
    pass


IMPERSONATION = "so a contact can talk it into acting as someone else. | Remove the parameter, and"
NO_EFFECT = "so it has no effect. |"
DEFINITIONS = [
    (
        flow(parallel(agent(), "publish")),
        "E010 'publish' cannot be a step. | A step is an Agent or Workflow class (not an "
        "instance), a function of ctx, or the result of parallel(), loop(), route(), sleep() or "
        "wait_for_event().",
    ),
    (
        flow(book),
        "E010 The tool 'book' cannot be a step. "
        "| List it in an agent's tools, or call it from a function of ctx.",
    ),
    *(
        (
            flow(step),
            "E010 The function publish cannot be called with the context alone. "
            "| Give it one parameter, ctx.",
        )
        for step in (publish, loop(agent(), until=publish))
    ),
    (flow(), "E010 The workflow has no steps. | List them in steps = [...]."),
    (flow(steps=agent()), "E010 Flow.steps is not a list. | Write steps = [...]."),
    (agent(tools=book), "E010 Desk.tools is not a list. | Write tools = [...]."),
    (
        agent(tools=[book, book]),
        "E011 Desk has two tools named 'book'. | Remove one, or rename it with @tool(name=...).",
    ),
    (
        agent(tools=[publish]),
        "E011 'publish' in Desk.tools is not a tool. "
        "| Decorate a function with @tool, or wrap an agent or workflow in as_tool().",
    ),
    (
        agent(tools=[as_tool(agent(name="Inner", tools=[untyped]))]),
        "E012 The parameter 'day' of the tool 'untyped' has no type. "
        "| Annotate it, as in `day: str`.",
    ),
    (
        agent(tools=[by_instance]),
        "E012 The tool 'by_instance' has a parameter that JSON cannot express: Unable to generate "
        "pydantic-core schema for <class 'django.contrib.auth.models.Group'>. "
        "| Take an id or plain values, and look the object up inside the tool.",
    ),
    (
        agent(tools=[tool(name="pay", needs_approval=lambda call: True)(lambda: None)]),
        "E012 needs_approval of the tool 'pay' has the wrong parameters. "
        "| Give True, or a function of (ctx, call).",
    ),
    (
        agent(tools=[tool(needs_approval=ApprovalPolicy(editable=["slot"]))(book.function)]),
        "E012 The tool 'book' has no parameter 'slot' for staff to edit. | Did you mean 'slot_id'?",
    ),
    (
        agent(provider="defualt"),
        "E013 THENA['PROVIDERS'] has no alias 'defualt'. | Did you mean 'default'?",
    ),
    (
        agent(provider=lambda self: "default"),
        "E013 provider is not an alias, a Provider or a factory. "
        "| A factory takes no arguments, not even self; it may call context().",
    ),
    (
        agent(prompt_template="prompts/gone.txt"),
        "E014 The template 'prompts/gone.txt' does not exist. "
        "| Put it in an app's templates directory, or in one of TEMPLATES' DIRS.",
    ),
    (agent(max_turns=0), "E015 max_turns is 0. | Give a whole number from 1 up."),
    (agent(max_history=None), "E015 max_history is None. | Give a whole number from 0 up."),
    (agent(budget={}), "E015 budget is not a Budget. | Write budget = Budget(...)."),
    (
        agent(model_options=None),
        "E015 model_options is not a dict. | Write it like {'temperature': 0}.",
    ),
    (
        agent(prompt=("Be brief.",)),
        "E015 prompt is a tuple. "
        "| Give a string. To compute the prompt, use before_prompt or prompt_template.",
    ),
    (
        agent(before_tool=lambda self, call: None),
        "E015 The hook before_tool has the wrong parameters. "
        "| Write def before_tool(self, ctx, call).",
    ),
    (
        agent(output_type=Group),
        "E015 output_type cannot be described in JSON Schema. "
        "| Give a dataclass or pydantic model whose fields hold plain values.",
    ),
    (
        agent(data_class=Group),
        "E016 data_class is not a dataclass, TypedDict or pydantic model. "
        "| Give such a class, not an instance.",
    ),
    (
        agent(data_class=Live),
        "E016 data_class Live has a field that cannot be read from JSON. "
        "| Use plain values, such as the id of a model instance.",
    ),
    (
        flow(agent(data_class=Account)),
        "E016 data_class has no effect inside Flow: a run has one `data`. "
        "| Set data_class = Account on Flow.",
    ),
    (
        agent(workflow_state_class=Patient),
        "E017 workflow_state_class is not a dataclass or pydantic model. "
        "| Decorate the class with @dataclass.",
    ),
    (
        agent(workflow_state_class=Account),
        "E017 workflow_state_class Account has no default for plan. "
        "| Give every field a default: each run makes its own.",
    ),
    (
        flow(agent(provider=OpenAIProvider(**LOCAL)), budget=Budget(max_cost_usd=1)),
        "E018 The budget sets max_cost_usd, but the model 'small' has no price. | Add 'small': "
        "{'input': ..., 'output': ...} to THENA['PRICES'], in dollars for a million tokens.",
    ),
    (
        agent(provider=OpenAIProvider(**LOCAL | {"model": ""})),
        "W001 provider: model is empty. | Give the name that the server knows it by.",
    ),
    *(
        (agent(**{name: 1}), f"W010 Agent has no attribute {name!r}, {NO_EFFECT} {hint}")
        for name, hint in {
            "tool": "Did you mean 'tools'?",
            "max_turn": "Did you mean 'max_turns'?",
            "before_tools": "Did you mean 'before_tool'?",
            "instructions": "Did you mean 'prompt'?",
            "steps": "Move it to a subclass of Workflow.",
        }.items()
    ),
    (
        flow(agent(), tools=[]),
        f"W010 Workflow has no attribute 'tools', {NO_EFFECT} Move it to a subclass of Agent.",
    ),
    (
        agent(workflow_state_class=Live),
        "W011 workflow_state_class Live is not JSON, so no run can pause or resume. "
        "| Annotate fields with plain types, and keep live objects in ctx._name attributes.",
    ),
    (
        agent(tools=[look_up]),
        f"W012 The tool 'look_up' lets the model choose 'patient_phone', {IMPERSONATION} "
        "call current_phone() in the tool.",
    ),
    (
        agent(tools=[nested]),
        f"W012 The tool 'nested' lets the model choose 'tenantId', {IMPERSONATION} "
        "call current_tenant() in the tool.",
    ),
    (
        flow(agent(), agent()),
        "W013 2 agents are named 'Desk', so each may take the other's answers for its own. "
        "| Give each a name of its own, with name = '...'.",
    ),
]


@pytest.mark.parametrize(("runnable", "message"), DEFINITIONS, ids=ids_of(DEFINITIONS))
def test_a_bad_definition(runnable, message):
    register("bad")(runnable)
    assert found() == [message]


def test_a_template_that_does_not_parse(settings, tmp_path):
    (tmp_path / "bad.txt").write_text("{% %}")
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [tmp_path]}]
    register("bad")(agent(prompt_template="bad.txt"))
    (message,) = found()
    assert re.fullmatch(r"E014 The template 'bad.txt' is not valid: .*Empty block tag.*", message)


def test_an_agent_that_workflows_share_is_reported_once_by_its_path():
    shared = agent(max_turns=0)
    register("one")(flow(shared))
    register("two")(shared)
    assert [each.obj for each in checks.run_checks(tags=["thena_django"])] == ["clinic.agents.Desk"]


def test_a_sound_definition_passes(configure):
    desk = agent(
        tools=[book],
        prompt_template="prompts/desk.txt",
        data_class=Account,
        output_type=list[Patient],
        on_error=staticmethod(lambda ctx, error: None),
        greeting="Oi",
        tool_names=lambda self: [],
    )
    made = agent(name="Made", provider=lambda: "default")
    options = {"data_class": Account, "workflow_state_class": Draft}
    register("good")(flow(desk, made, print, budget=Budget(max_cost_usd=1), **options))
    configure(
        PROVIDERS={"default": {"OPTIONS": LOCAL}}, PRICES={"small": {"input": 1, "output": 1}}
    )
    assert found() == []


def test_a_fallback_needs_a_price_too(configure):
    register("desk")(agent(budget=Budget(max_cost_usd=1)))
    first = {"OPTIONS": LOCAL | {"model": "large"}, "FALLBACK": "spare"}
    configure(
        PROVIDERS={"default": first, "spare": {"OPTIONS": LOCAL}},
        PRICES={"large": {"input": 1, "output": 1}},
    )
    (message,) = found()
    assert message.startswith("E018 The budget sets max_cost_usd, but the model 'small' has no")


@pytest.mark.parametrize(
    ("attributes", "start"),
    [
        ({"priority": "high"}, "W018"),
        ({"priority": 5000}, "W018"),
        ({"outage_wait_seconds": -1}, "E019"),
        ({"outage_wait_seconds": "15m"}, "E019"),
    ],
)
def test_a_bad_priority_or_outage_wait_is_named(attributes, start):
    register("desk")(agent(**attributes))
    (message,) = found()
    assert (message[:4], f"{next(iter(attributes))} is" in message) == (start, True)
