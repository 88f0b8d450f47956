"""Split long text into chunks at natural breaks."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

_JOINER = "\u200d"


def chunks(
    text: str, limit: int, breaks: Sequence[str], *, utf16: bool = False, fence: str = ""
) -> Iterator[str]:
    """Yield `text` in stripped chunks of at most `limit` characters, or UTF-16 code units.

    `breaks` are the patterns to cut after, best first. A block between two `fence` marks that
    is cut is closed, and opened again in the next chunk.
    """

    def count_fitting(window: str, room: int) -> int:
        if not utf16:
            return min(len(window), room)
        return len(window.encode("utf-16-le")[: 2 * room].decode("utf-16-le", "ignore"))

    start, opening, closing = 0, "", f"\n{fence}" if fence else ""
    while start < len(text):
        # A window, since copying the whole rest for each chunk would take quadratic time.
        window = opening + text[start : start + limit + 1]
        if (cut := count_fitting(window, limit)) < len(window):
            cut = _find_cut(window, count_fitting(window, limit - len(closing)), breaks)
        chunk, start, opening = window[:cut].strip(), start + cut - len(opening), ""
        is_in_block = fence and chunk.count(fence) % 2 and text.find(fence, start) >= 0
        if is_in_block and cut > 2 * len(fence):
            chunk, opening = chunk + closing, f"{fence}\n"
        if chunk:
            yield chunk


def _find_cut(text: str, room: int, breaks: Sequence[str]) -> int:
    for pattern in breaks:
        # Not near the start: a short chunk says little, and each message may be billed.
        if found := list(re.compile(pattern).finditer(text, room // 3, room)):
            return found[-1].end()
    whole = (cut for cut in range(room, room // 2, -1) if not _is_inside_a_glyph(text, cut))
    return max(next(whole, room), 1)


def _is_inside_a_glyph(text: str, cut: int) -> bool:
    following = text[cut]
    is_skin_tone = "\U0001f3fb" <= following <= "\U0001f3ff"
    is_mark = unicodedata.category(following).startswith("M")
    return is_mark or is_skin_tone or _JOINER in (following, text[cut - 1])
