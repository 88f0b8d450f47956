"""Read CSV, as spreadsheets save it, into a passage for each row. Values stay as written."""

import csv
import io
import re
from collections import Counter
from typing import NamedTuple

from .passages import Passage, Size, Unreadable, format_fields, split_record

DELIMITERS = "\t;|,"
_DECLARED = re.compile(r'\A"?sep=(.)"?\n', re.IGNORECASE)
# A price, a date or a count, but not a year, which may name a column.
_VALUE = re.compile(r"(?!(?:19|20)\d\d$)(?:[A-Z]{0,2}[$€£] ?)?-?\d[\d.,/: -]*")
# Nothing, a rule, or the fence around a table that was copied from a chat.
_FILLER = re.compile(r"[-_=*.]*|```\w*")
_WAY_OUT = "Add a header, or say where it is with --header-line."


class _Row(NamedTuple):
    line: int
    #: By column, without the empty ones.
    cells: dict[int, str]
    width: int
    follows_a_blank: bool


def read_csv(text: str, size: Size, header_line: int | None = None) -> list[Passage]:
    delimiters, skipped = DELIMITERS, (header_line or 1) - 1
    if declared := _DECLARED.match(text):
        delimiters, skipped = declared[1], max(skipped, 1)
    # Blanked, not dropped, so that errors name the file's own lines.
    text = "\n" * skipped + "\n".join(text.split("\n")[skipped:])
    delimiter = max(delimiters, key=lambda each: _score_delimiter(text, each))
    if not (rows := _rows(text, delimiter, strict=True)):
        return []
    header, *body = rows if header_line else _drop_preamble(rows)
    return [
        Passage(each)
        for row in body
        if row.cells != header.cells  # Printed reports repeat it on each page.
        for each in _format_row(row, header, size)
    ]


def _rows(text: str, delimiter: str, *, strict: bool) -> list[_Row]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    rows, line, follows_a_blank = [], 1, False
    try:
        for values in reader:
            cells = {column: each.strip() for column, each in enumerate(values) if each.strip()}
            is_blank = bool(_FILLER.fullmatch("".join(cells.values())))
            if not is_blank:
                rows.append(_Row(line, cells, len(values), follows_a_blank))
            line, follows_a_blank = reader.line_num + 1, is_blank
    except csv.Error as error:
        if strict:
            raise Unreadable(
                f"The row on line {line} has a quote that is not closed or not doubled, or a cell "
                f"that is too long ({error})."
            ) from None
    return rows


def _score_delimiter(text: str, delimiter: str) -> tuple[bool, int, int]:
    """Score a delimiter: whether it splits most rows, how many alike, and into how many cells."""
    rows = _rows(text[:200_000], delimiter, strict=False)
    widths = Counter(row.width for row in rows if row.width > 1)
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return count > 0 and widths.total() * 3 >= len(rows), count, width


def _drop_preamble(rows: list[_Row]) -> list[_Row]:
    """Leave out the title and notes above the header."""
    wide = [row for row in rows if len(row.cells) > 1]
    if not wide or (len(wide) == 1 and len(rows) > 3):
        # One column: only a blank line tells a title from the header.
        breaks = [at for at, row in enumerate(rows) if at and row.follows_a_blank]
        return rows[breaks[0] :] if len(breaks) == 1 and breaks[0] <= 3 < len(rows) else rows
    most = max(len(row.cells) for row in wide)
    full = next(at for at, row in enumerate(rows) if len(row.cells) == most)
    start = rows.index(wide[0])
    # A narrower row above is a note if a blank line sets it apart. If not, it is the header.
    if breaks := [at for at in range(start + 1, full + 1) if rows[at].follows_a_blank]:
        is_spaced = all(row.follows_a_blank for row in rows[start + 1 :])
        if not is_spaced and rows[start].cells.keys() < rows[breaks[0]].cells.keys():
            start = breaks[0]
    _check_header(rows[start], rows[start + 1 :])
    return rows[start:]


def _check_header(header: _Row, body: list[_Row]) -> None:
    if value := next(filter(_VALUE.fullmatch, header.cells.values()), None):
        raise Unreadable(
            f"Line {header.line} would be the header, but {value!r:.40} is no name. {_WAY_OUT}"
        )
    # After a blank line, words above a column of numbers may be the real header.
    if len(body) > 1 and body[0].follows_a_blank and not body[1].follows_a_blank:
        for column, cell in body[0].cells.items():
            below = (row.cells.get(column, "") for row in body[1:])
            if not _VALUE.fullmatch(cell) and all(map(_VALUE.fullmatch, below)):
                raise Unreadable(
                    f"The header may be line {header.line} or line {body[0].line}. "
                    "Say which with --header-line."
                )


def _format_row(row: _Row, header: _Row, size: Size) -> list[str]:
    if max(row.cells) > max(header.cells):
        raise Unreadable(
            f"Line {row.line} has a value in column {max(row.cells) + 1}, but the header on line "
            f"{header.line} ends at column {max(header.cells) + 1}. Quote values that contain the "
            "separator, name the column, or say where the header is with --header-line."
        )
    names = {column: " ".join(name.split()) for column, name in header.cells.items()}
    fields = format_fields((names.get(column, ""), cell) for column, cell in row.cells.items())
    return split_record("", fields, size)
