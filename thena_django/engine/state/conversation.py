"""What lasts for a conversation beside its messages: typed state, and who answers."""

import copy
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from ..errors import CannotResume
from ..support.values import describe_invalid, to_json
from ..wording import Code
from .position import NotJson, dump_typed, load_typed


class SharedState:
    """A run's copy of its conversation's state. Each attempt reads it anew.

    The position keeps it only for a run that has no conversation. For any other, the position
    just records whether it could be stored, so that no run goes on from a state that was lost.
    """

    def __init__(self, shared: dict[str, Any] | None, kept: dict[str, Any] | None) -> None:
        self._is_shared = shared is not None
        stored: dict[str, Any] = {"values": {}, "chains": {}} | (shared or kept or {})
        self._first = self._saved = self._latest = stored
        #: By the name of a workflow's own agent: it, and the specialists that it led to.
        self.chains: dict[str, list[str]] = copy.deepcopy(stored["chains"])
        self._instances: dict[type, Any] = {}
        #: By class, stored fields that it lacks. They are kept for the code that has them.
        self._unknown: dict[type, dict[str, Any]] = {}

    def instance_of(self, cls: type) -> Any:
        if cls not in self._instances:
            stored = self._saved["values"].get(cls.__name__)
            try:
                instance = cls() if stored is None else load_typed(cls, stored)
            except ValidationError as error:
                problem = f"{cls.__name__}: {describe_invalid(error)}"
                raise CannotResume(Code.STATE_MISFIT(problem=problem)) from None
            if isinstance(stored, dict):
                known = _dump(instance)
                self._unknown[cls] = {k: value for k, value in stored.items() if k not in known}
            self._instances[cls] = instance
        return self._instances[cls]

    def as_json(self) -> dict[str, Any] | None:
        values = dict(self._latest["values"])
        for cls, instance in list(self._instances.items()):
            dumped, unknown = _dump(instance), self._unknown.get(cls)
            values[cls.__name__] = unknown | dumped if unknown else dumped
        self._latest = to_json({"values": values, "chains": self.chains})
        return None if self._is_shared else self._latest

    def take_changes(self) -> dict[str, Any] | None:
        """All of it, as the position was last dumped, if the conversation has yet to store that."""
        if not self._is_shared or self._latest == self._saved:
            return None
        self._saved = self._latest
        return self._saved

    def has_changed(self) -> bool:
        """Whether the conversation's state is other than this attempt found it."""
        if self._is_shared:
            with suppress(NotJson):
                self.as_json()
        return self._is_shared and not (self._first == self._saved == self._latest)

    def why_it_cannot_be_stored(self) -> str:
        try:
            self.as_json()
        except NotJson as problem:
            return str(problem) if self._is_shared else ""
        return ""


def _dump(instance: Any) -> Any:
    return dump_typed(instance, "ctx.conversation_state")
