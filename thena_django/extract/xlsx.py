"""Reads the visible cells of an Excel workbook."""

import io
import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from openpyxl import load_workbook
from openpyxl.cell.rich_text import CellRichText

from .content import Block, Cell, Content, Refusal, Row, lay_out, tidy
from .office import open_archive

# A formula that gives an empty text has no value either, but is marked as a string.
_UNCALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)
_DEFAULT_NAME = re.compile(r"(sheet|planilha|plan|folha|hoja|feuil|tabelle|página) ?\d*", re.I)
#: In a number format: a currency, quoted or escaped text, what is not shown, or one character.
_FORMAT_PART = re.compile(r'\[\$([^\]-]*)[^\]]*\]|"([^"]*)"|\\(.)|\[[^\]]*\]|[_*].|(.)')
_DIGITS = "0#?"


def read(data: bytes) -> Content:
    archive = open_archive(data)
    for name in archive.namelist():
        if "worksheets/" in name and (found := _UNCALCULATED.search(archive.read(name))):
            raise Refusal("FILE_UNCALCULATED", cell=found[1].decode())
    content, hidden = Content([]), []
    book = load_workbook(io.BytesIO(data), data_only=True, keep_links=False, rich_text=True)
    for sheet in book.worksheets:
        # Not iter_rows(), which makes every cell up to a stray one in the millionth row.
        filled = [cell for cell in sheet._cells.values() if cell.value is not None]
        shown = _visible(sheet, filled)
        if len(shown) < len(filled):
            hidden.append(sheet.title)
        if rows := lay_out(_cells(sheet, shown)):
            name = "" if _DEFAULT_NAME.fullmatch(sheet.title) else tidy(sheet.title)
            content.blocks += [Block(name, level=1), Block(rows=rows)]
    # A failed export, which must not replace the rows that the document has.
    if (tables := [each.rows for each in content.blocks if each.rows]) and all(
        map(_is_bare, tables)
    ):
        raise Refusal("FILE_HAS_NO_ENTRIES")
    if hidden:
        content.warnings.append(("FILE_HIDDEN_CELLS", {"sheets": ", ".join(hidden)}))
    return content


def _is_bare(rows: list[Row]) -> bool:
    """Return whether a sheet has only a header."""
    cells = rows[0].cells
    return len(rows) == 1 and len(cells) > 1 and not re.search(r"\d|[.!]$", " ".join(cells))


def _visible(sheet: Any, cells: list[Any]) -> list[Any]:
    if sheet.sheet_state != "visible":
        return []
    rows = {number for number, row in sheet.row_dimensions.items() if row.hidden}
    spans = [(each.min, each.max) for each in sheet.column_dimensions.values() if each.hidden]
    columns = {column for first, last in spans for column in range(first, last + 1)}
    placed = (cell for cell in cells if cell.row not in rows and cell.column not in columns)
    return [cell for cell in placed if cell.number_format != ";;;"]  # Which shows nothing.


def _cells(sheet: Any, cells: list[Any]) -> Iterator[Cell]:
    merged = {(each.min_row, each.min_col): each.size for each in sheet.merged_cells.ranges}
    for cell in cells:
        if cell.data_type != "e":  # Such as #N/A.
            size = merged.get((cell.row, cell.column), {"rows": 1, "columns": 1})
            lines = _standing_text(cell).replace("_x000D_", "").splitlines()
            text = "\n".join(filter(None, map(tidy, lines)))
            yield Cell(cell.row, cell.column, text, cell.font.b, size["rows"], size["columns"])


def _standing_text(cell: Any) -> str:
    """Return a cell's text, less what is struck out, such as an old price."""
    if isinstance(cell.value, CellRichText):
        return "".join(str(run) for run in cell.value if not getattr(run, "font", cell.font).strike)
    return "" if cell.font.strike else _as_text(cell.value, cell.number_format)


def _codes_of(pattern: str) -> str:
    return "".join(part[3] for part in _FORMAT_PART.findall(pattern))


def _as_text(value: object, pattern: str) -> str:
    """Spell a value in one way, since how Excel shows it depends on the computer's region."""
    match value:
        case bool():
            return str(value).upper()
        case int() | float():
            return _as_number(Decimal(f"{value:.15g}"), pattern)
        case date() if re.fullmatch(r"[^dhs]*y[^dhs]*", _codes_of(pattern), re.I):  # No day shows.
            return value.isoformat()[: 7 if "m" in _codes_of(pattern).lower() else 4]
        case datetime() if value.time() != time():
            return f"{value.date()} {_as_text(value.time(), '')}"
        case date():
            return value.isoformat()[:10]
        case time():
            return value.isoformat("seconds" if value.second else "minutes")
        case timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}".removesuffix(":00")
    return str(value)


def _as_number(number: Decimal, pattern: str) -> str:
    """Apply a format's decimals, zeros, currency and unit, but not its thousands separators."""
    if pattern.lower() == "general":
        return f"{number:f}"
    sections = re.sub("(?i)general", "0.###############", pattern).split(";")
    if not number and len(sections) > 2 and not _codes_of(sections[2]).strip(" -"):
        return "".join(map("".join, _FORMAT_PART.findall(sections[2])))  # Such as "Free", or blank.
    parts, codes = _FORMAT_PART.findall(sections[0]), _codes_of(sections[0])
    places = [at for at, part in enumerate(parts) if part[3] and part[3] in _DIGITS]
    if not places or re.search(r"[Ee][+-]|\?/|[0#],(?![0#])", codes):  # Scaled, or a fraction.
        return f"{number:f}"
    texts = ["".join(part) for part in parts]
    whole, _, fraction = codes.partition(".")
    decimals = sum(map(fraction.count, _DIGITS))
    size = abs(number) * (100 if "%" in codes else 1)
    rounded = size.quantize(Decimal(10) ** -decimals, ROUND_HALF_UP, Context(prec=400))
    digits, _, rest = f"{rounded:f}".partition(".")
    digits, rest = digits.zfill(whole.count("0")), rest.rstrip("0").ljust(fraction.count("0"), "0")
    if not decimals and "," not in codes:  # A mask, such as a postcode's 00000-000.
        for at in reversed(places[1:]):
            texts[at], digits = digits[-1:], digits[:-1]
        texts[places[0]] = digits
    else:
        texts[places[0] : places[-1] + 1] = [f"{digits}.{rest}" if rest else digits]
    return ("-" if number < 0 else "") + "".join(texts).strip()
