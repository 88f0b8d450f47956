"""The bot's Markdown as a tree in JSON, so that the widget never has to parse HTML."""

from html.parser import HTMLParser
from typing import Any

from ..transports.markdown import render_markdown

#: Text, or a tag with its attributes and then its children.
Node = str | list[Any]
_EMPTY_TAGS = ("br", "hr")
_ATTRIBUTES = ("href", "title", "value", "start")


def markup_of(text: str) -> list[Node] | None:
    """Return the nodes of a text, or None if it is to be shown as it was written."""
    if (html := render_markdown(text)) is None:
        return None
    builder = _TreeBuilder()
    builder.feed(html)
    builder.close()
    return builder.open_nodes[0]


def with_bold_closed(draft: str) -> str:
    """Close the bold text that a draft is in the middle of, so that its stars do not flash by."""
    before, stars, after = draft.rpartition("**")
    is_open = stars and "\n" not in after and before.rpartition("\n")[2].count("**") % 2 == 0
    if not is_open or before[-1:].isalnum():  # As in 2**3.
        return draft
    return f"{before}**{words}**" if (words := after.rstrip("* ")) else before


class _TreeBuilder(HTMLParser):
    """Reads only our own renderer's output, in which every tag is closed."""

    def __init__(self) -> None:
        super().__init__()
        self.open_nodes: list[list[Any]] = [[]]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        node = [tag, {name: value for name, value in attrs if name in _ATTRIBUTES}]
        self.open_nodes[-1].append(node)
        if tag not in _EMPTY_TAGS:
            self.open_nodes.append(node)

    def handle_endtag(self, tag: str) -> None:
        if tag not in _EMPTY_TAGS:
            self.open_nodes.pop()

    def handle_data(self, data: str) -> None:
        self.open_nodes[-1].append(data)
