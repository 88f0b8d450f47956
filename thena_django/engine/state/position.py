"""Where a run stands, in a form that another process can go on from.

The position is a tree of frames, one for each step that has begun and not yet ended. A frame
must describe its step truly at every `await`, because the journal may store it at any of them.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

from pydantic import PydanticUserError
from pydantic_core import PydanticSerializationError

from ..errors import CannotResume
from ..support.expansion import EndlessValue, checked
from ..support.pydantic_types import adapter_for
from ..support.values import find_non_json

FORMAT = 1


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


def dump_position(
    root: Frame, fingerprint: str = "", steps: str = "[]", taken: Iterable[int] = ()
) -> tuple[str, str]:
    """The position as text, and the reason why it cannot be resumed, if there is one.

    `steps` is the workflow's shape as JSON, and `taken` the branches in it that the run took.
    """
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
    # Beside the root, not in it: a worker of release 0.1.0 then drops them, and none goes stale.
    return f'{{{header},"steps":{steps},"taken":{sorted(taken)},"root":{frames}}}', problem


def load_position(text: str) -> dict[str, Any]:
    stored: dict[str, Any] = json.loads(text)
    if stored["format"] != FORMAT:
        raise CannotResume("The run was begun by a newer release of thena-django.")
    if stored["problem"]:
        raise CannotResume(f"The run cannot be resumed. {stored['problem']}")
    return stored


def require_json(value: object, where: str) -> Any:
    if problem := find_non_json(value, where):
        raise NotJson(problem)
    return value


def require_end(value: object, where: str) -> None:
    try:
        checked(value)
    except EndlessValue as error:
        raise NotJson(f"{where} {error.problem}") from None


def dump_typed(value: Any, where: str) -> Any:
    """A dataclass or pydantic model as JSON, if its annotations bring it back unchanged."""
    require_end(value, where)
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
