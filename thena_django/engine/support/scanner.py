"""Finds markers in text that arrives in pieces, with the same result however it was cut.

A scan is a generator, which yields when it needs the next piece. So it keeps its place, and does
not read the text again from the start.
"""

import re
from collections.abc import Callable, Generator
from functools import cache
from typing import TypeVar

T = TypeVar("T")
Scan = Generator[None, None, T]
Output = Callable[[str], object]

_LONGEST_FENCE = 4


class Markers:
    """Literal strings to look for. Of two that start at one place, the longer is found."""

    def __init__(self, *literals: str) -> None:
        self.literals = literals
        self.longest = max(map(len, literals))
        self.prefixes = {each[:end] for each in literals for end in range(1, len(each))}
        self.first = re.compile(f"[{re.escape(''.join({each[0] for each in literals}))}]")
        self.whole = re.compile("|".join(map(re.escape, sorted(literals, key=len, reverse=True))))


class Scanner:
    """The text that has arrived, and how far it has been read."""

    def __init__(self, text: str = "", *, has_ended: bool = False) -> None:
        self.text = text
        self.position = 0
        self.has_ended = has_ended

    def add(self, piece: str) -> None:
        self.text, self.position = self.text[self.position :] + piece, 0

    def peek(self, count: int = 1) -> Scan[str]:
        """The next characters, left unread. There are fewer only at the end."""
        while len(self.text) - self.position < count and not self.has_ended:
            yield
        return self.text[self.position : self.position + count]

    def take(self, literal: str) -> Scan[bool]:
        """Read `literal` if it comes next. This waits only while it may."""
        for count in range(1, len(literal) + 1):
            if (yield from self.peek(count)) != literal[:count]:
                return False
        self.position += len(literal)
        return True

    def read_while(self, run: re.Pattern[str], output: Output) -> Scan[None]:
        """Read a run of characters, given as a pattern such as `\\s+`."""
        while (yield from self.peek()) and (found := run.match(self.text, self.position)):
            self.position = found.end()
            output(found[0])

    def read_until(self, markers: Markers, output: Output) -> Scan[str]:
        """Output the text before the next marker, and return the marker; "" at the end."""
        while True:
            end, marker = self._find(markers)
            before, self.position = self.text[self.position : end], end + len(marker)
            if before:
                output(before)
            if marker or self.has_ended:
                return marker
            yield

    def read_until_outside_code(self, markers: Markers, output: Output) -> Scan[str]:
        """As `read_until`, passing over the markers in Markdown's code spans and fences."""
        in_prose = _joined(markers, "`")
        while (marker := (yield from self.read_until(in_prose, output))) == "`":
            ticks = marker
            output(marker)
            while (yield from self.take("`")):
                ticks = (ticks + "`")[:_LONGEST_FENCE]
                output("`")
            yield from self._read_code(ticks, markers, output)
        return marker

    def unread(self, text: str) -> None:
        """Put back what was read last."""
        if len(text) <= self.position:
            self.position -= len(text)
        else:
            self.add("")
            self.text = text + self.text

    def _read_code(self, ticks: str, markers: Markers, output: Output) -> Scan[None]:
        ends = (ticks,) if len(ticks) >= 3 else (ticks, "\n")
        found = yield from self.read_until(_joined(markers, *ends), output)
        if found and found not in ends:
            # Only its end shows that this is code: a stray backtick must not disarm a marker.
            held = [found]
            end = yield from self.read_until(_joined(None, *ends), held.append)
            found = "".join(held) + end
            if end != ticks:
                self.unread(found)
                return
        if found:
            output(found)

    def _find(self, markers: Markers) -> tuple[int, str]:
        """Where the next marker starts, or may start once more has arrived."""
        text, start = self.text, self.position
        while candidate := markers.first.search(text, start):
            start = candidate.start()
            if not self.has_ended and text[start : start + markers.longest] in markers.prefixes:
                return start, ""
            if found := markers.whole.match(text, start):
                return start, found[0]
            start += 1
        return len(text), ""


def result_of(scan: Scan[T]) -> T:
    """The result of a scan over text that has ended, which never has to wait."""
    try:
        next(scan)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("The scan waits for more text.")


def ignore(text: str) -> None:
    """An output for text that nobody needs."""


@cache
def _joined(markers: Markers | None, *more: str) -> Markers:
    return Markers(*(markers.literals if markers else ()), *more)
