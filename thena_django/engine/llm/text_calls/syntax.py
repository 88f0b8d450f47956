"""Reads the calls at one place in a text: as JSON, as Python, or in a model's own markup."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from . import markup

_DECODER = json.JSONDecoder(strict=False)
_SPACE = re.compile(r"\s*")
_SEPARATOR = re.compile(r"[\s;,]*")
_FENCE = re.compile(r"(?:```[\w-]*+\s*+)?")
_PYTHON_START = re.compile(r"\[?\s*+[\w.]++\(")
_PYTHON_END = re.compile(r"\)\s*+\]?(?=\s*+(?:<[/|]|```|\Z))")
_GEMMA_PART = re.compile(
    r'\s*+(?:(?P<quote><\|"\|>|<escape>)(?P<text>.*?)(?P=quote)|(?P<string>"(?:\\.|[^"\\])*+")'
    r'|(?P<mark>[][{}:,])|(?P<bare>[^][{}:,<"]++))',
    re.DOTALL,
)


class Unreadable(Exception):
    """The text is cut short, or is in no form that we know."""


class Untyped(str):
    """An argument from a form that writes a number and a string alike."""


@dataclass(frozen=True)
class WrittenCall:
    name: str
    arguments: dict[str, Any]


def read_marked_calls(text: str, start: int) -> tuple[list[WrittenCall], int]:
    """The calls at the opener at `start`, and where they end."""
    while not (head := find_head(text, start)):
        if not (section := markup.SECTION_START.match(text, start)):
            raise Unreadable
        start = section.end()
        if not markup.OPENERS.whole.match(text, start):
            return read_plain_calls(text, _skip(_FENCE, text, start))
    arguments, end = _read_arguments(text, _skip(_SPACE, text, head.end()))
    return [WrittenCall(head["name"], arguments)], end


def find_head(text: str, start: int) -> re.Match[str] | None:
    return next(filter(None, (head.match(text, start) for head in markup.HEADS)), None)


def read_plain_calls(text: str, start: int) -> tuple[list[WrittenCall], int]:
    """The calls in JSON or Python at `start`, and where they end."""
    if _PYTHON_START.match(text, start):
        return _read_python(text, start)
    calls: list[WrittenCall] = []
    while True:
        value, end = read_json(text, start)
        calls += map(_as_call, value if isinstance(value, list) and value else [value])
        # Llama puts semicolons between calls, and other models a new line.
        if not text.startswith("{", start := _skip(_SEPARATOR, text, end)):
            return calls, end


def read_json(text: str, start: int) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        raise Unreadable from None


def _as_call(item: Any) -> WrittenCall:
    if isinstance(item, dict) and isinstance(item.get("function"), dict):
        item = item["function"]
    if not isinstance(item, dict) or not item.keys() <= markup.CALL_KEYS:
        raise Unreadable
    name = next((item[key] for key in markup.NAME_KEYS if key in item), None)
    arguments = next((item[key] for key in markup.ARGUMENT_KEYS if key in item), None) or {}
    if isinstance(arguments, str):
        arguments = read_json(arguments.strip(), 0)[0]
    if not isinstance(name, str) or not isinstance(arguments, dict):
        raise Unreadable
    return WrittenCall(name, arguments)


def _read_python(text: str, start: int) -> tuple[list[WrittenCall], int]:
    """Read calls such as Llama's `[book(slot_id=4)]`. They are parsed, and never evaluated."""
    if not (end := _PYTHON_END.search(text, start)):
        raise Unreadable
    try:
        tree = ast.parse(text[start : end.end()], mode="eval").body
        nodes = tree.elts if isinstance(tree, ast.List) else [tree]
        return [_as_python_call(node) for node in nodes], end.end()
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise Unreadable from None


class _JsonConstants(ast.NodeTransformer):
    """Turns `true` and `null`, which models write in Python too, into constants."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(json.loads(node.id))


def _as_python_call(node: ast.expr) -> WrittenCall:
    if not isinstance(node, ast.Call) or node.args:
        raise Unreadable
    arguments = {
        str(each.arg): ast.literal_eval(_JsonConstants().visit(each.value))
        for each in node.keywords
    }
    return WrittenCall(ast.unparse(node.func), arguments)


def _read_arguments(text: str, start: int) -> tuple[dict[str, Any], int]:
    if not text.startswith("{", start):
        return _read_parameter_tags(text, start)
    try:
        return _read_gemma_object(text, start)
    except (ValueError, RecursionError):
        raise Unreadable from None


def _read_parameter_tags(text: str, position: int) -> tuple[dict[str, Any], int]:
    arguments: dict[str, Any] = {}
    # Without its closing tag, a call may have been cut between two arguments.
    while not (end := markup.CALL_END.match(text, position)):
        for tags in markup.PARAMETERS:
            if opening := tags.opening.match(text, position):
                break
        else:
            raise Unreadable
        key = opening["key"].strip()
        closing = re.compile(tags.closing.replace("{key}", key)).search(text, opening.end())
        # Where a closing tag was left out, the value would swallow the next argument.
        if not closing or _holds_parameter(value := text[opening.end() : closing.start()]):
            raise Unreadable
        arguments[key] = Untyped(value.removeprefix("\n").removesuffix("\n"))
        position = closing.end()
    return arguments, end.end()


def _holds_parameter(value: str) -> bool:
    return any(tag in value for tag in ("<parameter", "parameter name=", "<arg_key>"))


def _read_gemma_object(text: str, position: int) -> tuple[dict[str, Any], int]:
    """Read JSON, or Gemma's likeness of it, whose keys are bare and whose quotes are tokens."""
    if text.startswith('"', _skip(_SPACE, text, position + 1)):
        return read_json(text, position)
    parts: list[str] = []
    depth = 0
    untyped: dict[str, Untyped] = {}
    while part := _GEMMA_PART.match(text, position):
        position = part.end()
        if part["bare"] and text.startswith(":", position):
            parts.append(json.dumps(part["bare"].strip()))
        elif part["bare"] and depth == 1 and parts[-1] == ":":
            untyped[json.loads(parts[-2])] = Untyped(part["bare"].strip())
            parts.append("null")
        else:
            parts.append(json.dumps(part["text"]) if part["quote"] else part[0].strip())
        depth += (part["mark"] in ("{", "[")) - (part["mark"] in ("}", "]"))
        if not depth:
            return json.loads("".join(parts), strict=False) | untyped, position
    raise Unreadable


def read_untyped(text: str, types: set[str]) -> Any:
    """The value that `text` means for a parameter that may have these JSON types."""
    word = text.strip()
    if "null" in types and word in ("null", "None"):
        return None
    if "string" not in types:
        with suppress(ValueError, RecursionError):
            return json.loads(word.lower() if word in ("True", "False") else word, strict=False)
    return str(text)


def _skip(pattern: re.Pattern[str], text: str, start: int) -> int:
    return found.end() if (found := pattern.match(text, start)) else start
