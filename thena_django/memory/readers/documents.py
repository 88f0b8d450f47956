"""Read PDF, Word, Excel and HTML files into passages, each under its headings and on one page."""

import re
from collections.abc import Iterator
from itertools import groupby

from ...engine.wording import Code
from ...extract.content import Block, Content
from .extraction import MAX_ANSWER_BYTES
from .grids import Record, read_grid
from .passages import Passage, Size, Unreadable, format_fields, split_record, split_with_title
from .prose import split_section

#: A longer heading is a paragraph in a heading's style, and is not repeated above each passage.
_MAX_HEADING = 200
_WORDY_ROW = re.compile(r"(?=.* \| )[^\d\n]*\n")
_PRICE = re.compile(r"[A-Z]{0,2}[$€£] ?\d|\d+[.,]\d\d$|\d[\d.,]* ?€")


def passages_of(content: Content, size: Size) -> list[Passage]:
    passages, length, title = [], 0, content.title[:_MAX_HEADING]
    for headings, page, blocks in _sections(content.blocks):
        for text in _split(headings, blocks, size):
            # Each row repeats its header, so a small file can grow here, where no cap holds.
            if (length := length + len(text)) > MAX_ANSWER_BYTES:
                raise Unreadable(Code.FILE_UNPACKS_TOO_LARGE(limit=MAX_ANSWER_BYTES >> 20))
            passages.append(Passage(text, title=title, page=page, url=content.url))
    return passages


def _sections(blocks: list[Block]) -> Iterator[tuple[list[str], int | None, list[Block]]]:
    headings: dict[int, str] = {}
    body: list[Block] = []
    page = None
    # The last, empty heading closes the last section.
    for block in [*blocks, Block(level=1)]:
        # A price in large letters belongs to the heading above it, and not to the next.
        if not block.level or len(block.text) > _MAX_HEADING or _PRICE.match(block.text):
            body.append(block)
            continue
        path = list(filter(None, headings.values()))
        for number, on_page in groupby(body, lambda each: each.page):
            yield path, number, list(on_page)
        if not body and headings and block.level <= max(headings):
            yield path, page, []  # A heading with nothing beneath it is all that its section says.
        headings = {at: text for at, text in headings.items() if at < block.level}
        headings[block.level], body, page = block.text, [], block.page


def _split(headings: list[str], blocks: list[Block], size: Size) -> Iterator[str]:
    title = " > ".join(headings)
    texts: list[str] = []
    for part in (
        p for each in blocks for p in (read_grid(each.rows) if each.rows else [each.text])
    ):
        if isinstance(part, Record):
            above = " > ".join(dict.fromkeys([*headings, *part.captions]))
            pieces = split_record(above, format_fields(part.fields), size)
        elif len(part) > size.length // 2 and _WORDY_ROW.match(part):
            # The first row may be a header after all, so each piece has it.
            first, _, rest = part.partition("\n")
            pieces = split_with_title(f"{title}\n{first}".strip(), rest, size)
        else:
            texts.append(part)
            continue
        yield from (split_section(title, texts, size) if texts else []) + pieces
        texts = []
    if texts or not blocks:
        yield from split_section(title, texts, size)
