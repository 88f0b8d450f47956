"""Merges a document's corrections with a new version of its file."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ..models import Correction
from .index.words import words_of
from .readers import Passage

#: A passage is the same one while its text and source are.
Identity = tuple[str, str]
#: How much of a passage another must have, to count as its new version.
_MIN_LIKENESS = 0.4
#: A row's "Column: value", which says nothing without the row's name.
_FIELD = re.compile(r"(?![-*•] )[^:]{1,60}: ")
#: A side of a `Correction`: a passage's fields and, if the file has split it, the `rest`.
Version = dict[str, Any] | None


def identity(passage: Passage) -> Identity:
    return passage.text, passage.source


def as_version(passages: list[Passage]) -> Version:
    if not passages:
        return None
    first, *rest = (each._asdict() for each in passages)
    return first | {"rest": rest} if rest else first


def passages_in(version: Version) -> list[Passage]:
    pieces = [version, *version.get("rest", ())] if version else []
    return [Passage(*(each[name] for name in Passage._fields)) for each in pieces]


@dataclass
class Merge:
    #: The corrections that stand, with changes that are not saved yet.
    kept: list[Correction] = field(default_factory=list)
    #: By id, the edited entries and the file's passages whose place they take.
    places: dict[int, Passage] = field(default_factory=dict)


def merge(
    corrections: list[Correction], wanted: dict[Identity, Passage], stored: dict[int, Passage]
) -> Merge:
    """Take what the corrections cover out of the file's `wanted` passages, and out of `stored`."""
    merged, changed = Merge(), []
    everything = list(wanted.values())
    for each in corrections:
        edited = stored.get(each.entry_id)
        original = list(map(identity, passages_in(each.original)))
        if original and all(key in wanted for key in original):
            same = [wanted.pop(key) for key in original]
            each.original, each.has_conflict, each.incoming = as_version(same), False, None
            merged.places[each.entry_id] = same[0]
        elif edited and identity(edited) in wanted:
            continue  # The file has taken the correction over.
        else:
            changed.append(each)
        merged.kept.append(each)
    edits = {each.entry_id: stored.pop(each.entry_id, None) for each in merged.kept}
    for edited in filter(None, edits.values()):
        wanted.pop(identity(edited), None)
    if changed:
        known = set(map(identity, stored.values()))
        successors = _Successors([p for key, p in wanted.items() if key not in known], everything)
        for each in changed:
            edited = edits[each.entry_id]
            earlier = passages_in(each.incoming) + passages_in(each.original)
            taken = successors.take(earlier or list(filter(None, [edited])), edited)
            for successor in taken:
                del wanted[identity(successor)]
            each.incoming = as_version(taken)
            each.has_conflict = bool(taken or each.original)
            if not taken and not edited:  # The file has dropped it too.
                merged.kept.remove(each)
    return merged


class _Successors:
    """Finds which of a file's new passages took the place of an earlier one."""

    def __init__(self, new: list[Passage], everything: list[Passage]) -> None:
        self._new = {passage: _features(passage) for passage in new}
        self._counts = Counter(word for passage in everything for word in _features(passage))
        self._sentences = {passage: _sentences(passage) for passage in new}
        self._uses = Counter(each for passage in everything for each in _sentences(passage))

    def take(self, versions: list[Passage], edited: Passage | None) -> list[Passage]:
        """Return the likest one and, as a file may be split anew, any that repeat the earlier."""
        likest, said = self._likest(versions), set().union(*map(_sentences, versions))
        withdrawn = {
            each
            for each in said - (_sentences(edited) if edited else set())
            if self._uses[each] == 1 and len(each.split()) > 2 and not _FIELD.match(each)
        }
        taken = [
            each
            for each in self._new
            if each is likest or self._sentences[each] <= said or self._sentences[each] & withdrawn
        ]
        for each in taken:
            del self._new[each]
        return taken

    def _likest(self, versions: list[Passage]) -> Passage | None:
        scores = [
            (self._likeness(features, theirs), passage)
            for features in map(_features, versions)
            for passage, theirs in self._new.items()
        ]
        likeness, best = max(scores, key=lambda each: each[0], default=(0, None))
        return best if likeness >= _MIN_LIKENESS else None

    def _likeness(self, earlier: set[str], later: set[str]) -> float:
        # What many passages share, such as headings and columns' names, says little.
        def weight(words: set[str]) -> float:
            return sum(1 / max(self._counts[word], 1) for word in words)

        return weight(earlier & later) / weight(earlier)


def _sentences(passage: Passage) -> set[str]:
    return set(re.split(r"\s*\n\s*|(?<=[.!?;])\s+", passage.text))


def _features(passage: Passage) -> set[str]:
    """Return its words and its first line, so that a row's name outweighs its price."""
    return {*words_of(passage.text), passage.text.partition("\n")[0] + "\n"}
