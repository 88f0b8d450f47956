"""Checks a call's arguments against a JSON Schema. It is slow to import, so tools do that late."""

import copy
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from ..errors import InvalidArguments
from ..support.object_schema import (
    Schema,
    for_models,
    inlined,
    nested_names,
    references_in,
    without_properties,
)
from ..support.values import shorten
from .signature import MAX_ENCODINGS

#: With no way to retrieve one. By default the library would fetch a `$ref` from the network.
_NO_OTHER_SCHEMAS: Registry[Any] = Registry()


class BadSchema(Exception):
    """Its text completes "The schema ..."."""


class SchemaArguments:
    """The arguments that a model may give: those of a schema, less the `reserved` ones."""

    def __init__(self, given: Any, reserved: frozenset[str]) -> None:
        whole = _checked(given)
        self.schema: Schema = without_properties(whole, reserved)
        self.shown = for_models(self.schema)
        # Looked up again, since a reference may lead into what was taken out.
        self.nested_names = nested_names(self.shown, _look_up_in(self.shown))
        self._reserved = reserved
        # A misspelt optional argument must not be dropped in silence, so open is not the default.
        self._is_open = "patternProperties" in whole or (
            whole.get("additionalProperties", False) is not False
        )
        self._validator = _lenient(_dialect_of(whole))(self.schema, registry=_NO_OTHER_SCHEMAS)

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A copy with defaults, and with JSON decoded where a string of it was refused."""
        known = self.shown["properties"]
        refused = [n for n in arguments if n in self._reserved or not (self._is_open or n in known)]
        if refused:
            raise InvalidArguments([((n,), "Extra inputs are not permitted") for n in refused])
        values = copy.deepcopy(arguments)
        for _ in range(MAX_ENCODINGS):
            if not (errors := self._errors_in(values)):
                defaults = {n: each["default"] for n, each in known.items() if "default" in each}
                filled = copy.deepcopy(defaults) | values
                return filled if filled == values or not self._errors_in(filled) else values
            if not sum(_decode_in_place(values, each) for each in _with_causes(errors)):
                break
        closest = [best_match([each]) for each in errors[:20]]
        raise InvalidArguments([(tuple(e.absolute_path), shorten(e.message, 300)) for e in closest])

    def _errors_in(self, values: dict[str, Any]) -> list[ValidationError]:
        try:
            return list(self._validator.iter_errors(values))
        except (re.error, RecursionError, OverflowError, Unresolvable):
            raise InvalidArguments([((), "The tool's schema cannot check these")]) from None


@lru_cache(maxsize=2_000)
def read_schema(text: str, reserved: frozenset[str]) -> SchemaArguments:
    """Cached, as a toolset builds its tools anew for each run, and checking a schema is slow."""
    try:
        return SchemaArguments(json.loads(text), reserved)
    except RecursionError:
        raise BadSchema("is nested too deeply, or is only a reference to itself") from None
    except (AttributeError, LookupError, TypeError):  # In a part that its dialect does not check.
        raise BadSchema("is not valid") from None


def _checked(schema: Any) -> Schema:
    if not isinstance(schema, dict):
        raise BadSchema("is not a dict")
    try:
        _dialect_of(schema).check_schema(schema, format_checker=None)
    except SchemaError as error:
        raise BadSchema(f"is not valid at {error.json_path}: {error.message:.200}") from None
    whole: Schema = inlined(schema, _look_up_in(schema).__getitem__)
    if whole.get("type", "object") != "object":
        raise BadSchema("is not that of an object")
    return whole


def _look_up_in(schema: Schema) -> dict[str, Any]:
    """What each of its references stands for."""
    resolver = _NO_OTHER_SCHEMAS.resolver_with_root(DRAFT202012.create_resource(schema))
    found = {}
    for reference in references_in(schema):
        try:
            found[reference] = resolver.lookup(reference).contents
        except Unresolvable:
            raise BadSchema(f"refers to {reference!r:.200}, which is not in it") from None
    return found


def _dialect_of(schema: Schema) -> Any:
    is_named = isinstance(schema.get("$schema"), str)
    return validators.validator_for(schema if is_named else {}, default=Draft202012Validator)


@cache
def _lenient(dialect: Any) -> Any:
    """The dialect, passing over a pattern that only JavaScript can read, such as `\\p{L}`."""

    def pattern(*arguments: Any) -> Iterator[ValidationError]:
        with suppress(re.error):
            yield from dialect.VALIDATORS["pattern"](*arguments)

    return validators.extend(dialect, {"pattern": pattern})  # type: ignore[no-untyped-call]


def _with_causes(errors: Iterable[ValidationError]) -> Iterator[ValidationError]:
    for error in errors:
        yield error
        yield from _with_causes(error.context)


def _decode_in_place(arguments: dict[str, Any], error: ValidationError) -> bool:
    if not (error.validator == "type" and isinstance(error.instance, str) and error.absolute_path):
        return False
    *outer, last = error.absolute_path
    container: Any = arguments
    try:
        for key in outer:
            container = container[key]
        if container[last] != error.instance:  # Another branch's error has had it decoded.
            return False
        decoded = json.loads(error.instance, strict=False)
        json.dumps(decoded, allow_nan=False)  # NaN would pass any `minimum` and `maximum`.
    except (ValueError, RecursionError):
        return False
    container[last] = decoded
    return True
