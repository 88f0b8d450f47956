"""Markdown and plain text, split where the author did, so that an edit changes few entries."""

import re
from collections.abc import Iterator

from .passages import Passage, Unreadable, titled

#: A shorter paragraph of plain text is taken for a title, unless it ends like a sentence.
TITLE_LENGTH = 80
_FRONT_MATTER = re.compile(r"\A\s*---\n(?:[\w-]+:.*\n(?:[ \t#-].*\n)*?)+?---(?:\n|\Z)")
_HEADING = re.compile(r" {0,3}(#{1,6})(?:[ \t]+(.*?))?(?:[ \t]+#+)?")
_UNDERLINE = re.compile(r" {0,3}(=+|-{2,})")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_RULE = re.compile(r" {0,3}([-*_=] *){3,}")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[\s|:-]+")
_NOT_A_TITLE = re.compile(r"\s*([-*+>|]|\d+[.)] )")


def read_text(text: str, length: int) -> list[Passage]:
    blocks = [block.strip() for block in re.split(r"\n\s*\n", text) if block.strip()]
    return [Passage(each) for block in _with_lead_ins(blocks) for each in titled("", block, length)]


def read_markdown(text: str, length: int) -> list[Passage]:
    """A section is one entry if it fits. Every entry begins with the headings above it."""
    texts = []
    for title, blocks in _sections(_FRONT_MATTER.sub("", text)):
        if len(whole := titled(title, "\n\n".join(blocks), length)) == 1:
            texts += whole
        else:
            texts += [each for b in _with_lead_ins(blocks) for each in _split(title, b, length)]
    return [Passage(each) for each in texts]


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


def _split(title: str, block: str, length: int) -> list[str]:
    lines = block.split("\n")
    for number, line in enumerate(lines[1:4], 2):
        if _TABLE_RULE.fullmatch(line):  # Each piece of a table needs its header.
            header = "\n".join([title, *lines[:number]]).strip()
            return titled(header, "\n".join(lines[number:]), length)
    return titled(title, block, length)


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
    """(level, title) for a heading, and (0, text) for any other block."""
    pending: list[str] = []
    lines = _visible_lines(text)
    for line in lines:
        heading = _HEADING.fullmatch(line)
        if len(pending) == 1 and _UNDERLINE.fullmatch(line) and not _NOT_A_TITLE.match(pending[0]):
            yield 1 if "=" in line else 2, pending.pop().strip()
        elif heading or not line.strip() or _RULE.fullmatch(line):
            if pending:
                yield 0, "\n".join(pending)
            pending = []
            if heading:
                yield len(heading[1]), heading[2] or ""
        else:
            pending.append(line)
    if pending:
        yield 0, "\n".join(pending)


def _visible_lines(text: str) -> Iterator[str]:
    """Lines without comments, which no reader of the page sees. A code block is one line."""
    lines = enumerate(text.split("\n"), 1)
    for number, line in lines:
        if fence := _FENCE.match(line):
            code = [line]
            for _, inner in lines:
                code.append(inner)
                if inner.strip().startswith(fence[1]):
                    break
            yield "\n".join(code)
            continue
        while (start := line.find("<!--")) >= 0 and line.count("`", 0, start) % 2 == 0:
            before, rest = line[:start], line[start + 4 :]
            while "-->" not in rest:
                if (following := next(lines, None)) is None:
                    raise Unreadable(f"The comment that begins on line {number} has no '-->'.")
                rest = following[1]
            line = before + rest.partition("-->")[2]
        yield line.rstrip()
