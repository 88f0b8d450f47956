"""Puts tool calls together from the fragments of a stream.

Servers disagree on `index` and `id`: each may be missing, the same for every call, or new in
every fragment. So neither is trusted alone.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from ...engine.messages import ToolCall
from ...engine.support.values import to_json
from ..wire import arguments_as_text, parse_arguments, read_call

_KNOWN_FIELDS = ("index", "id", "type", "function")


@dataclass
class _Part:
    """One fragment, or the sum of a call's fragments so far."""

    index: object
    id: str
    name: str
    arguments: str
    extra: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, given: dict[str, Any]) -> "_Part":
        function = given["function"] if isinstance(given.get("function"), dict) else {}
        extra = {key: value for key, value in given.items() if key not in _KNOWN_FIELDS}
        if inner := {key: function[key] for key in function if key not in ("name", "arguments")}:
            extra["function"] = inner
        arguments = arguments_as_text(function.get("arguments"))
        call_id, name = str(given.get("id") or ""), str(function.get("name") or "")
        return cls(given.get("index"), call_id, name, arguments, extra)

    @property
    def keys(self) -> list[tuple[str, str]]:
        """What it may share with another, the most telling first: id and index, id, index."""
        index = "" if self.index is None else repr(self.index)
        return [key for key in ((self.id, index), (self.id, ""), ("", index)) if any(key)]

    @property
    def is_whole(self) -> bool:
        return self.arguments.rstrip().endswith("}") and parse_arguments(self.arguments) is not None

    def is_continued_by(self, fragment: "_Part") -> bool:
        has_new_id = bool(fragment.id and self.id and fragment.id != self.id)
        has_new_index = fragment.index is not None and fragment.index != self.index
        if not fragment.name:
            if not (has_new_id or has_new_index):
                return True
            has_only_id = bool(fragment.id) and not fragment.arguments
            return not (has_only_id or (self.is_whole and bool(fragment.arguments.strip())))
        if has_new_id or has_new_index:
            return False
        if not self.name:
            return True
        if fragment.name == self.name:
            return not (fragment.arguments.strip() and self.is_whole)
        # The rest of a name: a server that gives ids would have given one to a new call.
        return bool(self.id) and not fragment.id and not self.arguments

    def extend(self, fragment: "_Part") -> None:
        self.id = self.id or fragment.id
        if fragment.name != self.name:
            self.name += fragment.name
        self.arguments += fragment.arguments
        merge_fields(self.extra, fragment.extra)

    def as_call(self, *, may_be_cut: bool) -> ToolCall:
        call = read_call(self.name, self.arguments, self.id, may_be_cut=may_be_cut)
        return replace(call, extra=to_json(self.extra)) if self.extra else call


class CallAssembler:
    def __init__(self) -> None:
        self._calls: list[_Part] = []
        #: For each of the calls' keys, the place of the latest that has it.
        self._latest: dict[tuple[str, str], int] = {}

    def add_whole(self, given: dict[str, Any]) -> None:
        self._begin(_Part.read(given))

    def add_fragment(self, given: dict[str, Any]) -> None:
        fragment = _Part.read(given)
        place = self._nearest(fragment)
        if self._calls and self._calls[place].is_continued_by(fragment):
            self._calls[place].extend(fragment)
            self._index(place)  # It may have got its id only now.
        else:
            self._begin(fragment)

    def finish(self, *, was_cut: bool) -> tuple[ToolCall, ...]:
        calls = [call for call in self._calls if call.name or call.arguments]
        return tuple(call.as_call(may_be_cut=was_cut and call is calls[-1]) for call in calls)

    def _begin(self, call: _Part) -> None:
        self._calls.append(call)
        self._index(len(self._calls) - 1)

    def _index(self, place: int) -> None:
        for key in self._calls[place].keys:
            self._latest[key] = max(place, self._latest.get(key, 0))

    def _nearest(self, fragment: _Part) -> int:
        """The place of the latest call that shares the most with it; calls may be interleaved."""
        places = (self._latest[key] for key in fragment.keys if key in self._latest)
        return next(places, len(self._calls) - 1)


def merge_fields(kept: dict[str, Any], more: dict[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(kept.get(key), dict):
            merge_fields(kept[key], value)
        elif value not in (None, "") or key not in kept:
            kept[key] = value
