"""Read Markdown and plain text into passages.

They are split where the author did, so that an edit changes few entries. The parser only finds
the structure: a passage keeps the file's own lines.
"""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt, rules_block

from .passages import Passage, Size, Unreadable, split_with_title

#: A shorter paragraph of plain text is taken for a title, unless it ends like a sentence.
TITLE_LENGTH = 80
_FRONT_MATTER = re.compile(r"\A\s*---\n(?:[\w-]+:.*\n(?:[ \t#-].*\n)*?)+?---(?:\n|\Z)")
_CODE_OR_COMMENT = re.compile(r"(?P<code>`[^`\n]*`)|<!--.*?(?:-->|(?P<unclosed>\Z))", re.DOTALL)
_BLANK_OR_DOUBLE_RULE = re.compile(r"| {0,3}(= *){3,}")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[\s|:-]+")


def read_text(text: str, size: Size, title: str = "") -> list[Passage]:
    blocks = [block.strip() for block in re.split(r"\n\s*\n", text) if block.strip()]
    return [
        Passage(each)
        for block in _with_lead_ins(blocks)
        for each in split_with_title(title, block, size)
    ]


def read_markdown(text: str, size: Size) -> list[Passage]:
    """Make a passage of each section that fits, beginning with the headings above it."""
    text = _FRONT_MATTER.sub("", text)
    top = re.match(r"\s*# +(.*[^#\s])", text)
    return [
        Passage(each, title=top[1] if top else "")
        for title, blocks in _sections(text)
        for each in split_section(title, blocks, size)
    ]


def split_section(title: str, blocks: list[str], size: Size) -> list[str]:
    """Return the section whole if it fits, or else a piece for each of its paragraphs."""
    whole = "\n".join([title, "\n\n".join(blocks)]).strip()
    if not blocks or (len(whole) <= size.length and size.fits(whole)):
        return split_with_title(title, "\n\n".join(blocks), size)
    return [each for block in _with_lead_ins(blocks) for each in _split_block(title, block, size)]


def _with_lead_ins(blocks: list[str]) -> Iterator[str]:
    """Join a title, a question or "as follows:" to the paragraph after it."""
    lead_in = ""
    for block in blocks:
        is_title = len(block) < TITLE_LENGTH and "\n" not in block and block[-1] not in ".!"
        if (is_title or block[-1] in "?:") and len(lead_in) < 2 * TITLE_LENGTH:
            lead_in += f"{block}\n"
        else:
            yield lead_in + block
            lead_in = ""
    if lead_in:
        yield lead_in.strip()


def _split_block(title: str, block: str, size: Size) -> list[str]:
    lines = block.split("\n")
    for number, line in enumerate(lines[1:4], 2):
        if _TABLE_RULE.fullmatch(line):  # Each piece of a table needs its header.
            header = "\n".join([title, *lines[:number]]).strip()
            return split_with_title(header, "\n".join(lines[number:]), size)
    return split_with_title(title, block, size)


def _sections(text: str) -> Iterator[tuple[str, list[str]]]:
    headings: dict[int, str] = {}
    blocks: list[str] = []
    # The last, empty heading closes the last section.
    for level, content in [*_blocks(text), (1, "")]:
        if not level:
            blocks.append(content)
            continue
        # A heading with nothing beneath it is all that its section says.
        if blocks or (headings and level <= max(headings)):
            yield " > ".join(filter(None, headings.values())), blocks
        headings = {at: title for at, title in headings.items() if at < level} | {level: content}
        blocks = []


def _blocks(text: str) -> Iterator[tuple[int, str]]:
    """Yield (level, title) for a heading, and (0, text) for any other block."""
    text = _strip_comments(text)
    lines, tokens = text.split("\n"), _PARSER.parse(text)
    # By line number: the lines that end a block, and the headings that begin at some of them.
    gaps = {n for n, line in enumerate(lines) if _BLANK_OR_DOUBLE_RULE.fullmatch(line.rstrip())}
    headings: dict[int, tuple[int, str]] = {}
    code: set[int] = set()
    for at, token in enumerate(tokens):
        start, end = token.map or (0, 0)
        if token.type == "fence":
            code.update(range(start, end))
        elif token.type == "hr" and not token.level:
            gaps.add(start)
        elif token.type == "heading_open" and (not token.level or lines[start].lstrip()[0] == "#"):
            gaps.add(end - 1)
            if end - start > 2:
                if end - 3 not in gaps:  # Dashes under a longer paragraph are meant as a rule.
                    continue
                start = end - 2  # The title has a rule above it too.
            gaps.add(start)
            headings[start] = int(token.tag[1]), tokens[at + 1].content.split("\n")[-1].strip()
    start = 0
    for end in [*sorted(gaps - code), len(lines)]:
        if start < end:
            block = (lines[n] if n in code else lines[n].rstrip() for n in range(start, end))
            yield 0, "\n".join(block)
        if end in headings:
            yield headings[end]
        start = end + 1


def _strip_comments(text: str) -> str:
    """Remove HTML comments, which no reader of the page sees, except from code."""
    if "<!--" not in text:
        return text
    lines, kept, start = text.split("\n"), [], 0

    def replace(found: re.Match[str]) -> str:
        if found["unclosed"] is not None:
            line = start + found.string.count("\n", 0, found.start()) + 1
            raise Unreadable(f"The comment that begins on line {line} has no '-->'.")
        return found["code"] or ""

    fences = [token.map for token in _PARSER.parse(text) if token.type == "fence" and token.map]
    for fence_start, fence_end in [*fences, [len(lines)] * 2]:
        if prose := lines[start:fence_start]:
            kept.append(_CODE_OR_COMMENT.sub(replace, "\n".join(prose)))
        kept += lines[fence_start:fence_end]
        start = fence_end
    return "\n".join(kept)


def _parse_comment(state: rules_block.StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse no HTML but comments, since a tag would hide the heading on the line below it."""
    is_comment = state.src.startswith("<!--", state.bMarks[start] + state.tShift[start])
    return is_comment and rules_block.html_block(state, start, end, silent)


_PARSER = MarkdownIt("commonmark").enable("table").disable(["inline", "reference"])
_PARSER.block.ruler.at("html_block", _parse_comment, {"alt": ["paragraph", "blockquote"]})
