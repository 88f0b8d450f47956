"""`Citation`, and the markers by which a model cites a source in its text."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

#: A `Citation`'s fields, as they are stored.
StoredCitation = dict[str, Any]

INSTRUCTION = (
    "Some passages come with a marker that begins with [cite: and ends with ]. When your answer "
    "uses such a passage, copy its marker exactly, at the end of the sentence. Never make up a "
    "marker, and do not list sources: the user is shown those that you mark."
)
#: Text is held back only while it is shorter than this.
_MAX_HELD = 1_000

# Models also write a marker with other brackets or none, and put several ids in one.
_ID = r"[0-9a-f]{6}"
#: After one of these, "cite:" is the end of a word, as in "solicite:", or part of an address.
_IN_WORD = "[a-zà-ÿ/]"
_INSIDE = r"[^\[\]【】\n]{0,200}+"
_ONE = (
    rf"(?:\[\[cite:{_INSIDE}\]\]|[\[【]\^?cite:{_INSIDE}[\]】]"
    rf"|\(cite: ?(?!\d{{6}} ){_ID}\b[\w:,; ]{{0,200}}+\)|(?<!{_IN_WORD})cite:{_ID}(?![a-z0-9]))"
)
_WORD_BEGUN = r"c(?:i(?:te?)?)?"
_UNCLOSED = rf"(?:\[?\[|【)\^?cite:{_INSIDE}"
_BEGUN = (
    rf"(?:\[?\[|【)\^?(?:{_WORD_BEGUN})?|{_UNCLOSED}|\[\[cite:{_INSIDE}\]"
    rf"|\(cite:[\w:,; ]{{0,210}}+|{_WORD_BEGUN}|cite:[0-9a-f]{{0,5}}"
)
_SEVERAL = rf"{_ONE}(?:[,;]? ?{_ONE})*+"
_MARKERS = re.compile(rf" ?(?:\({_SEVERAL}\)|{_SEVERAL})", re.IGNORECASE)
_CUT_SHORT = re.compile(r"(?:\[?\[|【)\^?cite:\w*\Z", re.IGNORECASE)
_UNDECIDED = re.compile(rf"(?:(?:{_BEGUN})\Z|{_ONE}|[\s,;(])++", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Citation:
    """Where a passage that an answer cites is from."""

    title: str
    page: int | None = None
    #: An http or https address, or "".
    url: str = ""


def id_of(citation: Citation) -> str:
    """Return its id in a marker.

    A digest and not a count: it is the same in every branch, attempt and run, and one that a
    model makes up names nothing.
    """
    return hashlib.sha256(repr(tuple(vars(citation).values())).encode()).hexdigest()[:6]


def marker_of(id: str) -> str:
    return f"[cite:{id}]"


def cited_ids(text: str) -> list[str]:
    """Return the ids in the text's markers, each once, in order."""
    return list(dict.fromkeys(re.findall(_ID, " ".join(_MARKERS.findall(text)).lower())))


def without_markers(text: str) -> str:
    return _CUT_SHORT.sub("", _MARKERS.sub("", text)).rstrip()


class MarkerGate:
    """Takes the markers out of a streamed text, holding back what may turn out to be one."""

    def __init__(self) -> None:
        self._held = ""
        #: A letter, if what was let through ends inside a word.
        self._before = ""

    def let_through(self, piece: str) -> str:
        before = self._before
        text = before + self._held + piece
        ends = (found.start() for found in _UNDECIDED.finditer(text) if found.end() == len(text))
        start = next(ends, len(text))
        if len(text) - start > _MAX_HELD:
            start = len(text)
        self._held = text[start:]
        if start:
            self._before = "x" if re.match(_IN_WORD, text[start - 1], re.IGNORECASE) else ""
        return _MARKERS.sub("", text[:start]).removeprefix(before)
