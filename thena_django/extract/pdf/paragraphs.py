"""Turns a page's lines into headings, paragraphs and tables that have no rules."""

import re
from collections import Counter
from itertools import pairwise

from ..content import LOWEST_LEVEL, Block, may_be_heading
from .layout import Box, Line
from .tables import unruled_table

#: Text that is so much larger than the body's is a heading.
_LARGER = 1.14
_MAX_HEADING_LENGTH = 150
_WORD = re.compile(r"\w+(?:-\w+)*")
_BROKEN_WORD = re.compile(r"([^\W\d]+)-$")
_ITEM = re.compile(r"(•|[-–]|\d{1,2}[.)]) ")


class Typography:
    """What the whole document says of its sizes and its hyphens."""

    def __init__(self, pages: list[list[Line]]) -> None:
        boxes = [box for lines in pages for line in lines for box in line]
        sizes: Counter[float] = Counter()
        for box in boxes:
            sizes[box.size] += len(box.text)
        body = max(sizes, key=sizes.__getitem__, default=0)
        self._larger = sorted((size for size in sizes if size > body * _LARGER), reverse=True)
        self._words = {word for box in boxes for word in _WORD.findall(box.text.lower())}
        votes = Counter(self._is_one_word(a.text, b.text) for a, b in pairwise(boxes))
        self._hyphenates = votes[True] > votes[False]

    def level_of(self, text: str, first: Box, is_bold: bool) -> int:
        if first.size in self._larger and len(text) <= _MAX_HEADING_LENGTH and text[-1] != ".":
            return min(self._larger.index(first.size) + 1, LOWEST_LEVEL - 1)
        return LOWEST_LEVEL if is_bold and may_be_heading(text) else 0

    def run_on(self, text: str, more: str) -> str:
        """Join a line to the text above it, and mend a word that was broken between them."""
        if not re.search(r"\w-$", text[-2:]):
            return f"{text} {more}"
        is_one_word = self._is_one_word(text, more)
        if is_one_word is None:
            is_one_word = self._hyphenates and more[0].islower() and text[-2].isalpha()
        return text[:-1] + more if is_one_word else text + more

    def _is_one_word(self, text: str, more: str) -> bool | None:
        if text.endswith("-") and (end := _WORD.match(more.lower())):
            start = _BROKEN_WORD.search(text[-40:].lower())
            if start and f"{start[1]}-{end[0]}" in self._words:
                return False
            if start and start[1] + end[0] in self._words:
                return True
        return None


def blocks_of(lines: list[Line], typography: Typography) -> list[Block]:
    blocks: list[Block] = []
    prose: list[Box] = []
    at = 0
    while at < len(lines):
        line = lines[at]
        rows, used = (line[0].rows, 1) if line[0].rows else unruled_table(lines, at)
        if rows:
            blocks += [*_paragraphs(prose, typography), Block(rows=rows)]
            prose = []
        else:
            text, is_bold = " ".join(box.text for box in line), all(box.is_bold for box in line)
            prose.append(line[0]._replace(right=line[-1].right, text=text, is_bold=is_bold))
        at += used
    return blocks + _paragraphs(prose, typography)


def _paragraphs(lines: list[Box], typography: Typography) -> list[Block]:
    # Double-spaced text has a wide gap under every line.
    gaps = sorted(b.top - a.bottom for a, b in pairwise(lines) if b.text[0].islower())
    usual_gap = max(gaps[len(gaps) // 2], 0) if gaps else None
    groups: list[list[Box]] = []
    for line in lines:
        if groups and _continues(groups[-1], line, usual_gap):
            groups[-1].append(line)
        else:
            groups.append([line])
    blocks = []
    for group in groups:
        text, right = group[0].text, max(line.right for line in group)
        for above, line in pairwise(group):
            is_wrapped = _is_wrapped(above, line, right)
            text = typography.run_on(text, line.text) if is_wrapped else f"{text}\n{line.text}"
        level = typography.level_of(text, group[0], all(line.is_bold for line in group))
        blocks.append(Block(text.replace("\n", " ") if level else text, level))
    return blocks


def _continues(group: list[Box], line: Box, usual_gap: float | None) -> bool:
    above = group[-1]
    room = line.size * 0.6 if usual_gap is None else usual_gap + line.size * 0.3
    if abs(above.size - line.size) > 0.5 or not -line.size < line.top - above.bottom <= room:
        return False
    return above.is_bold == line.is_bold or line.text[0].islower()


def _is_wrapped(above: Box, line: Box, right: float) -> bool:
    """Return whether the line above ended for want of room, and not by its author's choice."""
    if _ITEM.match(line.text):
        return False
    next_word = (len(line.text.split()[0]) + 1) * line.size * 0.6
    is_full = len(above.text) > 45 and above.right + next_word > right
    return is_full or line.text[0].islower() or above.text.endswith("-")
