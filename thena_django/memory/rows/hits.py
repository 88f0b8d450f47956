"""Search, less the rows that have left their queryset or their tenant since they were indexed."""

import logging
from collections import defaultdict
from contextlib import suppress

from django.db import DatabaseError

from ...db.transactions import savepoint
from ...engine.support.secrets import locate_error
from ..index import ranking
from ..index.ranking import MAX_LIMIT, Hit, Mode
from ..index.rerank import get_reranking
from ..scope import MemoryScope
from .declaration import Declaration, Unindexable, declarations

logger = logging.getLogger("thena_django")


def search(
    scope: MemoryScope, query: str, limit: int = 5, *, mode: Mode = "combined", rerank: bool = True
) -> list[Hit]:
    """Return the best entries, best first. With no embedder that works, "combined" is "keyword"."""
    ranking.check_limit(limit)
    query = ranking.read_query(query)
    # Last, so that it reads only what may be read, and only once.
    if rerank and (reranking := get_reranking()):
        hits = _find_readable(scope, query, max(limit, reranking.candidates), mode)
        return ranking.reranked(reranking, query, hits)[:limit]
    return _find_readable(scope, query, limit, mode)


def _find_readable(scope: MemoryScope, query: str, limit: int, mode: Mode) -> list[Hit]:
    count = limit
    while True:
        hits = ranking.search(scope, query, count, mode=mode)
        readable = _readable_rows(scope, {hit.row for hit in hits if hit.row})
        kept = [hit for hit in hits if not hit.row or hit.row in readable]
        if len(kept) >= limit or len(hits) < count or count == MAX_LIMIT:
            return kept[:limit]
        count = min(count * 10, MAX_LIMIT)


def _readable_rows(scope: MemoryScope, rows: set[str]) -> set[str]:
    """Return those that can be confirmed. A row whose declaration is gone, or fails, cannot."""
    keys = defaultdict(list)
    for row in rows:
        name, _, key = row.partition(":")
        keys[name].append(key)
    readable = set()
    for name in keys:
        if declaration := declarations().get((scope.dataset, name)):
            readable |= {f"{name}:{key}" for key in _confirm(declaration, keys[name], scope.tenant)}
    return readable


def _confirm(declaration: Declaration, keys: list[str], tenant: str) -> list[str]:
    confirmed, failure = [], None
    try:
        with savepoint(declaration.queryset().db):
            for key, row in declaration.fetch(keys).items():
                try:
                    with suppress(Unindexable):
                        if declaration.tenant_of(row) == tenant:
                            confirmed.append(key)
                except DatabaseError:  # The savepoint must see it.
                    raise
                except Exception as error:
                    failure = error
    except Exception as error:
        failure = error
    if failure:
        logger.error("A search left out rows of %s. %s", declaration, locate_error(failure))
    return confirmed
