"""Hands the author's types to pydantic."""

import dataclasses
import sys
import types
import typing
from collections.abc import Iterator
from functools import cache
from typing import Any, Generic, NotRequired, Required

from pydantic import GetCoreSchemaHandler, TypeAdapter
from typing_extensions import TypedDict, is_typeddict

from .json_schema import without_look_around


@cache
def adapter_for(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(readable_by_pydantic(annotation))


@cache
def json_schema_of(annotation: Any) -> dict[str, Any]:
    """The JSON Schema to send a server. All callers share it, so copy it before any change."""
    return without_look_around(adapter_for(annotation).json_schema())


def readable_by_pydantic(annotation: Any) -> Any:
    """Make each `typing.TypedDict` in an annotation acceptable to pydantic.

    Before Python 3.12 pydantic refuses one, wherever it stands in a type.

    A dataclass around one cannot be swapped for a copy, so each is given pydantic's own hook.
    """
    if sys.version_info < (3, 12):
        for cls in classes_in(annotation):
            if typing.is_typeddict(cls) and not hasattr(cls, "__get_pydantic_core_schema__"):
                cls.__get_pydantic_core_schema__ = staticmethod(_schema_of_twin)
    return annotation


def classes_in(annotation: Any, _seen: set[type] | None = None) -> Iterator[Any]:
    """Each class that an annotation names, also in the fields of dataclasses and TypedDicts."""
    seen = set() if _seen is None else _seen
    cls, inner = typing.get_origin(annotation) or annotation, list(typing.get_args(annotation))
    if isinstance(cls, type) and cls not in seen:
        seen.add(cls)
        yield cls
        if is_typeddict(cls) or dataclasses.is_dataclass(cls):
            inner += _hints(cls).values()
    for each in inner:
        yield from classes_in(each, seen)


def _hints(cls: type) -> dict[str, Any]:
    try:
        return typing.get_type_hints(cls, include_extras=True)
    except NameError:  # Pydantic looks in more places, and says which name it cannot find.
        return dict(cls.__annotations__)


def _schema_of_twin(source: Any, handler: GetCoreSchemaHandler) -> Any:
    twin, arguments = _twin(typing.get_origin(source) or source), typing.get_args(source)
    return handler.generate_schema(twin[arguments] if arguments else twin)


@cache
def _twin(cls: Any) -> Any:
    """The same TypedDict, as `typing_extensions` makes it."""
    fields = {
        name: NotRequired[hint]
        if name in cls.__optional_keys__ and typing.get_origin(hint) is not Required
        else hint
        for name, hint in _hints(cls).items()
    }
    kept = ("__module__", "__doc__", "__pydantic_config__")
    body = {name: vars(cls)[name] for name in kept if name in vars(cls)}
    parameters = getattr(cls, "__parameters__", ())
    generic: Any = Generic
    bases = (TypedDict, generic[parameters]) if parameters else (TypedDict,)
    return types.new_class(
        cls.__name__, bases, exec_body=lambda names: names.update(body, __annotations__=fields)
    )
