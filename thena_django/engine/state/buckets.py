"""`ctx.state`: the three buckets that make up what the model sees."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn, TypeVar, get_args

from ..errors import InvalidInput, did_you_mean
from ..messages import ChatMessage, File, Image, Role, ToolCall
from ..support.values import clean_text, find_non_json, is_text
from .transcript import History

T = TypeVar("T")
Bucket = Literal["history", "memory", "tasks"]
_MESSAGE_FIELDS = ChatMessage.__dataclass_fields__.keys()


@dataclass
class Notes:
    """The run's `memory` and `tasks`, which all its steps share."""

    buckets: dict[str, list[str]] = field(default_factory=dict)
    #: Those that are the conversation's facts. They are read anew for each attempt and never
    #: stored with the run, as a copy could not be forgotten.
    facts: frozenset[str] = frozenset()
    _changed: set[str] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def restore(cls, own: dict[str, list[str]], facts: Sequence[str]) -> "Notes":
        return cls(own | {"memory": [*facts, *own.get("memory", ())]}, frozenset(facts))

    def read(self, bucket: str) -> list[str]:
        return self.buckets.get(bucket, [])

    def write(self, bucket: str, texts: list[str], *, append: bool) -> None:
        with self._lock:
            self.buckets[bucket] = self.read(bucket) + texts if append else texts
            self._changed.add(bucket)

    def take_changes(self) -> dict[str, list[str]]:
        with self._lock:
            changed, self._changed = self._changed, set()
            return {
                bucket: [text for text in self.buckets[bucket] if text not in self.facts]
                for bucket in changed
            }


class _ReadOnly(list[T]):
    """A copy of a bucket. A change to it would be lost, so it refuses."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("Change a bucket with state.append(bucket, value) or state.set(...).")

    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class State:
    """What the model sees. Read a bucket by name; change it with `append` or `set`."""

    def __init__(self, history: History, notes: Notes) -> None:
        self._history = history
        self._notes = notes

    @property
    def history(self) -> list[ChatMessage]:
        """The messages in order, without the system message."""
        return _ReadOnly(entry.message for entry in self._history.entries())

    @property
    def memory(self) -> list[str]:
        """Notes in the system message, after the prompt."""
        return _ReadOnly(self._notes.read("memory"))

    @property
    def tasks(self) -> list[str]:
        """Notes in the system message, after the memory."""
        return _ReadOnly(self._notes.read("tasks"))

    def append(self, bucket: Bucket, value: str | ChatMessage | Mapping[str, Any]) -> None:
        """Add a message to `history`, or a string to `memory` or `tasks`."""
        if _known(bucket) == "history":
            self._history.add(_as_message(value), injected=True)
        else:
            self._notes.write(bucket, [_as_note(bucket, value)], append=True)

    def set(self, bucket: Bucket, values: Iterable[str | ChatMessage | Mapping[str, Any]]) -> None:
        """Replace a bucket. Messages that leave the history are hidden, never erased."""
        if is_text(values):
            raise InvalidInput(f"state.set({bucket!r}, ...) takes a list, not one string.")
        if _known(bucket) == "history":
            self._history.replace([_as_message(value) for value in values])
        else:
            self._notes.write(bucket, [_as_note(bucket, value) for value in values], append=False)


def _known(bucket: str) -> str:
    if bucket not in get_args(Bucket):
        raise InvalidInput(
            f"No bucket is named {bucket!r}. {did_you_mean(bucket, get_args(Bucket))}"
        )
    return bucket


def _as_note(bucket: str, value: object) -> str:
    if not is_text(value):
        raise InvalidInput(f"The {bucket} bucket holds strings, not {type(value).__name__}.")
    return clean_text(str(value))


def _as_message(value: object) -> ChatMessage:
    if is_text(value):
        value = ChatMessage("user", str(value))
    elif isinstance(value, Mapping) and {"role"} <= value.keys() <= _MESSAGE_FIELDS:
        value = ChatMessage(**value)
    if not isinstance(value, ChatMessage) or not isinstance(value.content, str):
        raise InvalidInput('The history holds ChatMessages, or {"role": ..., "content": "..."}.')
    if value.role not in get_args(Role):
        raise InvalidInput(f"No role is {value.role!r}. {did_you_mean(value.role, get_args(Role))}")
    if value.tool_calls and not (value.role == "assistant" and _are_sendable(value.tool_calls)):
        raise InvalidInput(
            "Only an assistant's message has tool_calls, and each is a ToolCall with a name, an "
            "id of its own and JSON arguments."
        )
    content = clean_text(value.content)
    images, files = _as_parts(value.images, Image, "images"), _as_parts(value.files, File, "files")
    if (content, images, files) == (value.content, value.images, value.files):
        return value
    return replace(value, content=content, images=images, files=files)


def _as_parts(given: Any, kind: Any, name: str) -> tuple[Any, ...]:
    given = given or ()
    if not isinstance(given, list | tuple) or not all(
        isinstance(part, kind) and isinstance(part.content, bytes | bytearray | memoryview)
        for part in given
    ):
        raise InvalidInput(
            f"A message's {name} are a list of {kind.__name__}, each with its content as bytes."
        )
    return tuple(given)


def _are_sendable(calls: Sequence[Any]) -> bool:
    return all(
        isinstance(call, ToolCall)
        and call.name
        and call.id
        and isinstance(call.arguments, dict)
        and find_non_json(call.arguments, "") is None
        for call in calls
    ) and len({call.id for call in calls}) == len(calls)
