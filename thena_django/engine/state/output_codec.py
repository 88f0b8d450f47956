"""Stores a step's output, so that it comes back as the same value."""

from collections import namedtuple
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from ..errors import CannotResume
from ..messages import File, Image
from ..support.expansion import MAX_NESTING
from ..support.pydantic_types import classes_in
from ..wording import Code
from .position import dump_typed, load_typed, require_end, require_json

_STANDARD_TYPES = (Decimal, UUID, date, datetime, time, timedelta)


class OutputCodec:
    """Builds again only standard types, the workflow's own, enums and tuples.

    Nothing is imported by a stored name. Release 0.1.0 reads a tuple as a list, and a member of an
    enum as its value.
    """

    def __init__(self, annotations: Iterable[Any]) -> None:
        declared = [
            cls
            for annotation in annotations
            for cls in classes_in(annotation)
            if (is_dataclass(cls) or issubclass(cls, BaseModel | Enum)) and cls not in (Image, File)
        ]
        self._types = {_name(cls): cls for cls in (*_STANDARD_TYPES, *declared)}

    def dump(self, value: object, _depth: int = 0) -> dict[str, Any]:
        if not _depth:
            require_end(value, "ctx.output")
        if (name := _name(type(value))) in self._types:
            return {"type": name, "value": dump_typed(value, "ctx.output")}
        if isinstance(value, Enum):
            return self.dump(value.value, _depth + 1) | {"enum": name}
        if _depth < MAX_NESTING and not _is_plain(value):
            if isinstance(value, list | tuple):
                stored: dict[str, Any] = {"items": [self.dump(item, _depth + 1) for item in value]}
                if isinstance(value, tuple):
                    stored |= {"tuple": name, "names": list(getattr(value, "_fields", ()))}
                return stored
            if isinstance(value, dict) and all(isinstance(key, str) for key in value):
                return {"fields": {key: self.dump(v, _depth + 1) for key, v in value.items()}}
        return {"value": require_json(value, "ctx.output")}

    def load(self, stored: dict[str, Any]) -> Any:
        """Raises CannotResume if the value's class is gone, and ValidationError if it changed."""
        value: Any
        if "items" in stored:
            value = [self.load(item) for item in stored["items"]]
        elif "fields" in stored:
            value = {key: self.load(item) for key, item in stored["fields"].items()}
        elif "type" in stored:
            value = load_typed(self._declared(stored["type"]), stored["value"])
        else:
            value = stored["value"]
        if "tuple" in stored:
            value = _as_tuple(value, stored["tuple"], stored["names"])
        return _as_member(value, stored["enum"]) if "enum" in stored else value

    def _declared(self, name: str) -> type:
        types: dict[str, type] = self._types
        if name in types:
            return types[name]
        moved = [cls for cls in types.values() if name.endswith(f".{cls.__qualname__}")]
        if len(moved) != 1:
            raise CannotResume(Code.OUTPUT_TYPE_GONE(name=name))
        return moved[0]


def _is_plain(value: object, max_depth: int = MAX_NESTING) -> bool:
    """Whether it holds nothing but what JSON has a type for."""
    if isinstance(value, dict | list):
        items = list(value.values() if isinstance(value, dict) else value)
        return max_depth > 0 and all(_is_plain(item, max_depth - 1) for item in items)
    return value is None or (isinstance(value, str | int | float) and not isinstance(value, Enum))


def _as_tuple(items: list[Any], name: str, fields: list[str]) -> Any:
    if not fields:
        return tuple(items)
    cls = _subclass(tuple, name)
    if list(getattr(cls, "_fields", ())) != fields:  # Such as a row of `values_list(named=True)`.
        make: Any = namedtuple
        cls = make(name.rpartition(".")[2], fields, rename=True)
    return cls._make(items)


def _as_member(value: object, name: str) -> Any:
    if (cls := _subclass(Enum, name)) is not None:
        with suppress(ValueError):
            return cls(value)
    raise CannotResume(Code.OUTPUT_TYPE_GONE(name=name))


def _subclass(base: type, name: str) -> Any:
    """The newest loaded subclass of `base` with this dotted name, or None."""
    for cls in reversed(type.__subclasses__(base)):
        if (found := cls if _name(cls) == name else _subclass(cls, name)) is not None:
            return found
    return None


def _name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
