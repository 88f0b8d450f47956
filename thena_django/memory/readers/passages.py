"""The passage type, and helpers that build passages for every reader."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...engine.errors import InvalidInput
from ...engine.support.chunks import chunks

PASSAGE_LENGTH = 800
#: No embedder reads less, and shorter pieces would say nothing.
_SHORTEST = 40
#: Best first: a line, a sentence, a word. Changing them would replace stored passages.
_BREAKS = (r"\n", r"(?<=[.!?;])\s|(?<=[。！？])", r"\s")
_NAMING_FIELD = re.compile(
    r"[^:]*(name|nome|nombre|t[ií]t(le|ulo)|produ[ct]|servi[cç])[^:]*: ", re.I
)


class Passage(NamedTuple):
    """The text of one dataset entry, and where it is from."""

    text: str
    #: Empty for the file's own name.
    source: str = ""
    title: str = ""
    page: int | None = None
    url: str = ""


class Size(NamedTuple):
    """How much a passage may hold."""

    length: int = PASSAGE_LENGTH
    #: Whether the embedder reads a text to its end.
    fits: Callable[[str], bool] = lambda text: True


class Unreadable(InvalidInput):
    """A file cannot be read, or not without guessing."""


def split_with_title(title: str, body: str, size: Size) -> list[str]:
    """Split `body` into pieces that each begin with `title` and are within `size`."""
    length = size.length
    while True:
        pieces = _split_by_length(title, body, length)
        if length <= _SHORTEST or all(map(size.fits, pieces)):
            return pieces
        length = min(length, max(map(len, pieces))) * 4 // 5


def _split_by_length(title: str, body: str, length: int) -> list[str]:
    if len(whole := f"{title}\n{body}".strip()) <= length:
        return [whole] if whole else []
    if len(title) > length // 2:
        return list(chunks(whole, length, _BREAKS))
    pieces = chunks(body, length - len(title) - 1, _BREAKS)
    return [f"{title}\n{piece}".strip() for piece in pieces]


def split_record(title: str, fields: list[str], size: Size) -> list[str]:
    """Split a row's fields into pieces that each begin with the short fields that name it."""
    if len(whole := split_with_title(title, "\n".join(fields), size)) <= 1:
        return whole
    room = max(map(len, whole)) // 3 - len(title)
    naming: set[int] = set()
    likeliest = sorted(enumerate(fields), key=lambda each: not _NAMING_FIELD.match(each[1]))
    for at, field in likeliest:
        if len(field) < room and "\n" not in field and len(naming) < 3:
            naming.add(at)
            room -= len(field) + 1
    head = "\n".join([title, *(fields[at] for at in sorted(naming))]).strip()
    rest = (field for at, field in enumerate(fields) if at not in naming)
    return split_with_title(head, "\n".join(rest), size)


def format_fields(pairs: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{name}: {value}" if name else value for name, value in pairs if value]
