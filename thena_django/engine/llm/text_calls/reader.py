"""Finds tool calls that a model wrote as text."""

import re
from collections.abc import Collection, Mapping

from ...messages import ToolCall
from ...support.json_schema import types_of_property
from ...support.scanner import Scanner, ignore, result_of
from ...support.values import clean_text, to_json
from . import markup
from .syntax import (
    Unreadable,
    Untyped,
    WrittenCall,
    find_head,
    read_json,
    read_marked_calls,
    read_plain_calls,
    read_untyped,
)

_FENCED = re.compile(r"```[\w-]*+(.*?)```", re.DOTALL)
_OPENING_FENCE = re.compile(r"```[\w-]*+\s*+")
_JSON_NAME = re.compile(r'"(?:tool_)?name"\s*+:\s*+"(?P<name>[^"]*+)"')
_PLAIN_START = re.compile(
    r'\[?\s*+\{\s*+(?:"type"\s*+:\s*+"function"\s*+,\s*+)?(?:"function"\s*+:\s*+\{\s*+)?'
    r'"name"\s*+:\s*+"([^"]*+)"|\[\s*+([\w.]++)\('
)
_MID_SENTENCE = re.compile(r"(?:[\w,:] |[\"'(\u201c\u2018\u00ab])\Z")
_SENTENCE_GOES_ON = re.compile(r"[.,;:!?)\"'\u201d\u2019\u00bb]| ++([^\W\d_]++)(?![\w.-]*+[\[{(<])")
_REST_OF_TAG = re.compile(r"[^<>\n]{0,80}>")


def rescue_calls(text: str, tool_names: Collection[str]) -> tuple[str, list[ToolCall]]:
    """Split `text` into what comes before its calls, and the calls. With none, it is unchanged.

    What follows a call is dropped: the model wrote it without knowing the result. Given the tools
    by name, an argument written as plain text gets its parameter's type.
    """
    if calls := _read_whole_answer(text, tool_names):
        return "", calls
    before, calls = _read_markup(text, tool_names)
    return (before.strip(), calls) if calls else (text, [])


def unfence(text: str) -> str:
    """The inside of `text`, if all of it is one fenced block."""
    fenced = _FENCED.fullmatch(text.strip())
    return fenced[1] if fenced else text


def _read_whole_answer(text: str, tools: Collection[str]) -> list[ToolCall]:
    """Read bare or fenced calls, which count only if they are the whole answer.

    Inside prose they are examples, and running one could book what nobody asked for.
    """
    blocks = [text := text.strip()]
    if fence := _OPENING_FENCE.match(text):
        if "```" not in text[fence.end() :]:
            blocks = [text[fence.end() :]]
        elif not _FENCED.sub("", text).strip():
            blocks = [block.strip() for block in _FENCED.findall(text)]
    calls: list[ToolCall] = []
    for block in blocks:
        if fence and markup.OPENERS.whole.match(block):
            found = _read_markup(block, tools)[1]
        else:
            found = _read_plain(block, tools)
        if not found:
            return []
        calls += found
    return calls


def _read_plain(block: str, tools: Collection[str]) -> list[ToolCall]:
    """Read calls that have no markup. Only a tool's name tells them from other JSON."""
    if not block.startswith(("{", "[")):
        return []
    try:
        written, end = read_plain_calls(block, 0)
    except Unreadable:
        start = _PLAIN_START.match(block)
        name = start and (start[1] or start[2])
        return [_malformed(name, block)] if name in tools and name and not _is_json(block) else []
    calls = [_as_tool_call(each, tools) for each in written]
    if not any(call.name in tools for call in calls):
        return []
    is_whole = not block[end:].strip("; \n")
    return calls if is_whole else [_malformed(calls[0].name, block)]


def _read_markup(text: str, tools: Collection[str]) -> tuple[str, list[ToolCall]]:
    text = text.replace(markup.MINIMAX_PREFIX, "")
    scanner, first = Scanner(text, has_ended=True), len(text)
    calls: list[ToolCall] = []
    while opener := result_of(scanner.read_until_outside_code(markup.OPENERS, ignore)):
        start = scanner.position - len(opener)
        is_in_sentence = bool(_MID_SENTENCE.search(text, max(start - 2, 0), start))
        tag = None if opener[-1] in ">]" else _REST_OF_TAG.match(text, scanner.position)
        if is_in_sentence and _sentence_goes_on(text, tag.end() if tag else scanner.position):
            continue  # The tag is only mentioned.
        try:
            written, scanner.position = read_marked_calls(text, start)
        except Unreadable:
            calls.append(_malformed(_name_in(text, start, tools), text[start:]))
            return text[: min(first, start)], calls
        if closers := markup.CLOSERS.match(text, scanner.position):
            scanner.position = closers.end()
        if is_in_sentence and _sentence_goes_on(text, scanner.position):
            continue  # The whole call is an example.
        first = min(first, start)
        calls += [_as_tool_call(each, tools) for each in written]
    if calls and text.count("```", 0, first) % 2:
        # In a fence that never closes, it is neither safe to run nor fit to show.
        return text[: text.rindex("```", 0, first)], [_malformed(calls[0].name, text[first:])]
    return text[:first], calls


def _sentence_goes_on(text: str, position: int) -> bool:
    found = _SENTENCE_GOES_ON.match(text, position)
    return bool(found and not (found[1] or "")[:1].isupper())


def _name_in(text: str, start: int, tools: Collection[str]) -> str:
    """The name of the call at `start`, which cannot be read whole."""
    heads = (find_head(text, each.start()) for each in markup.OPENERS.whole.finditer(text, start))
    found = next(filter(None, heads), None) or _JSON_NAME.search(text, start)
    return _tool_name(found["name"], tools) if found else ""


def _tool_name(written: str, tools: Collection[str]) -> str:
    name = written.removeprefix("functions.")
    # Without gpt-oss's special tokens, the name runs into the type of the arguments.
    return name if name in tools else name.removesuffix("json")


def _as_tool_call(written: WrittenCall, tools: Collection[str]) -> ToolCall:
    name = _tool_name(written.name, tools)
    schema = tools[name].spec.parameters if isinstance(tools, Mapping) and name in tools else None
    arguments = {
        key: read_untyped(value, types_of_property(schema, key) if schema else {"string"})
        if isinstance(value, Untyped)
        else value
        for key, value in written.arguments.items()
    }
    return ToolCall(name, to_json(arguments))


def _malformed(name: str, text: str) -> ToolCall:
    """A call that goes back to the model, and not to a customer."""
    return ToolCall(name, malformed_arguments=clean_text(text.strip()))


def _is_json(text: str) -> bool:
    try:
        read_json(text, 0)
    except Unreadable:
        return False
    return True
