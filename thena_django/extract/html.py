"""Reads a web page, given in UTF-8."""

import re
import sys
from collections.abc import Iterator

from lxml.html import HtmlElement, HTMLParser, document_fromstring

from .content import LOWEST_LEVEL, Block, Cell, Content, Refusal, lay_out, may_be_heading, tidy
from .navigation import main_content

_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_PARAGRAPHS = {
    *("address", "article", "aside", "blockquote", "caption", "center", "details", "div", "dl"),
    *("fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "legend", "main"),
    *("ol", "p", "section", "summary", "table", "td", "th", "tr", "ul"),
}
_LINES = {"br", "li", "dt", "dd"}
#: Struck-out text is no longer true, such as an old price.
_SKIPPED = {"head", "title", "del", "s", "strike"}
_MAX_SPAN = 1_000
#: The parser's own limit is 2,048 levels, which tags that are never closed can reach.
_RECURSION_LIMIT = 5_000


def read(data: bytes) -> Content:
    page = parse(data)
    urls = page.xpath("//link[@rel='canonical']/@href|//meta[@property='og:url']/@content")
    url = next((each for each in map(tidy, urls) if re.fullmatch(r"https?://\S+", each)), "")
    title = tidy(page.findtext("head/title") or "")
    blocks = blocks_of(main_content(page))
    return Content(blocks, next((each.text for each in blocks if each.level == 1), title), url)


def parse(data: bytes) -> HtmlElement:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    parser = HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    # Browsers read on after a stray end tag, and the parser would not.
    page = document_fromstring(re.sub(rb"(?i)</(html|body)\s*>", b"", data) + b"<p>", parser)
    for error in parser.error_log.filter_from_fatals():  # It has dropped the rest of the page.
        raise Refusal("FILE_BROKEN", cause=error.message.strip())
    return page


def blocks_of(root: HtmlElement) -> list[Block]:
    walker = _Walker()
    walker.visit_children(root)
    walker.end_paragraph()
    return walker.blocks


def _text_of(element: HtmlElement) -> str:
    return "\n".join(block.text for block in blocks_of(element) if block.text)


class _Walker:
    """Gathers the blocks of an element, in the order of the page."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._pieces: list[str] = []
        self._marker = ""
        self._bold_depth = self._item_depth = 0
        self._has_plain_text = False

    def visit_children(self, element: HtmlElement) -> None:
        self._write(element.text)
        for child in element:
            if child.tag not in _SKIPPED:
                self._visit(child)
            self._write(child.tail)

    def end_paragraph(self) -> None:
        if text := "\n".join(filter(None, map(tidy, "".join(self._pieces).split("\n")))):
            is_heading = not self._has_plain_text and may_be_heading(text) and text[-1] != ":"
            self.blocks.append(Block(text, LOWEST_LEVEL if is_heading else 0))
        self._pieces, self._has_plain_text = [], False

    def _visit(self, element: HtmlElement) -> None:
        tag = element.tag
        if tag in _HEADINGS:
            self._add(Block(tidy(_text_of(element)), _HEADINGS[tag]))
        elif tag == "pre":
            for line_break in element.iter("br"):
                line_break.tail = f"\n{line_break.tail or ''}"
            self._add(Block(element.text_content().strip("\n").rstrip()))
        elif tag == "table" and _holds_data(element):
            self._add(Block(rows=lay_out(_cells(element))))
        else:
            is_bold, is_item = tag in ("b", "strong"), tag == "li"
            self._break_at(tag)
            if is_item:
                self._marker = _marker_of(element)
            elif tag == "sup" and (element.text or "").isdigit():  # Or 10² would be 102.
                self._write("^")
            elif tag == "span" and _stands_apart(element):
                self._write(" ")
            elif tag == "input" and _is_tick_box(element):
                self._write("☐" if element.get("checked") is None else "☒")
            self._bold_depth += is_bold
            self._item_depth += is_item
            self.visit_children(element)
            self._bold_depth -= is_bold
            self._item_depth -= is_item
            self._marker = "" if is_item else self._marker
            self._break_at(tag)

    def _break_at(self, tag: str) -> None:
        if tag in _LINES or (tag in _PARAGRAPHS and self._item_depth):
            self._pieces.append("\n")
        elif tag in _PARAGRAPHS:
            self.end_paragraph()

    def _write(self, text: str | None) -> None:
        if text and text.strip():
            self._has_plain_text |= not self._bold_depth or bool(self._item_depth)
            text, self._marker = self._marker + text, ""
        self._pieces.append((text or "").replace("\n", " "))

    def _add(self, *blocks: Block) -> None:
        self.end_paragraph()
        self.blocks += [block for block in blocks if block.text or block.rows]


def _stands_apart(span: HtmlElement) -> bool:
    """Return whether only a style sheet parts it from the text before, as a price from a name."""
    before, start = span.getprevious(), (span.text or " ")[0]
    if before is None or before.tail or before.get("class") == span.get("class"):
        return False
    return bool(before.text_content()[-1:].isalnum() and (start.isupper() or start.isdigit()))


def _is_tick_box(field: HtmlElement) -> bool:
    """Return whether the author ticked it or not. One with a name is for the visitor to tick."""
    return field.get("type") == "checkbox" and not field.get("name") and not field.get("id")


def _marker_of(item: HtmlElement) -> str:
    if (parent := item.getparent()).tag != "ol":
        return "- "
    return f"{_number(parent, 'start') + int(item.xpath('count(preceding-sibling::li)'))}. "


def _rows(table: HtmlElement) -> list[HtmlElement]:
    return list(table.xpath("tr|*[not(self::tfoot)]/tr") + table.xpath("tfoot/tr"))


def _holds_data(table: HtmlElement) -> bool:
    """Tell a table of data from one that only lays out the page."""
    if table.get("role") == "presentation" or table.xpath(".//table|.//h1|.//h2"):
        return False
    return any(len(row.xpath("td|th")) > 1 for row in _rows(table))


def _cells(table: HtmlElement) -> Iterator[Cell]:
    if (caption := table.find("caption")) is not None:
        yield Cell(-1, 0, _text_of(caption), stands_out=True)
    covered_until: dict[int, int] = {}
    for number, row in enumerate(_rows(table)):
        column = 0
        for cell in row.xpath("td|th"):
            while covered_until.get(column, 0) > number:
                column += 1
            height, width = (min(_number(cell, name), _MAX_SPAN) for name in ("rowspan", "colspan"))
            is_bold = not cell.xpath(
                ".//text()[normalize-space()][not(ancestor::b|ancestor::strong)]"
            )
            stands_out = cell.tag == "th" or row.getparent().tag == "thead" or is_bold
            # A tick in a table of plans is often a picture.
            text = _text_of(cell) or tidy(" ".join(cell.xpath(".//img/@alt")))
            yield Cell(number, column, text, stands_out, height, width)
            covered_until |= dict.fromkeys(range(column, column + width), number + height)
            column += width


def _number(element: HtmlElement, attribute: str) -> int:
    found = re.match(r"\s*([1-9][0-9]{0,8})", element.get(attribute, ""))
    return int(found[1]) if found else 1
