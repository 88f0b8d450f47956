"""The author's values as JSON that gives them back unchanged, for a position to hold."""

import json
from collections.abc import Iterable
from dataclasses import is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel, PydanticUserError
from pydantic_core import PydanticSerializationError

from ..messages import File, Image
from ..support.pydantic_types import adapter_for, classes_in
from ..support.values import MAX_NESTING, find_non_json
from .position import NotJson

_STANDARD_TYPES = (Decimal, UUID, date, datetime, time, timedelta)


def require_json(value: object, where: str) -> Any:
    if problem := find_non_json(value, where):
        raise NotJson(problem)
    return value


def dump_typed(value: Any, where: str) -> Any:
    """A dataclass or pydantic model as JSON, if its annotations bring it back unchanged."""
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
