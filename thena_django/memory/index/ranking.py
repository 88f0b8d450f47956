"""Ranks a given scope's entries by keywords and, as configured, by meaning and by a reranker."""

import logging
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

from ...conf import from_settings, get_settings
from ...engine.errors import InvalidInput, did_you_mean
from ..embed import get_embedding
from ..entries import read_string
from ..scope import MemoryScope
from .backend import Candidates, get_backend
from .rerank import Reranking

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
    #: The row of a searchable model that the passage is from, as in "shop.product:7".
    row: str | None = None
    #: The reranker's own score. None when the search was not reranked.
    rerank_score: float | None = None

    def __str__(self) -> str:
        return self.text


class _Scores(NamedTuple):
    score: float
    keyword_score: float | None
    vector_score: float | None


def search(scope: MemoryScope, query: str, limit: int, *, mode: Mode) -> list[Hit]:
    """Return the best entries, best first. With no embedder that works, "combined" is "keyword"."""
    _check_mode(mode)
    if not query:
        return []
    embedding = None if mode == "keyword" else get_embedding()
    embedded = embedding.try_query(query) if embedding else None
    count = max(limit, CANDIDATES) if embedded else limit
    found = get_backend().candidates(scope, "" if mode == "vector" else query, embedded, count)
    if embedded and found.has_other_vectors:
        _warn_of_other_vectors(embedded.embedded_with)
    ranked = _combine(found)
    best = sorted(ranked, key=lambda id: (ranked[id].score, id), reverse=True)[:limit]
    # The index only proposes. What is returned is read from the scope's own rows.
    columns = ("id", "text", "key", "source", "title", "page", "url", "row")
    rows = scope.entries().unexpired().filter(pk__in=best).values(*columns)
    hits = {row["id"]: Hit(**row, **ranked[row["id"]]._asdict()) for row in rows}
    return [hits[id] for id in best if id in hits]


def read_query(query: object) -> str:
    return read_string("query", query)[:MAX_QUERY_LENGTH]


def check_limit(limit: object) -> None:
    if not isinstance(limit, int) or not 1 <= limit <= MAX_LIMIT:
        raise InvalidInput(f"limit must be from 1 to {MAX_LIMIT}, not {limit!r:.50}.")


def _check_mode(mode: object) -> None:
    if mode not in get_args(Mode):
        raise InvalidInput(f"mode cannot be {mode!r:.50}. {did_you_mean(mode, get_args(Mode))}")
    if mode == "vector" and get_settings().EMBEDDER is None:
        raise InvalidInput("A search by vector needs THENA['EMBEDDER'].")


def reranked(reranking: Reranking, query: str, hits: list[Hit]) -> list[Hit]:
    texts = [f"{hit.key}: {hit.text}" if hit.key else hit.text for hit in hits]
    if not hits or (scores := reranking.try_scores(query, texts)) is None:
        return hits
    lowest, spread = min(scores), max(scores) - min(scores)
    kept = [
        replace(hit, score=(score - lowest) / spread if spread else 1, rerank_score=score)
        for hit, score in zip(hits, scores, strict=True)
        if reranking.min_score is None or score >= reranking.min_score
    ]
    return sorted(kept, key=lambda hit: -hit.score)


@from_settings  # So it is said once in each process.
def _warn_of_other_vectors(label: str) -> None:
    logger.warning(
        "Some entries were embedded with another model than %r, and are found only by "
        "keyword. Run `manage.py thena_reembed`.",
        label,
    )


def _combine(found: Candidates) -> dict[int, _Scores]:
    """Average both scores, each scaled to 0-1, as every model has a range of its own."""
    by_keyword, by_vector, lowest = found.by_keyword, found.by_vector, found.lowest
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
            score = (score + (keyword or 0) / max(found.full_score, best_keyword)) / 2
        ranked[id] = _Scores(score, keyword, cosine)
    return ranked
