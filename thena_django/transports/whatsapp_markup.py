"""Convert Markdown to WhatsApp's formatting.

The parser only finds the markup, and the lines are edited in place. Rendering its tree instead
would renumber lists and lose indentation, and much of a reply is not Markdown at all.
"""

import re
from collections.abc import Iterable

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.token import Token

_FENCE_LINE = re.compile(r"\s*(?:`{3,} ?|~~~)[\w+#.-]*\s*")
_BULLET = re.compile(r"^(\s*)[*+] +")
#: What CommonMark may take for markup, but a contact must get as it was written.
LITERAL = re.compile(
    r"://[^\s*\]]+"  # The rest of a bare URL.
    r"|<(?!https?://)"  # <std::vector>
    r"|(?<=[\w)])\*(?=[\w(])"  # 2*3*4
    r"|(?:(?<=[\d)])|(?<=\b\w))\*\*(?=\d)"  # 2**3 and x**2
    r"|\*\*\d+\*[\d*]*#\**"  # Codes to dial, such as **21*123#
    r"|\*{4,}|(?<!\S)\*{3}\.[\d*./-]+"  # Masked numbers, such as ***.456.789-**
    r"|(?:\\(?![!#()*+.\[\]_`~|>-])|(?<=\b[A-Z]:)\\)[^\s*\]]*"  # Paths and patterns.
)
#: A URL with the brackets around it, or else a code span, in which a URL is only text.
_URL = re.compile(r"(`[^`]*`)|\(?https?://\S+")
_MARKS = {"em": "_", "strong": "*", "s": "~"}


def to_whatsapp(markdown: str) -> str:
    """Return `markdown` in WhatsApp's formatting, leaving what is not Markdown as it was."""
    text = re.sub("\r\n?", "\n", markdown.replace("\x00", "")).rstrip()
    source = text.split("\n")
    # By line number. None drops the line.
    converted: dict[int, str | None] = {}
    tokens = _BLOCK_PARSER.parse(text)
    for at, token in enumerate(tokens):
        start, end = token.map or (0, 0)
        if token.type == "fence":
            converted |= dict.fromkeys(range(start, end))
            converted[start] = _convert_fence(token, source[start:end])
        elif token.type == "table_open":
            converted |= {number: _convert_row(source[number]) for number in range(start, end)}
            converted[start + 1] = None
        elif source[start].startswith(("    ", "\t")):  # Too deep for a heading or a rule.
            continue
        elif token.type == "heading_open" and (title := tokens[at + 1].content):
            converted[start] = _emphasise(_convert_inline(title, _MARKS | {"strong": ""}), "*")
        elif token.type == "hr":
            # One blank line stands for the rule and the blank lines beside it.
            converted |= {n: None for n in (start - 1, end) if source[n : n + 1] == [""]}
            converted[start] = ""
    lines = (converted[n] if n in converted else _convert_line(s) for n, s in enumerate(source))
    return "\n".join(line for line in lines if line is not None).lstrip("\n").rstrip()


def _convert_fence(token: Token, lines: list[str]) -> str:
    is_closed = len(lines) > 1 and lines[-1].strip().startswith(token.markup)
    if is_closed and not lines[-1].strip().strip(token.markup):
        return "\n".join(["```", *lines[1:-1], "```"])
    # In WhatsApp's own ```two\nlines```, the first word is not the name of a language.
    return "\n".join(lines if "```" in token.content else ["```", *lines[1:], "```"])


def _convert_row(line: str) -> str:
    if len(row := line.strip()) > 1 and row[0] == row[-1] == "|":
        cells = re.split(r"(?<!\\)\|", row[1:-1])
        return _convert_inline(" | ".join(cell.strip() for cell in cells))
    return _convert_line(line)


def _convert_line(line: str) -> str:
    return _convert_inline(_BULLET.sub(r"\1- ", line))


def _convert_inline(text: str, marks: dict[str, str] = _MARKS) -> str:
    return _render(_INLINE_PARSER.parseInline(text)[0].children or (), marks)


