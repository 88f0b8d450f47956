"""Markdown as HTML that is safe in the admin and in the web chat, whoever wrote it.

No HTML is passed through, nothing is loaded from elsewhere, and no word is left out.
"""

import re
from collections.abc import Sequence
from typing import Any

from django.utils.html import format_html
from django.utils.safestring import SafeString
from markdown_it import MarkdownIt, rules_inline
from markdown_it.token import Token

from .whatsapp_markup import LITERAL

#: A longer text is shown as it was written. Some markup is slow to parse.
MAX_LENGTH = 10_000
_SCHEMES = ("http://", "https://", "mailto:", "tel:")
_MAY_BE_MARKUP = re.compile(r"[*_`~\[<|#>\\]|^\s*(?:[-+]|\d+[.)])", re.MULTILINE)
_WORD = re.compile(r"[^\W_]+")


def render_markdown(text: str) -> SafeString | None:
    """Return the text as HTML, or None if it is to be shown as it was written."""
    if len(text) > MAX_LENGTH or not _MAY_BE_MARKUP.search(text):
        return None
    html = _PARSER.render(text)
    # A parser drops a table's extra cells, and whatever is nested too deep.
    return SafeString(html) if {*_WORD.findall(text)} <= {*_WORD.findall(html)} else None


def _parse_literal(state: rules_inline.StateInline, silent: bool) -> bool:
    """Pass through what only looks like markup, such as 2*3*4, as it reaches the contact."""
    if found := LITERAL.match(state.src, state.pos, state.posMax):
        state.pos = found.end()
        if not silent:
            state.pending += found[0]
    return bool(found)


def _open_link(target: object, title: object) -> str:
    # The tooltip always has the address, as a label can claim anything.
    tooltip = f"{target} ({title})" if title else target
    pattern = '<a href="{}" title="{}" target="_blank" rel="noopener noreferrer nofollow">'
    return format_html(pattern, target, tooltip)


def _render_link(renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    return _open_link(tokens[at].attrs["href"], tokens[at].attrs.get("title"))


def _render_image(renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    """Link to an image. To load it would send its address, and what that holds, to any server."""
    image = tokens[at]
    opening = _open_link(image.attrs["src"], image.attrs.get("title"))
    return format_html("{}{}</a>", opening, image.content or image.attrs["src"])


def _render_item(renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    """Keep an item's own number, which the contact may answer with."""
    return format_html('<li value="{}">', tokens[at].info) if tokens[at].info else "<li>"


def _make_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
    parser.enable(["table", "strikethrough"]).disable(["code", "lheading", "reference", "entity"])
    parser.inline.ruler.before("text", "literal", _parse_literal)
    parser.validateLink = lambda url: url.lower().startswith(_SCHEMES)  # type: ignore[method-assign]
    parser.add_render_rule("link_open", _render_link)
    parser.add_render_rule("image", _render_image)
    parser.add_render_rule("list_item_open", _render_item)
    # Headings would join the page's outline, and a strict CSP forbids a cell's `style`.
    for name, markup in {
        "heading_open": "<p><strong>",
        "heading_close": "</strong></p>",
        "th_open": "<th>",
        "td_open": "<td>",
    }.items():
        parser.add_render_rule(name, lambda *_, markup=markup: markup)
    return parser


_PARSER = _make_parser()
