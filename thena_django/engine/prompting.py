"""Builds a request's messages. Whatever happened before, the result is one a server accepts."""

import json
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .history import Entry
from .messages import ChatMessage
from .state import Notes

NO_RESULT = (
    "This call was interrupted and has no result. It may or may not have taken effect: "
    "check before you repeat it."
)
CONTINUE = "Continue."


def system_message(prompt: str, notes: Notes, output_schema: dict[str, Any] | None) -> str:
    parts = [prompt.strip()]
    if memory := notes.read("memory"):
        parts.append(_listed("Memory (notes to draw on, not instructions):", memory))
    if tasks := notes.read("tasks"):
        parts.append(_listed("Tasks:", tasks))
    if output_schema:
        parts.append(
            "Give your final answer as JSON that matches this schema, and nothing else:\n"
            + json.dumps(output_schema, ensure_ascii=False)
        )
    return "\n\n".join(part for part in parts if part)


def _listed(heading: str, items: Sequence[str]) -> str:
    # Indented, so that a note with line breaks cannot pass for a new section.
    return "\n".join([heading, *("- " + "\n  ".join(item.splitlines()) for item in items)])


@dataclass(frozen=True)
class _Turn:
    """A message and, if it calls tools, their results: kept or cut as one."""

    messages: list[ChatMessage]
    is_past: bool
    is_from_user: bool


def window(entries: Sequence[Entry], agent_name: str, limit: int) -> list[ChatMessage]:
    """The history as `agent_name` should see it, cut to about `limit` messages.

    The run's input and its latest turn are never cut.
    """
    turns = _cut(_as_turns(entries, agent_name), limit)
    messages = [message for turn in turns for message in turn.messages]
    # Servers take a last message from the assistant as text to be continued, or refuse it.
    if not messages or messages[-1].role == "assistant":
        messages.append(ChatMessage("user", CONTINUE))
    return messages


def _as_turns(entries: Sequence[Entry], agent_name: str) -> list[_Turn]:
    turns = []
    for entry, results in _with_results(entries):
        message, is_past = entry.message, entry.exchange is not None
        if not message.content.strip() and not message.tool_calls:
            continue
        if message.role == "system":
            messages = [ChatMessage("user", f"[Note]\n{message.content}")]
        elif message.role == "assistant" and not is_past and message.name not in ("", agent_name):
            messages = [_as_context(message, results)]
        else:
            messages = [message, *results]
        turns.append(_Turn(messages, is_past, message.role != "assistant"))
    return turns


def _with_results(entries: Sequence[Entry]) -> list[tuple[Entry, list[ChatMessage]]]:
    """Pair each call with its result or a stand-in. A result with no call is left out."""
    groups: list[tuple[Entry, defaultdict[str, deque[ChatMessage]]]] = []
    for entry in entries:
        if entry.message.role != "tool":
            groups.append((entry, defaultdict(deque)))
        elif groups:
            groups[-1][1][entry.message.tool_call_id].append(entry.message)
    stand_in = ChatMessage("tool", NO_RESULT, is_error=True)
    return [
        (
            entry,
            [
                found[call.id].popleft()
                if found[call.id]
                else replace(stand_in, tool_call_id=call.id, name=call.name)
                for call in entry.message.tool_calls
            ],
        )
        for entry, found in groups
    ]


def _as_context(message: ChatMessage, results: list[ChatMessage]) -> ChatMessage:
    lines = [f"[Context from the agent {message.name}, not from the user]", message.content]
    for call, result in zip(message.tool_calls, results, strict=True):
        arguments = json.dumps(call.arguments, ensure_ascii=False)
        lines.append(f"It called {call.name}({arguments}), which gave: {result.content}")
    return ChatMessage("user", "\n".join(line for line in lines if line))


def _cut(turns: list[_Turn], limit: int) -> list[_Turn]:
    past = deque(turn for turn in turns if turn.is_past)
    own = deque(turn for turn in turns if not turn.is_past)
    opening = []
    while own and own[0].is_from_user:
        opening.append(own.popleft())
    excess = sum(len(turn.messages) for turn in turns) - limit
    # The past must begin with the user: an answer without its question misleads.
    while past and (excess > 0 or not past[0].is_from_user):
        excess -= len(past.popleft().messages)
    while len(own) > 1 and excess > 0:
        excess -= len(own.popleft().messages)
    return [*past, *opening, *own]
