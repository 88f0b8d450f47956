"""Where a run stands, in a form that another process can go on from.

The position is a tree of frames, one for each step that has begun and not yet ended. A frame
must describe its step truly at every `await`, because the journal may store it at any of them.
"""

import json
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from ..errors import CannotResume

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
