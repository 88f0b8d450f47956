"""The difference between two texts, by line and then by word. `parts/diff.html` shows it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

#: Unchanged lines that stay in sight beside a change.
_CONTEXT = 3
#: Matching takes quadratic time. Past so many lines, or words and spaces, it is not tried.
_MAX_MATCHED = 2_000
#: Below this likeness a passage was rewritten, and the words that it shares are only noise.
_MIN_LIKENESS = 0.4
_WORD = re.compile(r"\w+|\s+|.")

#: A piece of text, and whether it is marked as changed.
Piece = tuple[str, bool]


@dataclass(frozen=True)
class Passage:
    kind: Literal["same", "folded", "removed", "added"]
    pieces: Sequence[Piece]
    lines: int = 0


def compare(old: str, new: str) -> list[Passage]:
    """Return the passages of both texts in order, or [] if the texts are the same."""
    if old == new:
        return []
    before, after = (text.split("\n") if text else [] for text in (old, new))
    if max(len(before), len(after)) > _MAX_MATCHED:
        return list(_changed(before, after))
    changes = SequenceMatcher(None, before, after).get_opcodes()
    passages: list[Passage] = []
    for index, (tag, start, end, new_start, new_end) in enumerate(changes):
        if tag == "equal":
            passages += _unchanged(before[start:end], index == 0, index == len(changes) - 1)
        else:
            passages += _changed(before[start:end], after[new_start:new_end])
    return passages


def _unchanged(lines: list[str], is_first: bool, is_last: bool) -> Iterator[Passage]:
    start, end = 0 if is_first else _CONTEXT, len(lines) - (0 if is_last else _CONTEXT)
    if end - start <= _CONTEXT:
        yield Passage("same", _whole(lines))
        return
    if start:
        yield Passage("same", _whole(lines[:start]))
    yield Passage("folded", _whole(lines[start:end]), end - start)
    if lines[end:]:
        yield Passage("same", _whole(lines[end:]))


def _changed(before: list[str], after: list[str]) -> Iterator[Passage]:
    removed, added = compare_words("\n".join(before), "\n".join(after))
    if before:
        yield Passage("removed", removed)
    if after:
        yield Passage("added", added)


def compare_words(old: str, new: str) -> tuple[list[Piece], list[Piece]]:
    """Return each text in pieces, with the words marked that the other lacks.

    Texts that are very long, or have little in common, come back whole and unmarked.
    """
    whole = [(old, False)], [(new, False)]
    before, after = _WORD.findall(old), _WORD.findall(new)
    if not (old and new) or max(len(before), len(after)) > _MAX_MATCHED:
        return whole
    removed: list[Piece] = []
    added: list[Piece] = []
    changes = SequenceMatcher(str.isspace, before, after).get_opcodes()
    for tag, start, end, new_start, new_end in changes:
        removed.append(("".join(before[start:end]), tag != "equal"))
        added.append(("".join(after[new_start:new_end]), tag != "equal"))
    shared = sum(len(text) for text, is_changed in added if not is_changed)
    return (removed, added) if shared >= _MIN_LIKENESS * min(len(old), len(new)) else whole


def _whole(lines: list[str]) -> list[Piece]:
    return [("\n".join(lines), False)]
