"""Tools from a JSON Schema."""

import json
from functools import partial

import pytest

from tests.checks.helpers import found
from thena_django import Context, DefinitionError, schema_tool
from thena_django.testing import call

from .helpers import answers_to, desk, offered

ORDER = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {
        "from": {"type": "string", "pattern": r"^\p{L}+$"},
        "count": {"type": "integer", "minimum": 1, "default": 1},
        "items": {"anyOf": [{"$ref": "#/definitions/Items"}, {"type": "null"}]},
        "api_key": {"type": "string"},
        "note": True,
    },
    "required": ["from", "api_key"],
    "definitions": {"Items": {"type": "array"}},
}


def order(ctx: Context, api_key, region="south", **arguments):
    """Place an order."""
    return {"key": api_key, "region": region, "has_context": bool(ctx.run_id), **arguments}


def test_the_function_gets_valid_arguments_and_the_model_neither_sees_nor_sets_bound_ones(model):
    desk(schema_tool(partial(order, api_key="k-1"), ORDER | {"additionalProperties": True}))
    sender = {"from": "Ana"}
    plain, decoded, *refused = answers_to(
        model,
        call("order", **sender),
        call("order", **sender, count="7", items='["tea"]', note="[1]", gift=True),
        call("order", **sender, count=0),
        call("order", **sender, count="NaN"),
        call("order"),
        *(call("order", **sender, **{name: "mine"}) for name in ("api_key", "region", "ctx")),
    )
    usual = {"key": "k-1", "region": "south", "has_context": True, "from": "Ana"}
    assert json.loads(plain) == usual | {"count": 1}
    assert json.loads(decoded) == usual | {
        "count": 7,
        "items": ["tea"],
        "note": "[1]",
        "gift": True,
    }
    assert [each.removeprefix("Invalid arguments: ") for each in refused] == [
        "count: 0 is less than the minimum of 1",
        "count: 'NaN' is not of type 'integer'",
        "'from' is a required property",
        *(f"{name}: Extra inputs are not permitted" for name in ("api_key", "region", "ctx")),
    ]
    spec = offered(model)["order"]
    assert spec.description == "Place an order."
    assert "api_key" not in str(spec) and "k-1" not in str(spec)


def test_the_model_is_shown_a_plain_object_and_the_whole_schema_still_applies(model):
    by = [
        {"properties": {"id": {"type": "integer"}}, "required": ["id"]},
        {"properties": {"tags": {"type": "array"}}, "required": ["tags"]},
    ]
    schema = {"$ref": "#/$defs/Find", "$defs": {"Find": {"oneOf": by}}}
    desk(schema_tool(lambda **given: given, schema, name="find"))
    one, both, misspelt = answers_to(
        model, call("find", id=1), call("find", id=1, tags=[]), call("find", id=1, tag="a")
    )
    shown = offered(model)["find"].parameters
    assert shown.keys() == {"type", "properties", "$defs"}
    assert shown["properties"]["tags"] == {"type": "array", "items": {}}
    assert one == '{"id": 1}'
    assert "is valid under each of" in both
    assert misspelt == "Invalid arguments: tag: Extra inputs are not permitted"


@pytest.mark.parametrize(
    ("function", "schema", "problem"),
    [
        (order, [], "is not a dict"),
        (order, {"type": "array"}, "is not that of an object"),
        (order, {"properties": {"a": {"type": "text"}}}, "is not valid at $.properties.a.type"),
        (order, {"properties": {"a": {"$ref": "a.json"}}}, "refers to 'a.json', which is not in"),
        (order, {"$ref": "#"}, "is only a reference to itself"),
        (order, {"default": {1}}, "is not JSON"),
        (order, {}, "lacks its function's 'api_key'"),
        (lambda: 1, {"properties": {"a": {}}}, "does not take 'a'"),
    ],
)
def test_a_bad_schema_is_named_by_the_check(function, schema, problem):
    desk(made := schema_tool(function, schema, name="bad"))
    assert [problem in each for each in found() if each.startswith("E012")] == [True]
    with pytest.raises(DefinitionError):
        made.validate({})
