"""The order in which a model wrote its reasoning, text and calls.

A stored message has one text and a list of calls, but vendors want their signed reasoning back
where it stood between them. A layout keeps that order without a second copy of either.
"""

from collections.abc import Iterator
from typing import Any

from ...engine.messages import ChatMessage, ToolCall

#: One of "item", which is opaque, "text", which is a length, or "call"; and the vendor's "fields".
Slot = dict[str, Any]


def in_written_order(message: ChatMessage) -> Iterator[tuple[str | ToolCall | None, Slot]]:
    """Each text or call with the vendor's fields for it, and None with each opaque item."""
    layout: list[Slot] = list(message.reasoning.data.get("layout", ())) if message.reasoning else []
    text, calls = message.content, list(message.tool_calls)
    texts = [slot for slot in layout if "text" in slot]
    if not texts:
        first_call = next((n for n, slot in enumerate(layout) if "call" in slot), len(layout))
        layout.insert(first_call, {"text": len(text)})
    # A hook may have replaced the text. It then stands whole where the first piece stood.
    is_intact = sum(slot["text"] for slot in texts) == len(text)
    for slot in layout:
        if "item" in slot:
            yield None, slot["item"]
        elif "text" in slot:
            end = slot["text"] if is_intact else len(text)
            piece, text = text[:end], text[end:]
            if piece.strip():
                yield piece, slot.get("fields", {})
        elif calls:
            yield calls.pop(0), slot.get("fields", {})
    for call in calls:
        yield call, {}
