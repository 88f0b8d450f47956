"""Puts a page's boxes in reading order."""

from collections.abc import Iterable
from typing import NamedTuple

from ..content import Row

#: Columns of prose are told from a table's by their many long lines.
_PROSE_LENGTH, _PROSE_LINES, _PROSE_SHARE = 22, 4, 0.6


class Box(NamedTuple):
    """A word, a run of words with no wide gap, or a ruled table."""

    left: float
    right: float
    top: float
    bottom: float
    text: str = ""
    size: float = 0
    is_bold: bool = False
    rows: list[Row] | None = None

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2


#: Boxes side by side, from left to right.
Line = list[Box]


def side_by_side(boxes: Iterable[Box]) -> list[Line]:
    lines: list[Line] = []
    for box in sorted(boxes, key=lambda box: box.middle):
        first = lines[-1][0] if lines and lines[-1][0].text and box.text else None
        if first and box.middle - first.middle < max(box.size, first.size) / 2:
            lines[-1].append(box)
        else:
            lines.append([box])
    return [sorted(line, key=lambda box: box.left) for line in lines]


def lines_of(boxes: list[Box]) -> list[Line]:
    """Return the lines from top to bottom, and one column of prose after another."""
    if (gutter := _find_gutter(boxes)) is None:
        return side_by_side(boxes)
    lines: list[Line] = []
    band: list[Box] = []
    for line in [*side_by_side(boxes), []]:
        if line and not any(box.left < gutter < box.right for box in line):
            band += line
            continue
        left = [box for box in band if box.right <= gutter]
        right = [box for box in band if box.right > gutter]
        if _is_prose(left, 2) and _is_prose(right, 2):
            lines += lines_of(left) + lines_of(right)
        else:
            lines += side_by_side(band)
        lines += [line] if line else []
        band = []
    return lines


def _find_gutter(boxes: list[Box]) -> float | None:
    starts = {int(box.left) - 1 for box in boxes if len(box.text) >= _PROSE_LENGTH}
    gutters = [
        x
        for x in sorted(starts)
        if _is_prose([box for box in boxes if box.right <= x], _PROSE_LINES)
        and _is_prose([box for box in boxes if box.left >= x], _PROSE_LINES)
    ]
    return min(gutters, key=lambda x: sum(b.left < x < b.right for b in boxes), default=None)


def _is_prose(boxes: list[Box], at_least: int) -> bool:
    long = [box.text for box in boxes if len(box.text) >= _PROSE_LENGTH]
    # A table's long cells each begin a sentence, and the lines of a paragraph seldom do.
    runs_on = sum(not text[0].isupper() and not text[0].isdigit() for text in long)
    return len(long) >= max(at_least, _PROSE_SHARE * len(boxes)) and runs_on * 3 >= len(long)
