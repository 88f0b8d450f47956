"""Finds tables that have no rules, by how their cells line up."""

from ..content import Row
from .layout import Box, Line

#: A column's left and right edge.
Span = tuple[float, float]


def unruled_table(lines: list[Line], start: int) -> tuple[list[Row] | None, int]:
    """Return the table that begins at a line, if one does, and how many lines were used."""
    taken = _lines_of_table(lines[start:]) if len(lines[start]) > 1 else []
    if len(full := [line for line in taken if len(line) > 1]) < 2:
        return None, 1
    columns = _columns([box for line in full for box in line])
    rows: list[Row] = []
    # A centred header need not overlap the cells below it.
    if len(below := _columns([box for line in full[1:] for box in line])) == len(full[0]):
        columns, rows = below, [Row([box.text for box in full[0]], _is_bold(full[0]))]
    for line in taken[len(rows) :]:
        cells = [""] * len(columns)
        for box in line:
            at = min(range(len(columns)), key=lambda at: _distance(box, columns[at]))
            cells[at] = f"{cells[at]} {box.text}".strip()
        if len(line) == 1 and (not line[0].is_bold or not cells[0]):
            pairs = zip(rows[-1].cells, cells, strict=True)
            rows[-1].cells[:] = (" ".join(pair).strip() for pair in pairs)
        else:
            rows.append(Row(cells, _is_bold(line)))
    return rows, len(taken)


def _lines_of_table(lines: list[Line]) -> list[Line]:
    taken, columns = lines[:1], _columns(lines[0])
    for at, line in enumerate(lines[1:], 1):
        first, gap = line[0], line[0].top - taken[-1][0].bottom
        wider = _columns([*(Box(*span, 0, 0) for span in columns), *line])
        if first.rows or gap > 3 * first.size or len(wider) < max(len(columns), len(line)):
            break
        if len(line) == 1 and _names_a_group(first, taken[0], lines[at + 1 : at + 2]):
            taken.append(line)
            continue
        if len(line) == 1 and (len(wider) > len(columns) or not _wraps(first, gap, columns)):
            break
        taken.append(line)
        columns = wider
    return taken


def _is_bold(line: Line) -> bool:
    return all(box.is_bold for box in line)


def _distance(box: Box, column: Span) -> float:
    return max(column[0] - box.left, box.left - column[1], 0)


def _names_a_group(box: Box, header: Line, following: list[Line]) -> bool:
    """Return whether a bold box that is alone on its line parts the rows under one header."""
    goes_on = any(len(line) > 1 and not _is_bold(line) for line in following)
    return goes_on and box.is_bold and _is_bold(header) and box.size <= header[0].size


def _wraps(box: Box, gap: float, columns: list[Span]) -> bool:
    """Return whether a box that is alone on its line is the rest of the cell above."""
    return gap < box.size * 0.6 and (box.left > columns[0][1] or box.text[0].islower())


def _columns(boxes: list[Box]) -> list[Span]:
    columns: list[Span] = []
    for box in sorted(boxes, key=lambda box: box.left):
        if columns and box.left <= columns[-1][1]:
            columns[-1] = (columns[-1][0], max(columns[-1][1], box.right))
        else:
            columns.append((box.left, box.right))
    return columns
