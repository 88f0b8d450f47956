"""Gathers a page's letters into runs of words and ruled tables."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from ..content import Cell, lay_out, tidy
from .layout import Box, Line, side_by_side

#: In font sizes: the gap that parts two words, and the one that parts two cells.
_WORD_GAP, _CELL_GAP = 0.15, 0.9
_BOLD = re.compile(r"bold|black|heavy|-medi$|cmbx", re.I)
_UNMAPPED = re.compile(r"\(cid:\d+\)")
_BULLET = re.compile(r"[•◦▪■●·\uf0a7\uf0b7\uf0d8\uf0fc]|\(cid:127\)")
_MARKER = re.compile(r"•|\d{1,2}(\.\d{1,2})*[.)]|[a-z][.)]")
_RIGHT_TO_LEFT = re.compile("[\u05d0-\u05ea\u0621-\u064a\ufb1d-\ufdff\ufe70-\ufefc]")


def boxes_of(page: Any) -> list[Box]:
    """Return what the page says, or nothing if its fonts do not tell which letters they draw."""
    if sum(char["text"].startswith("(cid:") for char in page.chars) * 2 >= len(page.chars):
        return []
    once = _without_overprints(page)
    found = once.extract_words(x_tolerance_ratio=_WORD_GAP, return_chars=True)
    words = [word for each in found if each["upright"] and (word := _word(each)).text]
    boxes = []
    for table in page.find_tables():
        if ruled := _ruled_table(table, words):
            boxes.append(ruled)
            words = [word for word in words if not _is_inside(word, table.bbox)]
    boxes += [run for line in side_by_side(words) for run in _runs(line)]
    # Text that is turned on its side has no place in the layout, so it comes last.
    turned = page.filter(lambda each: each.get("upright") is False)
    if text := tidy(
        turned.extract_text(use_text_flow=True, line_dir_rotated="ltr", y_tolerance=50)
    ):
        boxes.append(Box(0, 0, page.height * 2, page.height * 2, text))
    return boxes


def _without_overprints(page: Any) -> Any:
    """Drop letters that were printed twice to look bold. `dedupe_chars` takes quadratic time."""
    places: defaultdict[tuple[str, int], list[float]] = defaultdict(list)
    repeats = set()
    for char in page.chars:
        text, top, left = char["text"], round(char["top"]), char["x0"]
        near = (each for row in (top - 1, top, top + 1) for each in places[text, row])
        if any(abs(each - left) < char["size"] / 10 for each in near):
            repeats.add(id(char))
        places[text, top].append(left)
    return page.filter(lambda each: id(each) not in repeats)


def _word(found: dict[str, Any]) -> Box:
    text, chars = found["text"], found["chars"]
    text = "•" if _BULLET.fullmatch(text) else _UNMAPPED.sub("", text)
    if _RIGHT_TO_LEFT.search(text):  # Letters are stored as they are drawn, from the left.
        text = unicodedata.normalize("NFKC", "".join(char["text"] for char in reversed(chars)))
    # TeX draws an accent apart from its letter.
    text = re.sub(r"([´˜ˆ¨])([aeioun])|(¸)(c)", _with_accent, text.replace("c¸", "ç"), flags=re.I)
    size = round(max(char["size"] for char in chars) * 2) / 2
    is_bold = all(_BOLD.search(str(char["fontname"])) for char in chars)
    return Box(found["x0"], found["x1"], found["top"], found["bottom"], tidy(text), size, is_bold)


def _with_accent(found: re.Match[str]) -> str:
    accent, letter = filter(None, found.groups())
    return str(letter) + "\u0301\u0303\u0302\u0308\u0327"["´˜ˆ¨¸".index(accent)]


def _runs(line: Line) -> Iterator[Box]:
    run = line[:1]
    for word in line[1:]:
        follows_marker = len(run) == 1 and _MARKER.fullmatch(run[0].text)
        if word.left - run[-1].right > word.size * (3 if follows_marker else _CELL_GAP):
            yield _join(run)
            run = []
        run.append(word)
    yield _join(run)


def _join(words: list[Box]) -> Box:
    texts = [word.text for word in words]
    if sum(bool(_RIGHT_TO_LEFT.search(text)) for text in texts) * 2 > len(texts):
        texts.reverse()
    return Box(
        words[0].left,
        words[-1].right,
        min(word.top for word in words),
        max(word.bottom for word in words),
        re.sub(r"( ?\.){4,} ?", " … ", " ".join(texts)),
        Counter(word.size for word in words).most_common(1)[0][0],
        all(word.is_bold for word in words),
    )


def _is_inside(word: Box, area: tuple[float, ...]) -> bool:
    left, top, right, bottom = area
    return left <= (word.left + word.right) / 2 < right and top <= word.middle < bottom


def _ruled_table(table: Any, words: list[Box]) -> Box | None:
    """Return the table, unless its rules are a mere frame or part only its rows or columns."""
    lefts, tops = (sorted({area[side] for area in table.cells}) for side in (0, 1))
    words = [word for word in words if _is_inside(word, table.bbox)]
    cells, heights, placed = [], [], 0
    for area in table.cells:
        inside = [word for word in words if _is_inside(word, area)]
        if lines := [_join(line) for line in side_by_side(inside)]:
            left, top, right, bottom = area
            cell = Cell(
                tops.index(top),
                lefts.index(left),
                " ".join(line.text for line in lines),
                all(line.is_bold for line in lines),
                sum(top <= each < bottom - 1 for each in tops),
                sum(left <= each < right - 1 for each in lefts),
            )
            cells.append(cell)
            heights += [len(lines)] if cell.row else []
            placed += len(inside)
    rows = [row for row in lay_out(cells) if row.cells]
    if len(rows) < 2 or len(rows[0].cells) < 2 or placed < len(words):
        return None
    if len(rows) == 2 and min(heights) > 1 and len(set(heights)) == 1:
        return None
    left, top, right, bottom = table.bbox
    return Box(left, right, top, bottom, rows=rows)
