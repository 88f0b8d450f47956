"""Words as full-text lexemes. They are split and stemmed here, as for the in-process index."""

import hashlib
from base64 import b64encode
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from ..words import stem_of, words_of

# Together these keep any entry within the megabyte that a `tsvector` may have.
MAX_WORD_BYTES, MAX_DISTINCT_WORDS, MAX_COUNT = 64, 4_000, 16
_POSITIONS = [",".join(map(str, range(1, count + 1))) for count in range(MAX_COUNT + 1)]


class Term(NamedTuple):
    """The lexemes of a word and of all its forms. For a code or a number they are the same."""

    word: str
    stem: str


class Counted(NamedTuple):
    """An entry's length in words, and how often it has each lexeme."""

    length: int
    counts: dict[str, int]


@lru_cache(maxsize=32_768)
def _unscoped(word: str) -> Term:
    cut = word.encode()[:MAX_WORD_BYTES].decode(errors="ignore")
    return Term(f"={cut}", f"~{stem_of(cut)}" if cut.isalpha() else f"={cut}")


class Lexicon:
    """One scope's lexemes. They begin with its hash, so it has its own lists in the GIN index."""

    def __init__(self, scope_key: str) -> None:
        self._prefix = b64encode(hashlib.sha256(scope_key.encode()).digest()[:3]).decode()

    def term(self, word: str) -> Term:
        plain = _unscoped(word)
        return Term(self._prefix + plain.word, self._prefix + plain.stem)

    def count(self, key: str, text: str) -> Counted:
        words, prefix = words_of(f"{key} {text}"), self._prefix
        counts: dict[str, int] = {}
        for word, count in list(Counter(words).items())[:MAX_DISTINCT_WORDS]:
            exact, stem = _unscoped(word)
            counts[prefix + exact] = count
            if stem != exact:
                counts[prefix + stem] = counts.get(prefix + stem, 0) + count
        if max(counts.values(), default=0) > MAX_COUNT:
            counts = {lexeme: min(count, MAX_COUNT) for lexeme, count in counts.items()}
        return Counted(len(words), counts)


def quote(lexeme: str) -> str:
    """Return a lexeme as a `tsquery`. A word holds no quote or backslash."""
    return f"'{lexeme}'"


def as_tsvector(counts: dict[str, int]) -> str:
    """Return a `tsvector` whose positions say only how often each lexeme occurs."""
    return " ".join([f"'{lexeme}':{_POSITIONS[count]}" for lexeme, count in counts.items()])
