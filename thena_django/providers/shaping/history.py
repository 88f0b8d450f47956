"""Shapes a history for the server that will read it. What is stored never changes."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...engine.llm.cost import note_for_staff
from ...engine.llm.request import CONTINUE
from ...engine.messages import ChatMessage, File, Image, ToolCall, without_files
from .quirks import Quirk, Quirks

Messages = Sequence[ChatMessage]

NOT_FROM_USER = "[Note, not from the user]"
BEGINNING = f"{NOT_FROM_USER}\nThe conversation begins."
NO_REPLY = "…"
#: The value that Google documents for a call which Gemini did not write.
NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
#: The strictest first. A made-up id fits them all.
_ID_FORMS = {
    Quirk.NINE_CHARACTER_IDS: re.compile(r"[A-Za-z0-9]{9}"),
    Quirk.SHORT_IDS: re.compile(r"[A-Za-z0-9_-]{1,40}"),
    Quirk.PLAIN_IDS: re.compile(r"[A-Za-z0-9_-]{1,64}"),
}


def vendor_of(api: str, host: str, model: str) -> str:
    """Name the vendor that may read a model's reasoning again.

    The name includes the model's family, as one gateway serves many vendors.
    """
    maker, slash, name = model.lower().rpartition("/")
    return f"{api} {host} {maker}{slash}{name.partition('-')[0]}"


def shape(messages: Messages, vendor: str, quirks: Quirks) -> Messages:
    present = _start_of_present(messages)
    messages = [
        _with_own_reasoning(each, vendor, quirks, is_old=index < present)
        if each.role == "assistant"
        else _with_usable_files(each, quirks, is_old=index < present)
        for index, each in enumerate(messages)
    ]
    if Quirk.CALLS_AS_TEXT in quirks:
        messages = list(_calls_as_text(messages))
    if Quirk.FILES_AFTER_RESULTS in quirks:
        messages = list(_files_after_results(messages))
    if Quirk.PLAIN_NAMES in quirks:
        messages = [_with_calls(each, map(_with_plain_name, each.tool_calls)) for each in messages]
    if form := next((form for quirk, form in _ID_FORMS.items() if quirk in quirks), None):
        messages = list(_with_ids_of_form(messages, form))
    if Quirk.SIGNATURE_ON_EVERY_CALL in quirks:
        messages = [_with_signature(each) for each in messages]
    if Quirk.NO_SYSTEM_ROLE in quirks:
        messages = [replace(m, role="user") if m.role == "system" else m for m in messages]
    if quirks & {Quirk.NO_SYSTEM_ROLE, Quirk.ALTERNATING_ROLES}:
        messages = _alternating(messages)
    return messages


def _start_of_present(messages: Messages) -> int:
    """The index of the first message in the latest run of messages from the user."""
    start = len(messages)
    while start and messages[start - 1].role != "user":
        start -= 1
    while start and messages[start - 1].role == "user":
        start -= 1
    return start


def _with_own_reasoning(
    message: ChatMessage, vendor: str, quirks: Quirks, *, is_old: bool
) -> ChatMessage:
    # With no vendor, as from a provider class of the site's, the calls' fields may be this one's.
    writer = message.reasoning.vendor if message.reasoning else ""
    if writer not in ("", vendor) or Quirk.NO_CALL_FIELDS in quirks:
        message = _with_calls(message, (replace(call, extra={}) for call in message.tool_calls))
    is_refused = Quirk.NO_REASONING in quirks or (is_old and Quirk.NO_OLD_REASONING in quirks)
    if message.reasoning and (writer != vendor or is_refused):
        return replace(message, reasoning=None)
    return message


def _with_usable_files(message: ChatMessage, quirks: Quirks, *, is_old: bool) -> ChatMessage:
    def is_kept(part: Image | File) -> bool:
        is_refused = (Quirk.NO_IMAGES if isinstance(part, Image) else Quirk.NO_DOCUMENTS) in quirks
        return part.is_required or not (is_refused or (is_old and Quirk.NO_OLD_FILES in quirks))

    return without_files(message, is_kept) if message.images or message.files else message


def note_files_left_out(given: Messages, sent: Messages) -> None:
    """Tell staff of the files in hand that the model did not get."""
    kept = {id(part) for each in sent for part in each.parts}
    for message in given[_start_of_present(given) :]:
        for part in message.parts:
            if id(part) not in kept:
                note_for_staff("left_out_files", part.name or part.content_type)


def _calls_as_text(messages: Messages) -> Iterator[ChatMessage]:
    calls: dict[str, ToolCall] = {}
    for message in messages:
        calls |= {call.id: call for call in message.tool_calls}
        if message.role == "tool" and (call := calls.get(message.tool_call_id)):
            asked = f"{call.name}({json.dumps(call.arguments, ensure_ascii=False)})"
            text = f"{NOT_FROM_USER}\nYou called {asked}, which gave: {message.content}"
            yield ChatMessage("user", text, images=message.images, files=message.files)
        elif not message.tool_calls:
            yield message
        elif message.content.strip():
            yield ChatMessage("assistant", message.content)


def _files_after_results(messages: Messages) -> Iterator[ChatMessage]:
    """Move the files of tools' results into user messages that follow the results.

    Chat Completions takes files only from the user, who may not come between two results.
    """
    waiting: list[ChatMessage] = []
    for message in messages:
        if message.role != "tool":
            yield from waiting
            waiting.clear()
        elif message.images or message.files:
            text = f"{NOT_FROM_USER}\nThe result of {message.name or 'the tool'} came with this."
            waiting.append(ChatMessage("user", text, images=message.images, files=message.files))
            message = replace(message, images=(), files=())
        yield message
    yield from waiting


def _with_calls(message: ChatMessage, calls: Iterator[ToolCall]) -> ChatMessage:
    return replace(message, tool_calls=tuple(calls)) if message.tool_calls else message


def _with_plain_name(call: ToolCall) -> ToolCall:
    """Make a call's name fit any server. A model may call a tool that does not exist."""
    return replace(call, name=re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed")


def _with_ids_of_form(messages: Messages, form: re.Pattern[str]) -> Iterator[ChatMessage]:
    """Replace the call ids that repeat or do not match `form`.

    Each id depends only on those before it, so a provider's cache goes on matching.
    """
    latest: dict[str, str] = {}
    taken: set[str] = set()

    def renamed(call: ToolCall) -> ToolCall:
        new = call.id
        while new in taken or not form.fullmatch(new):
            new = hashlib.sha256(new.encode(errors="replace")).hexdigest()[:9]
        taken.add(new)
        latest[call.id] = new
        return replace(call, id=new)

    for message in messages:
        if message.role == "tool":
            yield replace(message, tool_call_id=latest.get(message.tool_call_id, ""))
        else:
            yield _with_calls(message, map(renamed, message.tool_calls))


def _with_signature(message: ChatMessage) -> ChatMessage:
    """Give an answer's first call a placeholder signature if it has none, as Gemini demands."""
    if not message.tool_calls or "extra_content" in message.tool_calls[0].extra:
        return message
    first, *others = message.tool_calls
    signed = replace(first, extra=first.extra | {"extra_content": NO_SIGNATURE})
    return replace(message, tool_calls=(signed, *others))


def _alternating(messages: Messages) -> list[ChatMessage]:
    """Make the roles alternate, with the assistant neither first nor last."""
    shaped: list[ChatMessage] = []
    for message in messages:
        before = shaped[-1].role if shaped else "system"
        if message.role == "assistant" and before == "system":
            shaped.append(ChatMessage("user", BEGINNING))
        elif message.role == "user" and before == "tool":
            shaped.append(ChatMessage("assistant", NO_REPLY))
        elif message.role == before and before in ("user", "assistant"):
            last = shaped.pop()
            message = replace(
                message,
                content="\n\n".join(filter(None, [last.content, message.content])),
                images=last.images + message.images,
                files=last.files + message.files,
            )
        shaped.append(message)
    if shaped and shaped[-1].role == "assistant":
        shaped.append(ChatMessage("user", CONTINUE))
    return shaped
