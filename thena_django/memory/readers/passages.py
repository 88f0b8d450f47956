"""What a file is read into, and how long text is cut."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...engine.errors import InvalidInput

# From the best place to cut to the worst: a line's end, a sentence's, a word's.
_BREAKS = [re.compile(each) for each in (r"\n", r"(?<=[.!?;])\s|(?<=[。！？])", r"\s")]


class Passage(NamedTuple):
    text: str
    #: Empty for the file's own name.
    source: str = ""


class Unreadable(InvalidInput):
    """A file cannot be read, or not without guessing."""


def titled(title: str, body: str, length: int) -> list[str]:
    """`body` in pieces that each begin with `title` and have at most `length` characters."""
    if len(whole := f"{title}\n{body}".strip()) <= length:
        return [whole] if whole else []
    if len(title) > length // 2:
        return list(_cut(whole, length))
    return [f"{title}\n{piece}".strip() for piece in _cut(body, length - len(title) - 1)]


def as_fields(pairs: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{name}: {value}" if name else value for name, value in pairs if value]


def _cut(text: str, length: int) -> Iterator[str]:
    start = 0
    while len(text) - start > length:
        end = _last_break(text, start + length // 3, start + length)
        if piece := text[start:end].strip():
            yield piece
        start = end
    if piece := text[start:].strip():
        yield piece


def _last_break(text: str, earliest: int, latest: int) -> int:
    for pattern in _BREAKS:
        if found := list(pattern.finditer(text, earliest, latest)):
            return found[-1].end()
    return latest
