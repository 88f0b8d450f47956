"""The difference between two texts, by line and then by word. `prompts/diff.html` shows it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

#: Unchanged lines that stay in sight beside a change.
_CONTEXT = 3
#: Matching takes quadratic time. Past so many lines, or words in one change, it is coarser.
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
    is_long = max(len(before), len(after)) > _MAX_MATCHED // 4
    changes = SequenceMatcher(None, before, after, autojunk=is_long).get_opcodes()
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
    removed, added = _whole(before), _whole(after)
    old, new = (_WORD.findall("\n".join(lines)) for lines in (before, after))
    if old and new and max(len(old), len(new)) <= _MAX_MATCHED:
        removed, added = _by_word(old, new) or (removed, added)
    if before:
        yield Passage("removed", removed)
    if after:
        yield Passage("added", added)


def _by_word(old: list[str], new: list[str]) -> tuple[list[Piece], list[Piece]] | None:
    matcher = SequenceMatcher(str.isspace, old, new, autojunk=False)
    removed: list[Piece] = []
    added: list[Piece] = []
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        removed.append(("".join(old[start:end]), tag != "equal"))
        added.append(("".join(new[new_start:new_end]), tag != "equal"))
    shared = sum(len(text) for text, is_changed in added if not is_changed)
    shorter = min(sum(map(len, words)) for words in (old, new))
    return (removed, added) if shared >= _MIN_LIKENESS * shorter else None


def _whole(lines: list[str]) -> list[Piece]:
    return [("\n".join(lines), False)]
