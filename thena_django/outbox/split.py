"""Split a long text into chat messages."""

from ..engine.support.chunks import chunks

#: Best first: a paragraph, a line, a sentence, a word.
_BREAKS = (r"\n\s*\n", r"\n", r"[.!?…]\s|[。！？]", r"\s")


def split(text: str, limit: int) -> list[str]:
    """Return parts of at most `limit` UTF-16 code units, the strictest way to count an emoji."""
    return list(chunks(text.strip(), limit, _BREAKS, utf16=True, fence="```"))
