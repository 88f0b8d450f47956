"""Turning whatever comes from outside into text and JSON that every database accepts."""

import dataclasses
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from ..messages import NOT_GIVEN, File, Image, ToolResult
from .expansion import COLLECTIONS, MAX_NESTING, EndlessValue, ExpansionGuard, checked

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_FILE_FIELDS = File.__dataclass_fields__.keys()

Text = Callable[[str], str]
Label = Callable[[Image | File], str]


def clean_text(text: str) -> str:
    """Drop NUL and replace lone surrogates; PostgreSQL refuses both."""
    if not _UNSTORABLE.search(text):
        return text
    # By way of UTF-16, so that the two halves of a split pair become their character again.
    return text.replace("\x00", "").encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def clean_identifier(text: str) -> str:
    # NUL is replaced, not dropped: dropping it would make two sessions one.
    return clean_text(text.replace("\x00", "\ufffd"))


def is_text(value: object) -> bool:
    """Whether this is a string, or a lazy translation, which has a string's methods."""
    return isinstance(value, str) or hasattr(value, "casefold")


def label_of(part: Image | File) -> str:
    kind = "Image" if isinstance(part, Image) else "File"
    return f"[{kind}: {part.name}]" if part.name else f"[{kind}]"


def to_json(value: object, text: Text = clean_text, label: Label = label_of) -> Any:
    """The nearest JSON value, with `text` applied to each string. It may evaluate a QuerySet.

    An Image or a File becomes its `label`, so that its bytes reach no step, event or output.
    Raises EndlessValue.
    """
    if type(value) is str:
        return text(value)
    guard = ExpansionGuard()
    return _JsonWriter(text, label, guard).write(guard.check(value), 0)


@dataclasses.dataclass
class _JsonWriter:
    text: Text
    label: Label
    guard: ExpansionGuard

    def write(self, value: object, depth: int) -> Any:
        if type(value) is str:  # Most values are, and the checks below add up.
            return self.text(value)
        if value is None or type(value) in (int, bool):
            return value
        if type(value) is dict and depth <= MAX_NESTING:
            return self._object(value, depth)
        if isinstance(value, Image | File):
            return self.text(self.label(value))
        if isinstance(value, Enum):
            value = value.value
        if value is None or isinstance(value, bool | int):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else str(value)
        if isinstance(value, bytes | bytearray | memoryview):
            value = bytes(value).decode(errors="replace")
        if isinstance(value, str):
            return self.text(value)
        return "..." if depth > MAX_NESTING else self._compound(value, depth)

    def _compound(self, value: object, depth: int) -> Any:
        if isinstance(value, BaseModel):
            value = checked(value.model_dump())
        elif isinstance(value, ToolResult):
            value = {k: v for k, v in vars(value).items() if k != "_origin" and v is not NOT_GIVEN}
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, Mapping):
            is_checked = issubclass(type(value), dict)
            items = value.items() if is_checked else self.guard.check_each(value.items())
            return self._object(dict(items), depth)
        if isinstance(value, Iterable) and not is_text(value):
            is_checked = issubclass(type(value), COLLECTIONS)
            parts = value if is_checked else self.guard.check_each(value)
            return [self.write(part, depth + 1) for part in parts]
        return self.text(str(to_jsonable_python(value, fallback=str)))

    def _object(self, value: dict[Any, Any], depth: int) -> Any:
        # This is what `model_dump` and `asdict` leave of an Image or a File.
        is_file = "is_required" in value and value.keys() == _FILE_FIELDS
        if is_file and type(value["content"]) is bytes:
            kind = Image if "image" in str(value["content_type"]) else File
            return self.text(self.label(kind(**value)))
        return {self.text(str(key)): self.write(item, depth + 1) for key, item in value.items()}


def to_str(value: object) -> str:
    """`str(value)`, for what the site's code returned. Raises EndlessValue."""
    return str(checked(value))


def to_text(value: object, label: Label = label_of) -> str:
    """A value as a model should read it: text as it is, anything else as JSON."""
    plain = to_json(value, label=label)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def in_jsonb_order(value: Any) -> Any:
    """JSON with its keys in the order that PostgreSQL gives back: the shortest first."""
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: (len(key.encode(errors="replace")), key))
        return {key: in_jsonb_order(value[key]) for key in keys}
    return [in_jsonb_order(item) for item in value] if isinstance(value, list) else value


class TooDeep(str):
    """What `find_non_json` says of a value that is past its `max_depth`."""


def find_non_json(value: object, where: str, max_depth: int = MAX_NESTING) -> str | None:
    """Say where `value` stops being JSON, without quoting any of it. None means it is JSON."""
    if type(value) is str or value is None:
        return None
    try:
        return _find_non_json(checked(value), where, max_depth)
    except EndlessValue as error:
        return f"{where} {error.problem}"


def _find_non_json(value: object, where: str, max_depth: int) -> str | None:
    if value is None or isinstance(value, str | bool | int):
        return None
    if isinstance(value, float):
        return None if math.isfinite(value) else f"{where} is not a finite number"
    if not isinstance(value, dict | list | tuple):
        return f"{where} is of type {type(value).__name__}"
    if max_depth <= 0:
        return TooDeep(f"{where[:60]} is nested too deeply")
    if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
        return f"{where} has a key that is not a string"
    for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
        if type(item) in (str, int):
            continue
        # The key is cut, or a long one would be copied for each value beneath it.
        place = f"{where}[{key[:100] if isinstance(key, str) else key!r}]"
        if problem := _find_non_json(item, place, max_depth - 1):
            return problem
    return None


def describe_invalid(error: ValidationError) -> str:
    """Pydantic's complaints in one line, without the values that it would quote."""
    return "; ".join(
        f"{'.'.join(map(str, item['loc']))}: {item['msg']}" if item["loc"] else item["msg"]
        for item in error.errors(include_url=False, include_input=False)[:20]
    )


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[Cut: {len(text) - limit:,} more characters are not shown.]"
