"""BM25 over one scope's entries, in plain Python."""

import heapq
import math
import sys
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import compress

from .words import query_words, stem_of, words_of

K1, B = 1.2, 0.75
#: What another form of a word counts for, beside the word itself.
OTHER_FORM = 0.7
#: Of a long query, only so many of the rarest words are looked up.
MAX_WORDS = 32
ROUNDING = 1e-9


def weight_of(having: float, total: float) -> float:
    """Return the most that a word can add to a score, if `having` of `total` entries have it."""
    having = min(having, total)
    return (K1 + 1) * math.log(1 + (total - having + 0.5) / (having + 0.5))


class _Postings:
    """The entries that have a word, by ascending id. Arrays take a tenth of a dict's room."""

    __slots__ = ("counts", "ids")

    def __init__(self) -> None:
        self.ids = array("q")
        self.counts = bytearray()

    def pairs(self) -> Iterable[tuple[int, int]]:
        return zip(self.ids, self.counts, strict=True)

    def pairs_among(self, wanted: Collection[int]) -> list[tuple[int, int]]:
        ids = self.ids
        if len(wanted) * 10 > len(ids):  # A look-up costs about as much as passing ten by.
            return list(compress(self.pairs(), map(wanted.__contains__, ids)))
        places = ((id, bisect_left(ids, id)) for id in wanted)
        return [(id, self.counts[at]) for id, at in places if at < len(ids) and ids[at] == id]


class KeywordIndex:
    """An inverted index that ranks entries by BM25."""

    def __init__(self) -> None:
        self._postings: dict[str, _Postings] = {}
        self._forms: dict[str, set[str]] = {}
        self._words: dict[int, tuple[str, ...]] = {}
        self._lengths: dict[int, int] = {}
        self._total_length = 0

    def add(self, id: int, text: str) -> None:
        words = words_of(text)
        counts = Counter(words)
        for word, count in counts.items():
            if (postings := self._postings.get(word)) is None:
                postings = self._postings[sys.intern(word)] = _Postings()
                self._forms.setdefault(stem_of(word), set()).add(word)
            ids = postings.ids
            at = bisect_left(ids, id) if ids and ids[-1] > id else len(ids)
            ids.insert(at, id)
            postings.counts.insert(at, min(count, 255))
        self._words[id] = tuple(map(sys.intern, counts))
        self._lengths[id] = len(words)
        self._total_length += len(words)

    def remove(self, id: int) -> None:
        self._total_length -= self._lengths.pop(id)
        for word in self._words.pop(id):
            postings = self._postings[word]
            at = bisect_left(postings.ids, id)
            del postings.ids[at], postings.counts[at]
            if not postings.ids:
                del self._postings[word]
                self._forms[stem := stem_of(word)].remove(word)
                if not self._forms[stem]:
                    del self._forms[stem]

    def best(self, query: str, count: int) -> dict[int, float]:
        """Return the scores of the `count` best entries."""
        weighted = self._weigh(query)
        scores: dict[int, float] = {}
        still_to_gain = sum(weight for weight, _ in weighted)
        for weight, postings in weighted:
            pairs = postings.pairs()
            # Common words come last, when often only the leaders can still reach the top.
            if len(scores) >= count and len(postings.ids) * 4 > len(scores):
                bar = heapq.nlargest(count, scores.values())[-1] - still_to_gain - ROUNDING
                if bar > 0:
                    scores = {id: score for id, score in scores.items() if score >= bar}
                    pairs = postings.pairs_among(scores)
            self._add_scores(scores, weight, pairs)
            still_to_gain -= weight
        top = heapq.nlargest(count, zip(scores.values(), scores, strict=True))
        return {id: score for score, id in top}

    def full_score(self, query: str) -> float:
        """Return the score of an entry of average length that has each query word once."""
        words = query_words(query)
        return sum(self._weight_of(self._postings.keys() & {word}) for word in words) / (K1 + 1)

    def _add_scores(
        self, scores: dict[int, float], weight: float, pairs: Iterable[tuple[int, int]]
    ) -> None:
        lengths, so_far = self._lengths, scores.get
        base, slope = K1 * (1 - B), K1 * B * len(lengths) / self._total_length
        for id, count in pairs:
            scores[id] = so_far(id, 0.0) + weight * count / (count + base + slope * lengths[id])

    def _weigh(self, query: str) -> list[tuple[float, _Postings]]:
        """Return the most that each form of the query's words can add, highest first."""
        weights: dict[str, float] = {}
        for word in query_words(query):
            forms = self._forms.get(stem_of(word), ())
            of_family = OTHER_FORM * self._weight_of(forms)
            for form in forms:
                weight = self._weight_of([word]) if form == word else of_family
                weights[form] = max(weight, weights.get(form, 0))
        heaviest = sorted(weights, key=lambda word: (-weights[word], word))
        stems = set(list(dict.fromkeys(map(stem_of, heaviest)))[:MAX_WORDS])
        return [(weights[w], self._postings[w]) for w in heaviest if stem_of(w) in stems]

    def _weight_of(self, words: Iterable[str]) -> float:
        return weight_of(sum(len(self._postings[word].ids) for word in words), len(self._lengths))
