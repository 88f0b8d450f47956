"""Reads a conversation in OpenAI's message format as one recording for each of the user's turns."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from django.utils.translation import gettext as _

from ...engine.llm.request import NO_RESULT
from ...engine.messages import ToolCall
from ...engine.support.values import find_non_json, to_json
from ..replay.compare import UNRECORDED
from ..replay.recording import Behaviour, Call, PastMessage, Recording

MAX_MESSAGES = 2_000

_ROLES: dict[str, Any] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_LABELS = {"image_url": "[Image]", "input_audio": "[Audio]", "file": "[File]"}


def recordings_in(given: object, base: Recording) -> Iterator[Recording]:
    """Yield `base` with each turn's message, history and behaviour. Raises ValueError."""
    messages, first_file = _read_messages(given)
    if not (starts := _turn_starts(messages)):
        raise ValueError(_("The conversation has no message from the user."))
    for start, end in zip(starts, [*starts[1:], len(messages)], strict=True):
        turn = messages[start:end]
        yield replace(
            base,
            message="\n".join(each.content for each in turn if each.role == "user"),
            history=tuple(messages[:start]),
            original=_behaviour_in(turn),
            approximations=("files",) if first_file < end else (),
        )


def _turn_starts(messages: list[PastMessage]) -> list[int]:
    """Messages that the user sent in a row are one turn, as a burst on WhatsApp is."""
    starts, is_answered = [], True
    for index, message in enumerate(messages):
        if message.role == "user" and is_answered:
            starts.append(index)
        if message.role != "system":
            is_answered = message.role != "user"
    return starts


def _behaviour_in(turn: list[PastMessage]) -> Behaviour:
    answers = [each for each in turn if each.role == "assistant"]
    has_end = bool(answers) and not answers[-1].tool_calls
    reply = answers.pop().content if has_end else ""
    return Behaviour(
        status="completed" if has_end else UNRECORDED,
        reply=reply,
        output=reply if has_end else None,
        interim=tuple(each.content for each in answers if each.content),
        calls=tuple(_calls_in(turn)),
    )


def _calls_in(turn: list[PastMessage]) -> Iterator[Call]:
    results = {each.tool_call_id: each.content for each in turn if each.role == "tool"}
    for message in turn:
        for call in message.tool_calls:
            result, is_error = results.get(call.id, NO_RESULT), call.id not in results
            yield Call(name=call.name, arguments=call.arguments, result=result, is_error=is_error)


def _read_messages(given: object) -> tuple[list[PastMessage], int]:
    """Return the messages, and the index of the first that had a file, or else their count."""
    if not isinstance(given, list):
        raise ValueError(_("“%s” must be a list.") % "messages")
    if len(given) > MAX_MESSAGES:
        raise ValueError(_("A conversation may have at most %s messages.") % MAX_MESSAGES)
    reader, messages = _MessageReader(), list[PastMessage]()
    without_files = 0
    for number, each in enumerate(given, 1):
        try:
            message = reader.read(each)
        except ValueError as error:
            text = _("Message %(number)s: %(cause)s")
            raise ValueError(text % {"number": number, "cause": error}) from None
        # The opening system messages are the prompt, which is what a replay changes.
        if messages or message.role != "system":
            messages.append(message)
            without_files += not reader.has_met_file
    return messages, without_files


@dataclass
class _MessageReader:
    """Reads a conversation's messages in order, and pairs each result with its call."""

    #: The calls that have no result yet, each with the id that the file gave it.
    open_calls: list[tuple[object, ToolCall]] = field(default_factory=list)
    ids: set[str] = field(default_factory=set)
    has_met_file: bool = False

    def read(self, given: object) -> PastMessage:
        name = given.get("role") if isinstance(given, dict) else None
        if not isinstance(given, dict) or not isinstance(name, str) or name not in _ROLES:
            roles = ", ".join(_ROLES)
            raise ValueError(_("It must be an object whose “role” is one of: %s.") % roles)
        role, content = _ROLES[name], _read_content(given.get("content") or given.get("refusal"))
        if isinstance(parts := given.get("content"), list):
            self.has_met_file |= any(part["type"] in _LABELS for part in parts)
        if role == "tool":
            call = self._close_call(given)
            return PastMessage(role=role, content=content, tool_call_id=call.id, name=call.name)
        if role == "user" and not content.strip():
            raise ValueError(_("“%s” must be text, and not empty.") % "content")
        if role == "user":
            self.open_calls.clear()
        # Its `name` is dropped: here, an assistant's name would make it another agent's message.
        calls = self._open_calls(given) if role == "assistant" else ()
        return PastMessage(role=role, content=content, tool_calls=calls)

    def _open_calls(self, given: dict[str, Any]) -> tuple[ToolCall, ...]:
        legacy = [{"function": given["function_call"]}] if given.get("function_call") else []
        if not isinstance(listed := given.get("tool_calls") or legacy, list):
            raise ValueError(_("“%s” must be a list.") % "tool_calls")
        calls = [replace(_read_call(each), id=self._unique_id(each.get("id"))) for each in listed]
        if calls:
            self.open_calls = [(each.get("id"), c) for each, c in zip(listed, calls, strict=True)]
        return tuple(calls)

    def _unique_id(self, given: object) -> str:
        """Logs repeat ids or have none, and some servers refuse a history that does."""
        chosen = given if isinstance(given, str) else ""
        while not chosen or chosen in self.ids:
            chosen = f"{chosen or 'call'}_{len(self.ids)}"
        self.ids.add(chosen)
        return chosen

    def _close_call(self, given: dict[str, Any]) -> ToolCall:
        wanted = given.get("tool_call_id")
        for index, (its_id, call) in enumerate(self.open_calls):
            if its_id == wanted if wanted else given.get("name") in (None, call.name):
                return self.open_calls.pop(index)[1]
        raise ValueError(_("It is the result of no call that comes before it."))


def _read_call(given: object) -> ToolCall:
    function = given.get("function") or given.get("custom") if isinstance(given, dict) else None
    if not isinstance(function, dict) or not isinstance(name := function.get("name"), str):
        raise ValueError(_("A tool call has no “function” with a “name”."))
    if "input" in function:  # A custom tool takes free text.
        return ToolCall(name, {"input": function["input"]})
    arguments = written = function.get("arguments") or {}
    if isinstance(written, str):
        try:
            arguments = json.loads(written)
        except (ValueError, RecursionError):
            arguments = None
    if isinstance(arguments, dict) and not find_non_json(arguments, "arguments"):
        return ToolCall(name, to_json(arguments))
    # The model wrote it so, and the conversation went on from there.
    return ToolCall(name, malformed_arguments=str(written))


def _read_content(given: object) -> str:
    if given is None or isinstance(given, str):
        return given or ""
    return "\n".join(map(_read_part, given if isinstance(given, list) else [given]))


def _read_part(given: object) -> str:
    match given:
        case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return text
        case {"type": str(kind)} if kind in _LABELS:
            return _LABELS[kind]
    kinds = ", ".join(["text", "refusal", *_LABELS])
    raise ValueError(_("“content” must be text, or a list of parts of these types: %s.") % kinds)
