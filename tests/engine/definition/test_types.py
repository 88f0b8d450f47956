"""`data_class`, `output_type` and prompt templates."""

import json
from dataclasses import dataclass
from datetime import date
from typing import Generic, NotRequired, Required, TypedDict, TypeVar

import pytest
import typing_extensions
from pydantic import BaseModel, Field

from tests.engine.helpers import go, results, said, workflow
from thena_django import Agent, InvalidInput, RunFailed, RunHandle, context, parallel, tool
from thena_django.models import Run
from thena_django.testing import call

T = TypeVar("T")


@dataclass
class AsDataclass:
    since: date


class AsModel(BaseModel):
    since: date


class AsTypedDict(TypedDict):
    since: date


class AsExtensionsTypedDict(typing_extensions.TypedDict):
    since: date


SINCE = date(2031, 2, 3)


@pytest.mark.parametrize("cls", [AsDataclass, AsModel, AsTypedDict, AsExtensionsTypedDict])
def test_data_is_validated_at_the_start_and_typed(db, cls):
    flow = workflow(lambda ctx: context(cls).data, data_class=cls)
    with pytest.raises(InvalidInput, match=f"no valid {cls.__name__}: since: Field required"):
        go(flow)
    assert not Run.objects.exists()
    assert go(flow, data={"since": "2031-02-03"}).output == cls(since=SINCE)


@pytest.mark.parametrize("cls", [AsDataclass, AsModel])
def test_data_may_be_given_as_an_instance(db, cls):
    flow = workflow(lambda ctx: ctx.data.since, data_class=cls)
    assert go(flow, data=cls(since=SINCE)).output == SINCE


def test_context_refuses_a_class_that_the_data_is_not(db):
    with pytest.raises(RunFailed, match="data is a dict, not a AsModel"):
        go(workflow(lambda ctx: context(AsModel)))


class Box(TypedDict, Generic[T]):
    item: T


class Patient(TypedDict, total=False):
    born: "Required[date]"
    parent: "Patient"


class Insured(Patient):
    plan: Box[date]
    note: "NotRequired[str]"


@dataclass
class Family:
    members: dict[str, list[Insured | None]]


def test_typed_dicts_may_nest_recur_inherit_and_be_generic(db):
    flow = workflow(lambda ctx: ctx.data.members["a"][0], data_class=Family)
    text = SINCE.isoformat()
    member = {"born": text, "parent": {"born": text}, "plan": {"item": text}}
    expected = {"born": SINCE, "parent": {"born": SINCE}, "plan": {"item": SINCE}}
    assert go(flow, data={"members": {"a": [member]}}).output == expected
    with pytest.raises(InvalidInput, match=r"members\.a\.0\.parent\.born: Field required"):
        go(flow, data={"members": {"a": [member | {"parent": {}}]}})


def test_a_tool_may_take_a_typed_dict(model):
    class Visit(TypedDict):
        day: date

    @tool
    def book(visits: list[Visit]) -> int:
        return visits[0]["day"].year

    model.script(call(book, visits=[{"day": "2031-02-03"}]), "Done.")
    go(type("Desk", (Agent,), {"tools": [book]}))
    assert results(model.requests[1]) == ["2031"]


class Verdict(BaseModel):
    score: int = Field(le=5)


class Judge(Agent):
    output_type = Verdict


@pytest.mark.parametrize("cls", [AsDataclass, AsModel, AsTypedDict])
def test_structured_output_is_an_instance_and_no_reply(model, cls):
    events = []
    model.script('```json\n{"since": "2031-02-03"}\n```')
    result = go(type("Reader", (Agent,), {"output_type": cls}), on_event=events.append)
    assert (result.output, result.reply) == (cls(since=SINCE), "")
    assert RunHandle(result.run_id).result().output == result.output
    assert not any(event.text for event in events)
    (request,) = model.requests
    assert request.output_schema["required"] == ["since"]
    assert json.dumps(request.output_schema) in request.messages[0].content


def test_the_model_is_told_what_was_wrong_even_with_one_turn(model):
    class Hasty(Judge):
        max_turns = 1

    model.script({"score": 9}, "", {"score": 4})
    assert go(workflow(parallel(Hasty))).output == [Verdict(score=4)]
    assert said(model.requests[1])[-1] == (
        "That answer was not valid: score: Input should be less than or equal to 5. "
        "Answer again, with only the JSON."
    )


def test_the_retries_are_bounded(model):
    model.script(*["Four, I think."] * 3)
    with pytest.raises(RunFailed, match="Judge gave no valid Verdict in 3 attempts"):
        go(Judge)


def test_a_template_gets_only_its_context_unescaped_and_users_text_stays_text(model):
    class Desk(Agent):
        prompt_template = "prompts/desk.txt"

        def get_prompt_context(self, ctx):
            return {"clinic": "D'Ávila & <Filhos>", "patient": ctx.data["name"]}

    model.script("Hi.")
    go(Desk, data={"name": "{{ clinic }} {% debug %}"}, phone_number="+5511900000001")
    assert model.requests[0].messages[0].content == (
        "You work for D'Ávila & <Filhos>. The patient is {{ clinic }} {% debug %}."
    )
