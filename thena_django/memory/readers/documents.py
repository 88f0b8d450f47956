"""Read PDF, Word, Excel and HTML files into passages, each under its headings and on one page."""

from collections.abc import Iterator
from itertools import groupby

from ...extract.content import Block, Content
from .grids import Record, read_grid
from .passages import Passage, Size, format_fields, split_record
from .prose import split_section


def passages_of(content: Content, size: Size) -> list[Passage]:
    return [
        Passage(text, title=content.title, page=page, url=content.url)
        for headings, page, blocks in _sections(content.blocks)
        for text in _split(headings, blocks, size)
    ]


def _sections(blocks: list[Block]) -> Iterator[tuple[list[str], int | None, list[Block]]]:
    headings: dict[int, str] = {}
    body: list[Block] = []
    page = None
    # The last, empty heading closes the last section.
    for block in [*blocks, Block(level=1)]:
        if not block.level:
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
    parts = (
        part for each in blocks for part in (read_grid(each.rows) if each.rows else [each.text])
    )
    texts: list[str] = []
    for part in parts:
        if isinstance(part, Record):
            yield from split_section(" > ".join(headings), texts, size) if texts else ()
            title = " > ".join(dict.fromkeys([*headings, *part.captions]))
            yield from split_record(title, format_fields(part.fields), size)
            texts = []
        else:
            texts.append(part)
    if texts or not blocks:
        yield from split_section(" > ".join(headings), texts, size)
