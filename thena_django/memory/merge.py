"""Merges a document's corrections with a new version of its file."""

from collections import Counter
from dataclasses import dataclass, field

from ..models import Correction
from .index.words import words_of
from .readers import Passage

#: A passage is the same one while its text and source are.
Identity = tuple[str, str]
#: How much of a passage another must have, to count as its new version.
_MIN_LIKENESS = 0.4


def identity(passage: Passage) -> Identity:
    return passage.text, passage.source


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
        if each.original and (same := wanted.pop(identity(Passage(**each.original)), None)):
            each.original, each.has_conflict, each.incoming = same._asdict(), False, None
            merged.places[each.entry_id] = same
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
            earlier = [Passage(**version) for version in (each.incoming, each.original) if version]
            if successor := successors.take(earlier or list(filter(None, [edited]))):
                del wanted[identity(successor)]
            each.incoming = successor._asdict() if successor else None
            each.has_conflict = bool(successor or each.original)
            if not successor and not edited:  # The file has dropped it too.
                merged.kept.remove(each)
    return merged


class _Successors:
    """Finds which of a file's new passages took the place of an earlier one."""

    def __init__(self, new: list[Passage], everything: list[Passage]) -> None:
        self._new = {passage: _features(passage) for passage in new}
        self._counts = Counter(word for passage in everything for word in _features(passage))

    def take(self, versions: list[Passage]) -> Passage | None:
        scores = [
            (self._likeness(features, theirs), passage)
            for features in map(_features, versions)
            for passage, theirs in self._new.items()
        ]
        likeness, best = max(scores, key=lambda each: each[0], default=(0, None))
        if best is None or likeness < _MIN_LIKENESS:
            return None
        del self._new[best]
        return best

    def _likeness(self, earlier: set[str], later: set[str]) -> float:
        # What many passages share, such as headings and columns' names, says little.
        def weight(words: set[str]) -> float:
            return sum(1 / max(self._counts[word], 1) for word in words)

        return weight(earlier & later) / weight(earlier)


def _features(passage: Passage) -> set[str]:
    """Return its words and its first line, so that a row's name outweighs its price."""
    return {*words_of(passage.text), passage.text.partition("\n")[0] + "\n"}
