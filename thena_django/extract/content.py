"""What a file holds, in a form that is the same for every kind of file."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

#: The level of a line that is a heading only by being bold.
LOWEST_LEVEL = 9
MAX_HEADING_LENGTH = 80
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\ufeff\ud800-\uf8ff]")


class Row(NamedTuple):
    """A table's row. One with no cells stands for a gap."""

    cells: list[str]
    #: Whether it is marked up as a header, or is bold.
    stands_out: bool = False


class Block(NamedTuple):
    """A heading if it has a `level`, a table if it has `rows`, or else a paragraph."""

    text: str = ""
    level: int = 0
    rows: list[Row] | None = None
    page: int | None = None


@dataclass
class Content:
    blocks: list[Block]
    title: str = ""
    url: str = ""
    #: What was left out: the name of a `Code`, and its parameters.
    warnings: list[tuple[str, dict[str, str | int]]] = field(default_factory=list)


class Refusal(Exception):
    """The file cannot be read. `code` names the `Code` that says why."""

    def __init__(self, code: str, **params: str | int) -> None:
        self.code, self.params = code, params


class Cell(NamedTuple):
    row: int
    column: int
    text: str
    stands_out: bool = False
    height: int = 1
    width: int = 1


def tidy(text: str) -> str:
    """Return the text on one line, without what no reader of the page sees."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))


def may_be_heading(text: str) -> bool:
    """Return whether a bold line reads as a heading, and not as a sentence or a field."""
    is_short = len(text) <= MAX_HEADING_LENGTH and "\n" not in text
    return is_short and not re.search(r"[.!]$|: ", text) and any(map(str.isalpha, text))


def lay_out(cells: Iterable[Cell]) -> list[Row]:
    """Arrange cells in rows. A merged cell's text goes in each row and column that it covers."""
    filled = [cell for cell in cells if cell.text]
    columns = sorted({cell.column for cell in filled})
    starts = {cell.row for cell in filled}
    by_row: defaultdict[int, list[Cell]] = defaultdict(list)
    for cell in filled:
        for row in starts.intersection(range(cell.row, cell.row + cell.height)):
            by_row[row].append(cell)
    rows: list[Row] = []
    for number, found in sorted(by_row.items()):
        if rows and number - 1 not in by_row:
            rows.append(Row([]))
        is_banner = len(found) == 1 and found[0].width > 1
        texts = {
            column: cell.text
            for cell in found
            for column in range(cell.column, cell.column + (1 if is_banner else cell.width))
        }
        stands_out = is_banner or all(cell.stands_out for cell in found)
        rows.append(Row([texts.get(column, "") for column in columns], stands_out))
    return rows
