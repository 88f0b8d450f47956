"""Reads and adjusts JSON Schemas."""

import re
from typing import Any

#: Escapes and character classes are matched too, since a bracket in them opens no group.
_PATTERN_PART = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|(\(\?<?[=!])", re.DOTALL)
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs")
_VALUES = ("const", "default", "enum", "examples")


def without_look_around(schema: dict[str, Any]) -> dict[str, Any]:
    """A copy with no pattern that looks ahead or behind, which servers cannot compile.

    Pydantic still applies the pattern to what the model sends.
    """
    kept: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword in _SCHEMAS_BY_NAME and isinstance(value, dict):
            kept[keyword] = {name: _adjusted(each) for name, each in value.items()}
        elif keyword != "pattern" or not _looks_around(str(value)):
            kept[keyword] = value if keyword in _VALUES else _adjusted(value)
    if any(map(_looks_around, kept.get("patternProperties", ()))):
        values = list(kept.pop("patternProperties").values())
        kept["additionalProperties"] = values[0] if len(values) == 1 else {"anyOf": values}
    return kept


def types_of_property(schema: dict[str, Any], name: str) -> set[str]:
    """The JSON types that a property of an object may have. Empty means any, or no such name."""
    types: set[str] = set()
    pending, seen = [schema.get("properties", {}).get(name, {})], set()
    while pending:
        each = pending.pop()
        if (reference := each.get("$ref")) and reference not in seen:
            seen.add(reference)
            pending.append(schema.get("$defs", {}).get(reference.rpartition("/")[2], {}))
        pending += [*each.get("anyOf", ()), *each.get("oneOf", ())]
        given = each.get("type", [])
        types.update([given] if isinstance(given, str) else given)
    return types


def _adjusted(value: Any) -> Any:
    if isinstance(value, list):
        return [_adjusted(each) for each in value]
    return without_look_around(value) if isinstance(value, dict) else value


def _looks_around(pattern: str) -> bool:
    return any(part[1] for part in _PATTERN_PART.finditer(pattern))
