"""Read a table of a document or a sheet. No option says where its header is, so none is guessed.

Rows under a clear header become `Column: value` lines, as in CSV. Others stay as they stand.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ...extract.content import Row

#: A price, a time, a date or a count, but not a year, which may name a column.
_VALUE = re.compile(r"(?!(?:19|20)\d\d$)(?:[A-Z]{0,2}[$€£] ?)?[-+(]?\d[\d.,/:h%€)– -]*")
#: In a table with nothing in bold, these tell a header from a first row such as "Colour | Red".
_COLUMN_NAME = re.compile(
    r"(price|fee|cost|amount|value|total|quantity|qty|stock|hours|time|date|duration|description"
    r"|details|answer|name|product|service|phone|e-?mail|address|pre[çc]o|precio|valor|custo|taxa"
    r"|quantidade|qtde?|estoque|hor[áa]rio|data|prazo|dura[çc][ãa]o|descri[çc][ãa]o|detalhes"
    r"|resposta|nome|produto|servi[çc]o|telefone|endere[çc]o)s?"
    r"( ?\(.{1,12}\)| [A-Z]{0,2}[$€£])?",
    re.I,
)
_UNIT = re.compile(r"|-|\(.{1,12}\)|\[.{1,12}\]|[A-Z]{0,2}[$€£%]|[mck]?[mgl]|min|h")


class Record(NamedTuple):
    """A row under a header."""

    #: The title of its table and of its group of rows, if they have any.
    captions: list[str]
    fields: list[tuple[str, str]]


def read_grid(rows: list[Row]) -> Iterator[Record | str]:
    """Yield a record for each row under a header, and a text for each run of other rows."""
    names: list[str] = []
    lines: list[str] = []
    title = group = ""
    at = 0
    while at < len(rows):
        row, filled = rows[at], _filled(rows[at])
        if _is_header(rows, at, names):
            # The one line above a header is its title. More lines are notes.
            if len(lines) == 1:
                title = lines.pop()
            elif names:
                title = group if len(_filled(_row_above(rows, at))) == 1 else ""
            yield from filter(None, ["\n".join(lines)])
            names, used = _names(rows, at)
            lines, group, at = [], "", at + used
            continue
        at += 1
        if not filled or [" ".join(cell.split()) for cell in row.cells] == names:
            continue
        if not names:
            lines.append(
                " | ".join(row.cells).replace("\n", " ").rstrip(" |") if filled[1:] else filled[0]
            )
        elif len(filled) == 1 and _is_caption(rows, at - 1):
            group = filled[0]
        elif len(filled) == 1 and len(names) > 1 and (row.stands_out or not rows[at - 2].cells):
            yield "\n".join(filter(None, [title, filled[0]]))  # A note, not a row.
        else:
            fields = list(zip(names, row.cells, strict=True))
            yield Record([each for each in (title, group) if each], fields)
    yield from filter(None, ["\n".join(lines)])


def _filled(row: Row) -> list[str]:
    return [cell for cell in row.cells if cell]


def _has_value(row: Row) -> bool:
    return any(map(_VALUE.fullmatch, row.cells))


def _row_above(rows: list[Row], at: int) -> Row:
    return next((row for row in reversed(rows[max(at - 2, 0) : at]) if row.cells), Row([]))


def _rows_below(rows: list[Row], at: int) -> list[Row]:
    return [row for row in rows[at + 1 : at + 12] if len(_filled(row)) > 1]


def _is_caption(rows: list[Row], at: int) -> bool:
    """Return whether a row of one cell names the rows below it."""
    below = next((row for row in rows[at + 1 : at + 3] if row.cells), Row([]))
    if len(_filled(below)) < 2:
        return False
    return rows[at].stands_out or _is_header(rows, rows.index(below, at + 1), ["any"])


def _is_header(rows: list[Row], at: int, names: list[str]) -> bool:
    row, width = rows[at], len(_filled(rows[at]))
    if width < 2 or row.cells == names or (names and _has_value(row) and not row.stands_out):
        return False
    if not (below := _rows_below(rows, at)):
        return False
    is_marked = row.stands_out and not all(each.stands_out for each in below)
    above_numbers = any(
        sum(bool(_VALUE.fullmatch(each.cells[column])) for each in below) * 2 >= len(below)
        for column, cell in enumerate(row.cells)
        if cell and not _VALUE.fullmatch(cell)
    )
    if names:  # A second table, which a gap or a title sets apart from the first.
        has_title = len(_filled(_row_above(rows, at))) == 1 and not _has_value(row)
        is_apart = has_title or not rows[at - 1].cells
        is_wordy = has_title and above_numbers and not rows[at - 2].cells
        return is_apart and not _has_value(row) and (is_marked or is_wordy)
    if is_marked:
        return not _has_value(row) or width > 2
    # A narrow row above a wide table is a note, such as who made it. A corner may be empty.
    is_wide = width >= max(len(_filled(each)) for each in below) - (not row.cells[0])
    is_first = not any(len(_filled(each)) >= width for each in rows[max(at - 12, 0) : at])
    follows_notes = 0 < at < 8 and not rows[at - 1].cells and bool(rows[at + 1].cells)
    is_set_apart = not rows[at + 1].cells and not _has_value(below[0]) and len(below) > 1
    if (
        _has_value(row)
        or not (is_first or follows_notes)
        or (is_set_apart and _has_value(below[1]))
    ):
        return False
    is_named = [bool(_COLUMN_NAME.fullmatch(cell)) for cell in _filled(row)]
    if width == 2:
        return is_wide and is_named[1]
    return above_numbers or (is_wide and any(is_named))


def _names(rows: list[Row], at: int) -> tuple[list[str], int]:
    """Return the columns' names, and how many rows they take: two with merged cells or units."""
    tiers = rows[at : at + 1]
    is_merged = any(left and left == right for left, right in pairwise(rows[at].cells))
    lower = rows[at + 1]
    if lower.cells and is_merged and (lower.stands_out or not _has_value(lower)):
        tiers.append(lower)
    elif lower.cells and all(map(_UNIT.fullmatch, lower.cells)):
        tiers.append(Row([cell.strip("-") for cell in lower.cells]))
    columns = zip(*(tier.cells for tier in tiers), strict=True)
    return [" ".join(" ".join(dict.fromkeys(parts)).split()) for parts in columns], len(tiers)
