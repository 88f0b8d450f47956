"""BM25 over a full-text index, scoring a bounded number of rows whatever the scope's size.

PostgreSQL's own ranking ignores how rare a word is, and reads every row that matches. Here a sample
tells how common each word is, the rarest choose the rows, and the best of those are scored in full.
"""

import heapq
from collections.abc import Iterable
from itertools import accumulate, combinations

from ..bm25 import K1, OTHER_FORM, B, weight_of
from ..words import query_words
from .lexemes import Counted, Lexicon, quote
from .schema import WORDS, execute
from .selection import LIVE, Selection, estimate_size

#: Of a long query, only so many of the longest words are looked up.
MAX_WORDS = 64
SAMPLE = 1_000
#: A word that the sample has fewer times is counted in the index, up to `MAX_COUNTED`.
MIN_SAMPLED, MAX_COUNTED = 4, 500
#: Rows that are read for the rare words, and for combinations of the others.
RARE_ROWS, COMMON_ROWS = 3_000, 1_500
#: So many of the others are combined, leaving out those that over this share of the entries have.
MAX_COMBINED, UBIQUITOUS = 4, 0.1
#: Beyond those that were asked for, since the first ranking is only near to BM25.
SPARE_ROWS = 50
#: About how often a row has a lexeme, which nothing tells as cheaply. For n occurrences, `ts_rank`
#: gives a tenth of (1 + 1/4 + ... + 1/n²) / (π²/6), and that sum is near π²/6 - 1/(n + 0.5).
_OCCURRENCES = "(1 / (1.645::float8 - 16.45::float8 * ts_rank(words, {}::tsquery)) - 0.5::float8)"


