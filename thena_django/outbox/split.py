"""Cuts a long text where a reader would."""

import re
import unicodedata

_FENCE = "```"
#: Best first: a paragraph, a line, a sentence, a word.
_BREAKS = [re.compile(each) for each in (r"\n\s*\n", r"\n", r"[.!?…]\s|[。！？]", r"\s")]
_JOINER = "\u200d"


def split(text: str, limit: int) -> list[str]:
    """Parts of at most `limit` UTF-16 code units, the strictest way to count an emoji."""
    parts, rest = [], text.strip()
    while _fitting(rest, limit) < len(rest):
        cut = _best_cut(rest, _fitting(rest, limit - len(_FENCE) - 1))
        part, rest = rest[:cut].rstrip(), rest[cut:]
        if part.count(_FENCE) % 2 and _FENCE in rest and cut > 2 * len(_FENCE):
            part, rest = f"{part}\n{_FENCE}", f"{_FENCE}\n{rest}"
        parts.append(part)
        rest = rest.lstrip()
    return [part for part in [*parts, rest] if part]


def _fitting(text: str, limit: int) -> int:
    """How many characters fit."""
    return len(text[:limit].encode("utf-16-le")[: 2 * limit].decode("utf-16-le", "ignore"))


def _best_cut(text: str, room: int) -> int:
    for pattern in _BREAKS:
        # Not near the start: each part may be billed.
        if found := list(pattern.finditer(text, room // 3, room)):
            return found[-1].end()
    whole = (cut for cut in range(room, room // 2, -1) if not _is_inside_a_glyph(text, cut))
    return max(next(whole, room), 1)


def _is_inside_a_glyph(text: str, cut: int) -> bool:
    following = text[cut]
    is_skin_tone = "\U0001f3fb" <= following <= "\U0001f3ff"
    is_mark = unicodedata.category(following).startswith("M")
    return is_mark or is_skin_tone or _JOINER in (following, text[cut - 1])