def _render(tokens: Iterable[Token], marks: dict[str, str]) -> str:
    parts: list[str] = []
    opened: list[tuple[Token, int]] = []
    for token in tokens:
        if token.nesting > 0:
            opened.append((token, len(parts)))
        elif token.nesting < 0:
            opener, start = opened.pop()
            # WhatsApp cannot nest a style in itself: the inner marks would end it, or show.
            is_repeated = any(outer.tag == opener.tag for outer, _ in opened)
            own = marks | {opener.tag: ""} if is_repeated else marks
            parts[start:] = [_format_span(opener, "".join(parts[start:]), own)]
        elif token.type == "image":
            label = _render(token.children or (), marks)
            parts.append(_format_link(label, str(token.attrs["src"])))
        else:
            parts.append(token.content)
    return "".join(parts)


def _format_span(opener: Token, text: str, marks: dict[str, str]) -> str:
    if opener.type == "link_open":
        title = f" ({opener.attrs['title']})" if "title" in opener.attrs else ""
        return _format_link(text, str(opener.attrs["href"])) + title
    return _emphasise(text, marks[opener.tag])


def _emphasise(text: str, mark: str) -> str:
    """Put marks around the text but for its URLs: a mark beside one becomes part of the link."""
    urls = [found for found in _URL.finditer(text) if not found[1]]
    if not urls:
        is_bold = mark == "_" and re.fullmatch(r"\*[^*]+\*", text)  # Bold goes outside italics.
        return f"*_{text[1:-1]}_*" if is_bold else f"{mark}{text}{mark}"
    parts, start = [], 0
    for url in urls:
        parts += [_emphasise_words(text[start : url.start()], mark), url[0]]
        start = url.end()
    return "".join([*parts, _emphasise_words(text[start:], mark)])


def _emphasise_words(text: str, mark: str) -> str:
    if not any(map(str.isalnum, words := text.strip())):
        return text
    return text.replace(words, _emphasise(words, mark), 1)


def _format_link(label: str, target: str) -> str:
    if not (target := target.removeprefix("mailto:")):
        return f"[{label}]()"
    return f"{label} ({target})" if label and label != target else target


def _parse_fence(state: rules_block.StateBlock, start: int, end: int, silent: bool) -> bool:
    """Open a code block only at a line that holds no text, since that line is dropped."""
    is_bare = _FENCE_LINE.fullmatch(state.src, state.bMarks[start], state.eMarks[start])
    return bool(is_bare) and rules_block.fence(state, start, end, silent)


def _parse_literal(state: rules_inline.StateInline, silent: bool) -> bool:
    """Pass a code span or a `LITERAL` through as plain text."""
    start = state.pos
    if found := LITERAL.match(state.src, start, state.posMax):
        state.pos = found.end()
    elif not rules_inline.backtick(state, True):
        return False
    if not silent:
        state.pending += state.src[start : state.pos]
    return True


def _parse_emphasis(state: rules_inline.StateInline, silent: bool) -> bool:
    """Also accept "**Note:**text", which models write and CommonMark refuses."""
    start = state.pos
    known = len(state.delimiters)
    rules = (rules_inline.emphasis, rules_inline.strikethrough)
    if not any(rule.tokenize(state, silent) for rule in rules):
        return False
    if state.src[start : state.pos] in ("**", "***", "~~"):
        for delimiter in state.delimiters[known:]:
            delimiter.open = bool(state.src[state.pos : state.pos + 1].strip())
            delimiter.close = bool(state.src[start - 1 : start].strip())
    return True


class _InlineParser(MarkdownIt):
    """A parser that leaves link targets as written, since they are shown and not followed."""

    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link

    def validateLink(self, url: str) -> bool:
        return any(each in url for each in ":/.#")  # handlers[0](event) is no link.


_BLOCK_PARSER = MarkdownIt("zero").enable(["fence", "heading", "hr", "table"]).disable("inline")
_BLOCK_PARSER.block.ruler.at("fence", _parse_fence, {"alt": ["paragraph", "blockquote"]})
_INLINE_PARSER = _InlineParser("zero")
_INLINE_PARSER.enable(["autolink", "emphasis", "escape", "image", "link", "strikethrough"])
_INLINE_PARSER.inline.ruler.after("text", "literal", _parse_literal)
_INLINE_PARSER.inline.ruler.at("emphasis", _parse_emphasis)
_INLINE_PARSER.inline.ruler.disable("strikethrough")  # `_parse_emphasis` reads its marks.
