"""Holds back the part of a streamed answer that may turn out to be a tool call."""

import re

from ...support.scanner import Markers, Scan, Scanner, ignore
from .markup import CALL_KEYS, OPENERS

_SPACE = re.compile(r"\s+")
_LANGUAGE = re.compile(r"[\w-]+")
_FUNCTION = re.compile(r"[\w.]+")
_FENCE = Markers("```")
_JSON_MARKS = Markers("{", "}", '"', "```")
_STRING_MARKS = Markers('"', '\\"', "\\\\")


class CallGate:
    """Lets text through once `rescue_calls` could not take it for a call."""

    def __init__(self) -> None:
        self._passed: list[str] = []
        #: The start of the answer, for as long as all of it may be a call.
        self._opening: list[str] | None = []
        self._scanner = Scanner()
        self._scan = _wait_for_prose(self._scanner)
        self._is_shut = False

    def let_through(self, piece: str) -> str:
        """The text that this piece shows to be safe, which may include earlier pieces."""
        if self._is_shut:
            return ""
        self._scanner.add(piece)
        if self._opening is not None:
            self._opening.append(piece)
            if next(self._scan, True) is None:
                return ""
            self._scanner, self._opening = Scanner("".join(self._opening)), None
            self._scan = _pass_prose(self._scanner, self._passed)
        self._is_shut = next(self._scan, True) is not None
        passed = "".join(self._passed)
        self._passed.clear()
        return passed


def _pass_prose(scanner: Scanner, passed: list[str]) -> Scan[None]:
    """Pass text on up to the first markup. Only the whole answer shows if that is a mention."""
    yield from scanner.read_until_outside_code(OPENERS, passed.append)


def _wait_for_prose(scanner: Scanner) -> Scan[None]:
    """Read on until the answer can no longer be made of bare or fenced calls alone."""
    while True:
        yield from scanner.read_while(_SPACE, ignore)
        if is_fenced := (yield from scanner.take("```")):
            yield from scanner.read_while(_LANGUAGE, ignore)
            yield from scanner.read_while(_SPACE, ignore)
        if not (yield from _may_be_calls(scanner, is_fenced=is_fenced)):
            return
        yield from scanner.read_until(_FENCE, ignore)
        while not is_fenced:  # Whatever follows a bare call is not shown either.
            scanner.position = len(scanner.text)
            yield


def _may_be_calls(scanner: Scanner, *, is_fenced: bool) -> Scan[bool]:
    if is_fenced:
        for opener in OPENERS.literals:
            if (yield from scanner.take(opener)):
                return True
    if (yield from scanner.take("[")):
        yield from scanner.read_while(_SPACE, ignore)
        name: list[str] = []
        yield from scanner.read_while(_FUNCTION, name.append)
        if name:
            return (yield from scanner.take("("))
    return (yield from scanner.take("{")) and (yield from _has_only_call_keys(scanner))


def _has_only_call_keys(scanner: Scanner) -> Scan[bool]:
    """Read an object, up to its end or the first key that no call has."""
    depth, has_keys = 1, False
    while depth and (mark := (yield from scanner.read_until(_JSON_MARKS, ignore))) != "```":
        if mark != '"':
            depth += 1 if mark == "{" else -1
            continue
        string: list[str] = []
        while (yield from scanner.read_until(_STRING_MARKS, string.append)) != '"':
            pass
        yield from scanner.read_while(_SPACE, ignore)
        if depth == 1 and (yield from scanner.take(":")):
            if "".join(string) not in (*CALL_KEYS, "function", "index"):
                return False
            has_keys = True
    if depth:
        scanner.unread("```")
    return has_keys