class KeywordSearch:
    """One query. `queued` holds the entries that the index does not have yet."""

    def __init__(self, rows: Selection, query: str, queued: dict[int, Counted]) -> None:
        self._rows, self._queued = rows, queued
        words = sorted(query_words(query), key=len, reverse=True)[:MAX_WORDS]
        self._terms = list(dict.fromkeys(map(Lexicon(rows["scope"]).term, words)))
        self._lexemes = sorted({lexeme for term in self._terms for lexeme in term})
        #: How many indexed entries there are, and how many have each lexeme.
        self._indexed, total_length, self._having = self._measure()
        size = self._indexed + len(queued)
        total_length += sum(each.length for each in queued.values())
        self._slope = K1 * B * size / (total_length or 1)
        self._weights = {
            lexeme: weight_of(having + sum(lexeme in e.counts for e in queued.values()), size)
            for lexeme, having in self._having.items()
        }

    def full_score(self) -> float:
        return sum(self._weights[term.word] for term in self._terms) / (K1 + 1)

    def best(self, count: int) -> dict[int, float]:
        entries = self._shortlist(count + SPARE_ROWS) | self._queued
        top = heapq.nlargest(count, ((self._score(entry), id) for id, entry in entries.items()))
        return {id: score for score, id in top if score}

    def _score(self, entry: Counted) -> float:
        norm, score = K1 * (1 - B) + self._slope * entry.length, 0.0
        other_forms = {stem: entry.counts.get(stem, 0) for _, stem in self._terms}
        for word, stem in self._terms:
            count = entry.counts.get(word, 0)
            other_forms[stem] -= count
            score += self._weights[word] * count / (count + norm)
        for stem, count in other_forms.items():
            if count > 0:
                score += OTHER_FORM * self._weights[stem] * count / (count + norm)
        return score

    def _measure(self) -> tuple[float, float, dict[str, float]]:
        """Return the indexed entries' number and total length, and how many have each lexeme."""
        counts = "".join(", count(*) FILTER (WHERE words @@ %s::tsquery)" for _ in self._lexemes)
        [(sampled, highest, length, *found)] = execute(
            f"""
            SELECT count(*), max(hash), sum(length) {counts} FROM (
                SELECT hashint8(entry_id) AS hash, length, words FROM {WORDS}
                WHERE scope = %s ORDER BY 1 LIMIT {SAMPLE}
            ) AS sample
            """,
            [*map(quote, self._lexemes), self._rows["scope"]],
        )
        size = estimate_size(sampled, SAMPLE, highest)
        scale = size / (sampled or 1)
        in_sample = dict(zip(self._lexemes, found, strict=True))
        having = {lexeme: count * scale for lexeme, count in in_sample.items()}
        if sampled == SAMPLE:
            rare = [lexeme for lexeme, count in in_sample.items() if count < MIN_SAMPLED]
            for lexeme, count in zip(rare, self._count(rare), strict=True):
                having[lexeme] = count if count < MAX_COUNTED else max(count, having[lexeme])
        return size, (length or 0) * scale, having

    def _count(self, lexemes: list[str]) -> list[int]:
        rows = execute(
            f"""
            SELECT (SELECT count(*) FROM (
                SELECT FROM {WORDS} WHERE words @@ query AND scope || '' = %s LIMIT {MAX_COUNTED}
            ) AS found) FROM unnest(%s::text[]::tsquery[]) WITH ORDINALITY AS asked (query, place)
            ORDER BY place
            """,
            [self._rows["scope"], list(map(quote, lexemes))],
        )
        return [count for (count,) in rows]

    def _choose(self) -> tuple[str, list[str]]:
        """Return a `tsquery` for any rare word, and ever looser ones for the common words."""
        present = sorted(filter(self._having.get, self._lexemes), key=self._having.__getitem__)
        totals = accumulate(self._having[lexeme] for lexeme in present)
        rare = [
            lexeme
            for lexeme, total in zip(present, totals, strict=True)
            if min(total, self._indexed) <= RARE_ROWS
        ]
        stems = {term.stem for term in self._terms}
        common = [lexeme for lexeme in present[len(rare) :] if lexeme in stems]
        telling = [each for each in common if self._having[each] <= UBIQUITOUS * self._indexed]
        chosen = telling[:MAX_COMBINED] if len(telling) > 1 else common[:2]
        return _any_of(map(quote, rare)), [
            _any_of(" & ".join(map(quote, some)) for some in combinations(chosen, size))
            for size in range(len(chosen), 1, -1)
        ] + list(map(quote, chosen))

    def _shortlist(self, count: int) -> dict[int, Counted]:
        rare, common = self._choose()
        values: dict[str, object] = {**self._rows, "lexemes": self._lexemes}

        def given(value: object) -> str:
            values[name := f"value{len(values)}"] = value
            return f"%({name})s"

        def gain(word: str, stem: str) -> str:
            of_word, of_stem = given(quote(word)), given(quote(stem))
            return f"""
                CASE WHEN words @@ {of_stem}::tsquery THEN
                    (1 - norm / (norm + {_OCCURRENCES.format(of_stem)})) * CASE
                    WHEN words @@ {of_word}::tsquery THEN {self._weights[word]:f}::float8
                    ELSE {OTHER_FORM * self._weights[stem]:f}::float8 END
                ELSE 0::float8 END
            """

        def matching(queries: list[str], limit: int) -> str:
            # PostgreSQL begins on a looser query only if the stricter ones leave room.
            norm = f"{K1 * (1 - B):f}::float8 + {self._slope:.9f}::float8 * length AS norm"
            select = f"SELECT entry_id, words, {norm} FROM {WORDS} WHERE {LIVE} AND words @@"
            union = " UNION ALL ".join(f"{select} {given(each)}::tsquery" for each in queries)
            return f"({union} LIMIT {limit})"

        # Twice, as how many have the rare words is partly an estimate.
        sources = [matching([rare], 2 * RARE_ROWS)] if rare else []
        sources += [matching(common, COMMON_ROWS)] if common else []
        if not sources:
            return {}
        rows = execute(
            f"""
            SELECT entry_id, length, array_agg(lexeme), array_agg(cardinality(positions))
            FROM (
                SELECT DISTINCT entry_id, {" + ".join(gain(*term) for term in self._terms)} AS rough
                FROM ({" UNION ALL ".join(sources)}) AS matches
                ORDER BY rough DESC, entry_id DESC LIMIT {count:d}
            ) AS best,
            LATERAL (SELECT length, words FROM {WORDS} WHERE entry_id = best.entry_id LIMIT 1) AS e,
            unnest(ts_filter(setweight(words, 'A', %(lexemes)s::text[]), '{{A}}'))
            GROUP BY entry_id, length
            """,
            values,
        )
        return {
            id: Counted(length, dict(zip(lexemes, counts, strict=True)))
            for id, length, lexemes, counts in rows
        }


def _any_of(queries: Iterable[str]) -> str:
    return " | ".join(queries)
