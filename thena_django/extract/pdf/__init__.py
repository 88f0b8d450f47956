"""Reads a PDF's text layer. A PDF stores only where each letter is, so the rest is inferred."""

import io
import re
from collections import Counter
from itertools import pairwise

import pdfplumber
from pdfminer.pdfdocument import PDFEncryptionError

from ..content import Block, Content, Refusal, tidy
from .layout import Box, Line, lines_of
from .paragraphs import Typography, blocks_of
from .words import boxes_of

MAX_PAGES = 1_000
#: The share of a page's height, at its top and at its foot, where running heads are.
_MARGIN = 0.09
_PAGE_NUMBER = re.compile(
    r"[-– ]*((page|p[áa]g(ina)?|p)\.? ?)?\d{1,3}( ?(/|of|de) ?\d{1,3})?[-– ]*", re.I
)


def read(data: bytes) -> Content:
    try:
        pdf = pdfplumber.open(io.BytesIO(data))
    except Exception as error:
        if isinstance(error.__context__, PDFEncryptionError):
            raise Refusal("FILE_ENCRYPTED") from None
        raise
    if len(pdf.pages) > MAX_PAGES:
        raise Refusal("FILE_TOO_MANY_PAGES", limit=MAX_PAGES)
    pages: list[list[Box]] = []
    margins, unread = [], []
    for page in pdf.pages:
        pages.append(boxes := boxes_of(page))
        top, bottom = page.bbox[1] + page.height * _MARGIN, page.bbox[3] - page.height * _MARGIN
        margins.append([box for box in boxes if box.text and not top < box.middle < bottom])
        # A scanner's stamp is all the text that some scans have.
        if len(boxes) == len(margins[-1]) and (page.images or (page.chars and not boxes)):
            unread.append(page.page_number)
        page.close()
    if len(unread) == len(pages) or not any(pages):
        raise Refusal("FILE_IS_A_SCAN")
    _drop_running_heads(pages, margins)
    content = Content(_blocks([lines_of(boxes) for boxes in pages]))
    content.title = _title(pdf.metadata.get("Title"), pages[0])
    if unread:
        content.warnings.append(("FILE_PAGES_UNREAD", {"pages": ", ".join(map(str, unread))}))
    return content


def _title(stated: object, first_page: list[Box]) -> str:
    """Return the stated title, if the first page shows it.

    Any other may be made up by a program, or left from the document that this one was copied from.
    """
    title = tidy(stated) if isinstance(stated, str) else ""
    shown = " ".join(box.text for box in first_page)
    return title if title.casefold() in shown.casefold() else ""


def _drop_running_heads(pages: list[list[Box]], margins: list[list[Box]]) -> None:
    """Drop page numbers, and keep only the first of a line that recurs in the margins."""

    def key(box: Box, number: int) -> tuple[str, int]:
        return re.sub(rf"(?<![\d.,]){number}(?![\d.,])", "#", box.text), round(box.top)

    def keys(number: int) -> dict[tuple[tuple[str, int], ...], list[Box]]:
        # By whole lines: one cell of a table's last row may well recur on every page.
        lines: dict[int, list[Box]] = {}
        for box in margins[number - 1]:
            lines.setdefault(round(box.top), []).append(box)
        numbered = {tuple(key(box, number) for box in line): line for line in lines.values()}
        return {**numbered, **{tuple(key(b, -1) for b in line): line for line in lines.values()}}

    found = [keys(number) for number in range(1, len(pages) + 1)]
    counts = Counter(each for lines in found for each in lines)
    seen = set()
    for boxes, lines in zip(pages, found, strict=True):
        dropped: list[Box] = []
        for each, line in lines.items():
            is_number = _PAGE_NUMBER.fullmatch(" ".join(box.text for box in line))
            if is_number or (each in seen and counts[each] * 2 >= len(pages)):
                dropped += line
            seen.add(each)
        boxes[:] = [box for box in boxes if box not in dropped]


def _blocks(pages: list[list[Line]]) -> list[Block]:
    typography = Typography(pages)
    by_page = [blocks_of(lines, typography) for lines in pages]
    for before, after in pairwise(by_page):
        if before and after:
            _carry_header(before[-1], after[0])
            _finish_sentence(before, after, typography)
    return [
        block._replace(page=number) for number, blocks in enumerate(by_page, 1) for block in blocks
    ]


def _carry_header(before: Block, after: Block) -> None:
    """Repeat the header of a table that runs over the end of a page."""
    if (above := before.rows) and (below := after.rows) and not below[0].stands_out:
        header = next((row for row in above if sum(map(bool, row.cells)) > 1), above[0])
        is_header = header.stands_out or not any(cell[:1].isdigit() for cell in header.cells)
        if is_header and len(header.cells) == len(below[0].cells) and header != below[0]:
            below.insert(0, header)


def _finish_sentence(before: list[Block], after: list[Block], typography: Typography) -> None:
    """Move the rest of a sentence to the page where it began, as half of it may mislead."""
    last, first = before[-1], after[0]
    is_unfinished = re.search(r"[\w,-]$", last.text[-1:]) and not last.level
    if is_unfinished and first.text[:1].islower() and not first.level:
        ending, *rest = re.split(r"(?<=[.!?])\s", first.text, maxsplit=1)
        before[-1] = last._replace(text=typography.run_on(last.text, ending))
        after[:1] = map(Block, rest)
