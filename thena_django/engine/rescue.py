"""Finds tool calls that a model wrote as text."""

import json
import re
from collections.abc import Collection
from typing import Any

from .messages import ToolCall
from .values import clean_text, to_json

_OPENING_TAG = "<tool_call>"
_TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
_FENCED = re.compile(r"```[\w-]*(.*?)```", re.DOTALL)
_NAME = re.compile(r'"name"\s*:\s*"([^"]*)"')
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_CALL_KEYS = {"name", "id", "type", *_ARGUMENT_KEYS}


def rescue_calls(text: str, tool_names: Collection[str]) -> tuple[str, list[ToolCall]]:
    """The text that remains, and the calls found in it.

    A tag marks a call wherever it stands. Bare or fenced JSON counts only when it is the whole
    answer: inside prose it is an example, and running it could book what nobody asked for.
    """
    blocks, rest = _TAGGED.findall(text), _TAGGED.sub("", text)
    if not (is_tagged := bool(blocks)):
        only_fences = not _FENCED.sub("", text).strip()
        blocks, rest = _FENCED.findall(text) if only_fences else [text], ""
    calls: list[ToolCall] = []
    for block in blocks:
        found = [_as_call(item, tool_names) for item in _parse(block)]
        if is_tagged and not found:
            found = [_as_broken_call(block, tool_names)]
        if not found or None in found:
            return text, []
        calls.extend(call for call in found if call)
    return (rest.strip(), calls) if calls else (text, [])


def unfence(text: str) -> str:
    """The inside of `text`, if all of it is one fenced block."""
    fenced = _FENCED.fullmatch(text.strip())
    return fenced[1] if fenced else text


def start_of_possible_call(text: str) -> int:
    """How much of an unfinished answer is surely not a call, and so can be shown."""
    start = text.lstrip()[:3]
    if start.startswith(("{", "[")) or "```".startswith(start):
        return 0
    if (tag := text.find(_OPENING_TAG)) < 0:
        tag = text.rfind("<", -len(_OPENING_TAG))
        if tag < 0 or not _OPENING_TAG.startswith(text[tag:]):
            return len(text)
    return tag


def _parse(block: str) -> list[Any]:
    try:
        parsed = json.loads(unfence(block))
    except (ValueError, RecursionError):
        return []
    return parsed if isinstance(parsed, list) else [parsed]


def _as_broken_call(block: str, tool_names: Collection[str]) -> ToolCall | None:
    """A tagged call that was cut short goes back to the model, and not to a customer."""
    name = _NAME.search(block)
    if name and name[1] in tool_names:
        return ToolCall(name[1], malformed_arguments=clean_text(block.strip()))
    return None


def _as_call(item: Any, tool_names: Collection[str]) -> ToolCall | None:
    if isinstance(item, dict) and isinstance(item.get("function"), dict):
        item = item["function"]
    if not isinstance(item, dict) or not item.keys() <= _CALL_KEYS:
        return None
    name = item.get("name")
    if not isinstance(name, str) or name not in tool_names:
        return None
    arguments = next((item[key] for key in _ARGUMENT_KEYS if key in item), None) or {}
    if isinstance(arguments, str):
        arguments = next(iter(_parse(arguments)), None)
    return ToolCall(name, to_json(arguments)) if isinstance(arguments, dict) else None
