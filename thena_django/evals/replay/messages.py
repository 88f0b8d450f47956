"""Turns the engine's entries into a recording's messages and calls, and back."""

import base64
from collections.abc import Iterable, Iterator, Sequence

from ...engine.llm.request import NO_RESULT
from ...engine.messages import ChatMessage, File, Image, ToolCall, without_files
from ...engine.state.files import PDF, by_kind
from ...engine.state.reply.citable import CITABLE
from ...engine.state.transcript import Entry, sequence_of
from .recording import Call, PastMessage, RecordedFile, Recording


def as_recorded(entry: Entry) -> PastMessage:
    message = entry.message
    return PastMessage(
        role=message.role,
        content=message.content,
        tool_calls=message.tool_calls,
        tool_call_id=message.tool_call_id,
        name=message.name,
        is_error=message.is_error,
        exchange=entry.exchange or 0,
        sequence=entry.sequence,
        is_cut=entry.cut,
        citable=(entry.rich or {}).get(CITABLE, {}),
        files=tuple(
            RecordedFile(
                content_type=part.content_type,
                base64=base64.b64encode(part.content).decode(),
                name=part.name,
            )
            for part in message.parts
        ),
    )


def past_entries(recording: Recording) -> list[Entry]:
    """An imported history has no places, so each of the user's messages begins an exchange."""
    entries: list[Entry] = []
    exchange = 0
    for number, each in enumerate(recording.history, 1):
        exchange = each.exchange or max(1, exchange + (each.role == "user"))
        entries.append(_as_entry(each, each.sequence or sequence_of(number), exchange))
    return entries


def input_entries(recording: Recording) -> list[Entry]:
    inputs = recording.inputs or [PastMessage(role="user", content=recording.message)]
    return [_as_entry(each, sequence_of(number), None) for number, each in enumerate(inputs, 1)]


def _as_entry(past: PastMessage, sequence: str, exchange: int | None) -> Entry:
    parts = [
        (File if each.content_type == PDF else Image)(
            each.content_type, base64.b64decode(each.base64), each.name
        )
        for each in past.files
    ]
    message = ChatMessage(
        *(past.role, past.content, past.tool_calls, past.tool_call_id, past.name, past.is_error),
        **by_kind(parts),
    )
    rich = {CITABLE: past.citable} if past.citable else None
    return Entry(message, sequence, exchange=exchange, cut=past.is_cut, rich=rich)


def calls_in(entries: Iterable[Entry]) -> Iterator[tuple[ToolCall, Call]]:
    """Yield each call that a model made in one run, in order, and its record with the result."""
    own = sorted((e for e in entries if not e.injected), key=lambda entry: entry.sequence)
    results = {(e.lane, e.message.tool_call_id): e for e in own if e.message.role == "tool"}
    unanswered = Entry(ChatMessage("tool", NO_RESULT, is_error=True), "")
    for entry in own:
        for call in entry.message.tool_calls:
            result = results.get((entry.lane, call.id), unanswered)
            yield (
                call,
                Call(
                    name=call.name,
                    arguments=call.arguments,
                    result=without_files(result.message).content,
                    is_error=result.message.is_error,
                    agent=entry.message.name,
                    citable=(result.rich or {}).get(CITABLE, {}),
                ),
            )


def said_to_contact(entries: Iterable[Entry]) -> list[Entry]:
    """Return one run's whole texts from agents that answer the contact, in order."""
    said = [
        entry
        for entry in entries
        if entry.message.role == "assistant" and entry.message.name and entry.message.content
        if not (entry.internal or entry.injected or entry.partial or entry.lane)
    ]
    return sorted(said, key=lambda entry: entry.sequence)


def interim_of(said: Sequence[Entry]) -> tuple[str, ...]:
    return tuple(e.message.content for e in said if e.message.tool_calls and not e.unsaid)
