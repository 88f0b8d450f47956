"""Reshapes a JSON Schema that someone else wrote for a tool's arguments."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from .json_schema import without_look_around

Schema = dict[str, Any]

_BRANCHES = ("allOf", "anyOf", "oneOf")
_CONDITIONS = ("if", "then", "else", "not")
_HOLD_SCHEMAS = ("items", "prefixItems", *_BRANCHES)
_NAME_SCHEMAS = ("properties", "$defs", "definitions")
#: Models' servers want a plain object at the top, and refuse a whole request for one of these.
_NOT_AT_THE_TOP = (*_BRANCHES, *_CONDITIONS, "enum", "const", "$schema", "$id")
_VALUES = ("const", "default", "enum", "examples")


def references_in(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for each in value:
            yield from references_in(each)
    elif isinstance(value, dict):
        for keyword, inner in value.items():
            if keyword in ("$ref", "$dynamicRef") and isinstance(inner, str):
                yield inner
            elif keyword in _NAME_SCHEMAS and isinstance(inner, dict):
                yield from references_in(list(inner.values()))
            elif keyword not in _VALUES:
                yield from references_in(inner)


def inlined(schema: Any, look_up: Callable[[str], Any]) -> Any:
    """A copy in which no `$ref` stands for the arguments as a whole, or for a branch of them."""
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        target, own = look_up(schema["$ref"]), {k: v for k, v in schema.items() if k != "$ref"}
        if not isinstance(target, dict) or {"properties", "required"} & own.keys():
            return inlined(own | {"allOf": [*own.get("allOf", ()), target]}, look_up)
        return inlined(target | own, look_up)
    return schema | {
        keyword: [inlined(each, look_up) for each in schema[keyword]]
        for keyword in _BRANCHES
        if keyword in schema
    }


def properties_of(schema: Any) -> Schema:
    """The arguments by name, with those that only a branch declares."""
    if not isinstance(schema, dict):
        return {}
    found: Schema = dict(schema.get("properties", {}))
    options: dict[str, list[Any]] = {}
    for branch in (each for keyword in _BRANCHES for each in schema.get(keyword, ())):
        for name, declared in properties_of(branch).items():
            if name not in found and declared not in options.setdefault(name, []):
                options[name].append(declared)
    return found | {
        n: each[0] if len(each) == 1 else {"anyOf": each} for n, each in options.items()
    }


def nested_names(schema: Schema, referred: Schema) -> set[str]:
    """The names of properties inside the arguments. `referred` has what each `$ref` stands for."""
    names: set[str] = set()
    pending, unseen = list(schema["properties"].values()), dict(referred)
    while pending:
        if isinstance(each := pending.pop(), list):
            pending += each
        elif isinstance(each, dict):
            names.update(inner := each.get("properties", {}))
            pending += [*inner.values(), unseen.pop(each.get("$ref", ""), None)]
            pending += [each.get(keyword) for keyword in (*_HOLD_SCHEMAS, "additionalProperties")]
    return names


def without_properties(schema: Any, names: Collection[str]) -> Any:
    """A copy that neither declares nor requires these arguments."""
    if not (names and isinstance(schema, dict)):
        return schema
    kept = {keyword: v for keyword, v in schema.items() if keyword not in ("default", "examples")}
    if "properties" in kept:
        kept["properties"] = {n: each for n, each in kept["properties"].items() if n not in names}
    if "required" in kept:
        kept["required"] = [name for name in kept["required"] if name not in names]
    for keyword in kept.keys() & _BRANCHES:
        kept[keyword] = [without_properties(each, names) for each in kept[keyword]]
    return kept


def for_models(schema: Schema) -> Schema:
    """A looser copy that models' servers accept. The whole schema still applies to a call."""
    flat = {keyword: value for keyword, value in schema.items() if keyword not in _NOT_AT_THE_TOP}
    flat |= {"type": "object", "properties": properties_of(schema)}
    if required := dict.fromkeys(_required(schema)):
        flat["required"] = list(required)
    return without_look_around(_spelt_out(flat))


def _required(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from schema.get("required", ())
        for each in schema.get("allOf", ()):
            yield from _required(each)


def _spelt_out(schema: Any) -> Any:
    """A copy with an object for each `true`, and with `items` on each array, as OpenAI demands."""
    if isinstance(schema, list):
        return [_spelt_out(each) for each in schema]
    if not isinstance(schema, dict):
        return {} if schema else {"not": {}}
    whole = dict(schema)
    for keyword in whole.keys() & _HOLD_SCHEMAS:
        whole[keyword] = _spelt_out(whole[keyword])
    for keyword in whole.keys() & _NAME_SCHEMAS:
        whole[keyword] = {name: _spelt_out(each) for name, each in whole[keyword].items()}
    kind = whole.get("type", ())
    if "array" in ([kind] if isinstance(kind, str) else kind):
        whole.setdefault("items", {})
    return whole
