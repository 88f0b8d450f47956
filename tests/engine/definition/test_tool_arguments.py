"""What a tool's schema offers the model, and what the tool then gets."""

import json
import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial, update_wrapper
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, TypeAdapter, WithJsonSchema

from tests.engine.helpers import go, results
from thena_django import Agent, tool
from thena_django.engine.support.pydantic_types import json_schema_of
from thena_django.testing import call

#: What pydantic 2.13 gives for a Decimal.
OLD_DECIMAL = {
    "anyOf": [{"type": "number"}, {"type": "string", "pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}]
}


@dataclass
class Item:
    name: str
    tags: tuple[str, ...] = ()


def outcome(model, made, **arguments):
    model.script(call(made, **arguments), "Done.")
    go(type("Desk", (Agent,), {"tools": [made]}))
    return results(model.requests[-1])[0]


def taking(annotation):
    def take(given: annotation) -> str:
        return repr(given)

    return tool(take)


@pytest.mark.parametrize(
    ("annotation", "given", "expected"),
    [
        (list[Item], '[{"name": "tea"}]', [Item("tea")]),
        (list[Item] | None, ['{"name": "[1]"}'], [Item("[1]")]),
        (Item, json.dumps({"name": "tea", "tags": '["hot"]'}), Item("tea", ("hot",))),
        (dict[str, list[int]], {"a": "[1]", "b": "[1]"}, {"a": [1], "b": [1]}),
        (list[int], json.dumps("[1]"), [1]),
        (list[date] | date, '["2031-02-03"]', [date(2031, 2, 3)]),
        (list[int] | str, "[1]", "[1]"),
        (list[str], ["[1]"], ["[1]"]),
    ],
)
def test_a_json_string_is_decoded_when_only_that_fits(model, annotation, given, expected):
    assert outcome(model, taking(annotation), given=given) == repr(expected)


@pytest.mark.parametrize("given", ["tea", "[1", '{"a": 1}', "[" * 100_000], ids=lambda t: t[:9])
def test_a_string_that_does_not_decode_to_the_type_is_refused(model, given):
    assert outcome(model, taking(list[int]), given=given).startswith("Invalid arguments: given")


@pytest.mark.parametrize("annotation", [Decimal, Annotated[Decimal, WithJsonSchema(OLD_DECIMAL)]])
def test_a_decimal_has_no_look_ahead(model, annotation):
    made = taking(annotation)
    assert "(?" not in json.dumps([made.spec.parameters, json_schema_of(list[annotation])])
    assert outcome(model, made, given="1.10") == "Decimal('1.10')"


@pytest.mark.parametrize("pattern", [r"^(?!admin)\w+$", re.compile(r"^\w+(?<!admin)$")])
def test_a_look_around_pattern_is_not_sent_but_still_applies(model, pattern):
    made = taking(Annotated[str, Field(pattern=pattern)])
    assert made.spec.parameters["properties"] == {"given": {"type": "string"}}
    assert outcome(model, made, given="ana") == "'ana'"
    assert "should match pattern" in outcome(model, made, given="admin")


def test_a_look_around_pattern_for_keys_is_not_sent():
    key = Annotated[str, Field(pattern=re.compile("^(?!x)"))]
    expected = {"type": "object", "additionalProperties": {"type": "integer"}}
    assert json_schema_of(dict[key, int]) == expected


def test_any_other_schema_is_unchanged():
    class Rule(BaseModel):
        pattern: str = Field(pattern=r"^\(?=[(?!]+(?:a|b)$")
        default: dict[str, str] = {"pattern": "(?!x)"}
        items: list[Item]

    assert json.dumps(json_schema_of(Rule)) == json.dumps(TypeAdapter(Rule).json_schema())


def track(api_key, order: str, carrier: str = "post") -> str:
    """Find a parcel.

    Args:
        api_key: The shop's key.
        order: The order's number.
    """
    return f"{order} by {carrier} with {api_key}"


@pytest.mark.parametrize(
    "function",
    [
        partial(track, api_key="k-1"),
        partial(track, "k-1"),
        update_wrapper(partial(track, "k-1"), track),
        partial(tool(track), api_key="k-1"),
    ],
    ids=["keyword", "positional", "wrapped", "of a tool"],
)
def test_a_partial_is_its_function_with_the_bound_value_hidden_and_fixed(model, function):
    made = tool(function)
    assert (made.name, made.spec.description) == ("track", "Find a parcel.")
    assert list(made.spec.parameters["properties"]) == ["order", "carrier"]
    assert not re.search("k-1|api_key", repr(made.spec))
    assert outcome(model, made, order="7") == "7 by post with k-1"
    assert outcome(model, made, order="7", api_key="mine").startswith("Invalid arguments")


def test_a_partial_of_an_async_function_is_awaited(model):
    async def greet(name: str, greeting: str) -> str:
        return f"{greeting}, {name}"

    assert outcome(model, tool(partial(greet, greeting="Oi")), name="Ana") == "Oi, Ana"
