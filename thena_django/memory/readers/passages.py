"""The passage type, and helpers that build passages for every reader."""

from collections.abc import Iterable
from typing import NamedTuple

from ...engine.errors import InvalidInput
from ...engine.support.chunks import chunks

#: Best first: a line, a sentence, a word. Changing them would replace stored passages.
_BREAKS = (r"\n", r"(?<=[.!?;])\s|(?<=[。！？])", r"\s")


class Passage(NamedTuple):
    """The text of one dataset entry, and its source."""

    text: str
    #: Empty for the file's own name.
    source: str = ""


class Unreadable(InvalidInput):
    """A file cannot be read, or not without guessing."""


def split_with_title(title: str, body: str, length: int) -> list[str]:
    """Split `body` into pieces that each begin with `title` and fit in `length` characters."""
    if len(whole := f"{title}\n{body}".strip()) <= length:
        return [whole] if whole else []
    if len(title) > length // 2:
        return list(chunks(whole, length, _BREAKS))
    pieces = chunks(body, length - len(title) - 1, _BREAKS)
    return [f"{title}\n{piece}".strip() for piece in pieces]


def format_fields(pairs: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{name}: {value}" if name else value for name, value in pairs if value]
