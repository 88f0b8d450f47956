"""Ranks a given scope's entries by keywords and, with an embedder, by meaning."""

import logging
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from ...conf import get_settings
from ...engine.errors import InvalidInput, did_you_mean
from ..embed import Embedded, get_embedding
from ..entries import read_string
from ..scope import MemoryScope
from .in_process import ScopeIndex, current_index

logger = logging.getLogger("thena_django")

Mode = Literal["combined", "keyword", "vector"]
MAX_LIMIT = 500
#: The rest of a longer query is ignored.
MAX_QUERY_LENGTH = 2_000
#: How many of each ranking's best are considered for the combined one.
CANDIDATES = 50


@dataclass(frozen=True, kw_only=True)
class Hit:
    """An entry that a search found."""

    id: int
    text: str
    key: str
    source: str
    #: From 0 to 1, and comparable only within one search.
    score: float
    #: BM25. None when the entry is not among the best by keyword.
    keyword_score: float | None
    #: The cosine. None when the entry or the query has no vector from the present model.
    vector_score: float | None
    #: Of a document's passage, as far as they are known.
    title: str = ""
    page: int | None = None
    url: str = ""

    def __str__(self) -> str:
        return self.text


class _Scores(NamedTuple):
    score: float
    keyword_score: float | None
    vector_score: float | None


def search(scope: MemoryScope, query: str, limit: int = 5, *, mode: Mode = "combined") -> list[Hit]:
    """Return the best entries, best first. With no embedder that works, "combined" is "keyword"."""
    check_limit(limit)
    _check_mode(mode)
    if not (query := read_string("query", query)[:MAX_QUERY_LENGTH]):
        return []
    embedding = None if mode == "keyword" else get_embedding()
    embedded = embedding.try_query(query) if embedding else None
    with current_index(scope) as index:
        count = max(limit, CANDIDATES) if embedded else limit
        by_keyword = {} if mode == "vector" else index.keywords.best(query, count)
        by_vector, lowest = _by_vector(index, embedded, count, by_keyword)
        ranked = _combine(by_keyword, index.keywords.full_score(query), by_vector, lowest)
    best = sorted(ranked, key=lambda id: (ranked[id].score, id), reverse=True)[:limit]
    # The index only proposes. What is returned is read from the scope's own rows.
    columns = ("id", "text", "key", "source", "title", "page", "url")
    rows = scope.entries().unexpired().filter(pk__in=best).values(*columns)
    hits = {row["id"]: Hit(**row, **ranked[row["id"]]._asdict()) for row in rows}
    return [hits[id] for id in best if id in hits]


def check_limit(limit: object) -> None:
    if not isinstance(limit, int) or not 1 <= limit <= MAX_LIMIT:
        raise InvalidInput(f"limit must be from 1 to {MAX_LIMIT}, not {limit!r:.50}.")


def _check_mode(mode: object) -> None:
    if mode not in get_args(Mode):
        raise InvalidInput(f"mode cannot be {mode!r:.50}. {did_you_mean(mode, get_args(Mode))}")
    if mode == "vector" and get_settings().EMBEDDER is None:
        raise InvalidInput("A search by vector needs THENA['EMBEDDER'].")


def _by_vector(
    index: ScopeIndex, query: Embedded | None, count: int, also: dict[int, float]
) -> tuple[dict[int, float], float]:
    if query is None:
        return {}, 0
    if index.vectors.keys() - {query.embedded_with} and not index.has_warned:
        index.has_warned = True
        logger.warning(
            "Some entries were embedded with another model than %r, and are found only by "
            "keyword. Run `manage.py thena_reembed`.",
            query.embedded_with,
        )
    vectors = index.vectors.get(query.embedded_with)
    return vectors.best(query.vector, count, also) if vectors else ({}, 0)


def _combine(
    by_keyword: dict[int, float], full_score: float, by_vector: dict[int, float], lowest: float
) -> dict[int, _Scores]:
    """Average both scores, each scaled to 0-1, as every model has a range of its own."""
    configured = get_settings().EMBEDDER
    near = [
        id for id, cosine in by_vector.items() if configured and cosine > configured.MIN_SIMILARITY
    ]
    best_keyword = max(by_keyword.values(), default=0)
    spread = max(by_vector.values(), default=0) - lowest
    ranked = {}
    for id in {*by_keyword, *near}:
        keyword, cosine = by_keyword.get(id), by_vector.get(id)
        if cosine is None:  # It stands on its keywords, or it could never reach the top.
            score = by_keyword[id] / best_keyword
        else:
            score = (cosine - lowest) / spread if spread else 1
        if cosine is not None and by_keyword:
            # Against a full match, so that one chance word in common does not outvote meaning.
            score = (score + (keyword or 0) / max(full_score, best_keyword)) / 2
        ranked[id] = _Scores(score, keyword, cosine)
    return ranked
