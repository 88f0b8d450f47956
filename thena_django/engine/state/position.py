"""Where a run stands, in a form that another process can go on from.

The position is a tree of frames, one for each step that has begun and not yet ended. A frame
must describe its step truly at every `await`, because the journal may store it at any of them.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Protocol, TypeVar
from uuid import UUID

from pydantic import BaseModel, PydanticUserError
from pydantic_core import PydanticSerializationError

from ..errors import CannotResume
from ..messages import File, Image
from ..support.expansion import MAX_NESTING, EndlessValue, checked
from ..support.pydantic_types import adapter_for, classes_in
from ..support.values import find_non_json

FORMAT = 1

_STANDARD_TYPES = (Decimal, UUID, date, datetime, time, timedelta)


class Storable(Protocol):
    def as_json(self) -> Any: ...


StorableT = TypeVar("StorableT", bound=Storable)


class NotJson(Exception):
    """A value would not come back as it is."""


class Frame:
    """One step's progress. `path` names the step within the run, the same after a resume."""

    def __init__(self, values: dict[str, Any], path: str = "") -> None:
        self.values = values
        self.path = path

    def child(self, key: int | str) -> "Frame":
        return Frame(self.values.setdefault(f"/{key}", {}), f"{self.path}/{key}")

    def has_begun(self, key: int | str) -> bool:
        return f"/{key}" in self.values

    def drop(self, key: int | str) -> None:
        self.values.pop(f"/{key}", None)

    def keep(self, name: str, restore: Callable[[Any], StorableT]) -> StorableT:
        """Build an object from its stored form, or from None, and store it from now on."""
        kept = self.values[name] = restore(self.values.get(name))
        return kept


def dump_position(root: Frame, fingerprint: str) -> tuple[str, str]:
    """The position as text, and the reason why it cannot be resumed, if there is one."""
    problems: list[str] = []

    def encode(kept: Storable) -> Any:
        try:
            return kept.as_json()
        except NotJson as problem:
            problems.append(f"Its state is not JSON: {problem}.")
            return None

    frames = json.dumps(root.values, default=encode, separators=(",", ":"))
    problem = problems[0] if problems else ""
    header = f'"format":{FORMAT},"fingerprint":"{fingerprint}","problem":{json.dumps(problem)}'
    return f'{{{header},"root":{frames}}}', problem


def load_position(text: str, fingerprint: str) -> Frame:
    if not text:
        return Frame({})
    stored = json.loads(text)
    if stored["format"] != FORMAT:
        raise CannotResume("The run was begun by a newer release of thena-django.")
    if stored["fingerprint"] != fingerprint:
        raise CannotResume("The workflow's steps have changed since the run began.")
    if stored["problem"]:
        raise CannotResume(f"The run cannot be resumed. {stored['problem']}")
    return Frame(stored["root"])


def require_json(value: object, where: str) -> Any:
    if problem := find_non_json(value, where):
        raise NotJson(problem)
    return value


def _require_end(value: object, where: str) -> None:
    try:
        checked(value)
    except EndlessValue as error:
        raise NotJson(f"{where} {error.problem}") from None


def dump_typed(value: Any, where: str) -> Any:
    """A dataclass or pydantic model as JSON, if its annotations bring it back unchanged."""
    _require_end(value, where)
    try:
        cls: type = type(value)
        adapter = adapter_for(cls)
        dumped = adapter.dump_python(value, mode="json", by_alias=True, warnings=False)
        before = adapter.dump_python(value, warnings=False)
        after = adapter.dump_python(load_typed(cls, dumped), warnings=False)
    except (PydanticUserError, PydanticSerializationError, ValueError, RuntimeError):
        raise NotJson(f"{where} holds a value that pydantic cannot store") from None
    if before != after:
        raise NotJson(f"{where} holds a value that its annotations do not describe")
    return dumped


def load_typed(cls: type, dumped: Any) -> Any:
    return adapter_for(cls).validate_json(json.dumps(dumped))


class OutputCodec:
    """Stores a step's output. Only standard types and the workflow's own are ever built again."""

    def __init__(self, annotations: Iterable[Any]) -> None:
        declared = [
            cls
            for annotation in annotations
            for cls in classes_in(annotation)
            if (is_dataclass(cls) or issubclass(cls, BaseModel | Enum)) and cls not in (Image, File)
        ]
        self._types = {self._name(cls): cls for cls in (*_STANDARD_TYPES, *declared)}

    def dump(self, value: object, _depth: int = 0) -> dict[str, Any]:
        if (name := self._name(type(value))) in self._types:
            return {"type": name, "value": dump_typed(value, "ctx.output")}
        if _depth < MAX_NESTING and find_non_json(value, ""):
            _require_end(value, "ctx.output")
            if isinstance(value, list):
                return {"items": [self.dump(item, _depth + 1) for item in value]}
            if isinstance(value, dict) and all(isinstance(key, str) for key in value):
                return {"fields": {key: self.dump(v, _depth + 1) for key, v in value.items()}}
        return {"value": require_json(value, "ctx.output")}

    def load(self, stored: dict[str, Any]) -> Any:
        if "items" in stored:
            return [self.load(item) for item in stored["items"]]
        if "fields" in stored:
            return {key: self.load(item) for key, item in stored["fields"].items()}
        if cls := self._types.get(stored.get("type", "")):
            return load_typed(cls, stored["value"])
        return stored["value"]

    @staticmethod
    def _name(cls: type) -> str:
        return f"{cls.__module__}.{cls.__qualname__}"
