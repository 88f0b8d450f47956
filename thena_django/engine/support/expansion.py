"""Refuses a value that would never end, or would grow out of all proportion, once written out.

A value is a graph and its JSON is a tree, so `x = [x, x]` thirty times over is a billion values.
What is merely large costs what it cost to build, and is not refused.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

from pydantic import BaseModel

from ..messages import File, Image

T = TypeVar("T")

MAX_NESTING = 100
#: Values that are written again, or that an iterator gives, in one value.
MAX_EXPANSION = 1_000_000
#: Text counts as one value for each of these.
CHARACTERS_PER_VALUE = 100
#: Besides dicts, the containers that can be read without running anyone's code.
COLLECTIONS = (list, tuple, set, frozenset, deque)
_SCALARS = frozenset({int, float, bool, type(None)})
_OPEN = 0


class EndlessValue(ValueError):
    """A value cannot be written out. `problem` follows the value's name, and quotes none of it."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return f"The value {self.problem}."


class ExpansionGuard:
    """Counts what one value expands to, in time linear in the objects that it is made of."""

    def __init__(self) -> None:
        #: By id. The object is kept, so that no other can take its id.
        self._sizes: dict[int, tuple[int, object]] = {}
        self._expansion = 0

    def check(self, value: T) -> T:
        """Return `value`, or raise EndlessValue. It calls none of the value's lazy parts."""
        self._size_of(value, 0, False)
        return value

    def check_each(self, items: Iterable[T]) -> Iterator[T]:
        """Yield the items of something that `check` cannot look into, such as a generator."""
        for item in items:
            self._expand(1)
            yield self.check(item)

    def _size_of(self, value: object, depth: int, is_in_model: bool) -> int:
        kind = type(value)
        is_short = type(value) is str and len(value) < CHARACTERS_PER_VALUE
        if is_short or kind in _SCALARS or depth > MAX_NESTING:
            return 1
        if known := self._sizes.get(id(value)):
            # A model's own serialiser may leave the way back out, and pydantic sees if it does not.
            if known[0] == _OPEN and not is_in_model:
                raise EndlessValue("contains itself")
            self._expand(known[0] - 1 if known[0] else 0)
            return known[0] or 1
        self._sizes[id(value)] = (_OPEN, value)
        size = 1
        if issubclass(kind, str | bytes | bytearray):
            size += len(value) // CHARACTERS_PER_VALUE  # type: ignore[arg-type]
        else:
            is_in_model = is_in_model or (kind is not dict and issubclass(kind, BaseModel))
            for part in _parts_of(value, kind):
                size += self._size_of(part, depth + 1, is_in_model)
        self._sizes[id(value)] = (size, value)
        return size

    def _expand(self, count: int) -> None:
        self._expansion += count
        if self._expansion > MAX_EXPANSION:
            raise EndlessValue(f"repeats or yields more than {MAX_EXPANSION:,} values")


def _parts_of(value: Any, kind: type) -> Iterable[object]:
    # By `kind`, since `isinstance` would evaluate a lazy object. And copies, since a tool's
    # thread may be changing the value.
    if issubclass(kind, dict):
        return (*dict.keys(value), *dict.values(value))
    if issubclass(kind, COLLECTIONS):
        return tuple(value)
    if issubclass(kind, BaseModel):
        names = [name for name, field in kind.model_fields.items() if not field.exclude]
        return [*map(vars(value).get, names), value.model_extra]
    if is_dataclass(kind) and not issubclass(kind, Image | File):
        return [getattr(value, field.name, None) for field in fields(kind)]
    return ()


def checked(value: T) -> T:
    """Return `value`, or raise EndlessValue."""
    return ExpansionGuard().check(value)
