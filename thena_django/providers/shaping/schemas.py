"""JSON Schemas for servers that enforce them strictly."""

from collections.abc import Iterator
from typing import Any

from ...engine.provider import ChatRequest
from .quirks import Quirk, Quirks

_HOLD_SCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf")
_NAME_SCHEMAS = ("properties", "$defs")


def schema_to_enforce(request: ChatRequest, quirks: Quirks) -> dict[str, Any] | None:
    """The output's schema, if the server is to hold the model to it.

    A server that does so leaves the model no way to call a tool, and OpenAI refuses a schema that
    is not an object's. The system message states the schema in every case.
    """
    schema = request.output_schema or {}
    if request.tools or Quirk.NO_SCHEMA in quirks or schema.get("type") != "object":
        return None
    if Quirk.STRICT_SCHEMA not in quirks:
        return schema
    return _strict(schema) if can_be_closed(schema) else None


def can_be_closed(schema: dict[str, Any]) -> bool:
    """Whether the schema has no free-form object, which closing would force to be empty."""
    is_open = schema.get("additionalProperties") or "properties" not in schema
    if schema.get("type") == "object" and is_open:
        return False
    return all(map(can_be_closed, _inner(schema)))


def _inner(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for key in (*_HOLD_SCHEMAS, *_NAME_SCHEMAS):
        value = list(schema.get(key, {}).values()) if key in _NAME_SCHEMAS else schema.get(key)
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict):
                yield each


def _strict(schema: Any) -> Any:
    """Return a copy with every object closed, every property required, and no defaults."""
    if isinstance(schema, list):
        return [_strict(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    strict = {key: value for key, value in schema.items() if key != "default"}
    for key in strict.keys() & _HOLD_SCHEMAS:
        strict[key] = _strict(strict[key])
    for key in strict.keys() & _NAME_SCHEMAS:
        strict[key] = {name: _strict(each) for name, each in strict[key].items()}
    if strict.get("type") == "object":
        strict |= {"additionalProperties": False, "required": list(strict["properties"])}
    return strict
