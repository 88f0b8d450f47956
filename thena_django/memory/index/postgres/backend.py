"""`PostgresSearch`: the index's candidates, together with the entries that are still queued."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from django.core.exceptions import ImproperlyConfigured
from django.db import ProgrammingError, connection, transaction
from django.utils import timezone

from ....db.psycopg_internals import sqlstate_of
from ....db.transactions import in_transaction
from ....engine.replaying import is_replay
from ....models.memory_entry import MemoryEntryQuerySet
from ...embed import Embedded
from ...scope import MemoryScope
from ..backend import SETTING, Candidates, SearchBackend
from ..in_process import ScopeIndex
from . import queue
from .keywords import KeywordSearch
from .lexemes import Lexicon
from .schema import execute, key_of
from .selection import Selection
from .vectors import VectorSearch, cosine_of

logger = logging.getLogger("thena_django")

#: How many of a scope's queued entries a search reads for itself.
MAX_QUEUED = 1_000
NOT_SET_UP = "The tables of PostgresSearch are missing."
HOW_TO_SET_UP = "Run `manage.py migrate`, then `manage.py thena_search_index`."
_UNDEFINED_TABLE, _UNDEFINED_TYPE = "42P01", "42704"
#: Each statement is written for one index. The planner cannot know how rare a scope's words are,
#: and one wrong guess reads the whole table.
_PLANNER = """
    SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off; SET LOCAL jit = off;
    SET LOCAL max_parallel_workers_per_gather = 0
"""


class PostgresSearch(SearchBackend):
    """Searches datasets inside PostgreSQL, so that no process holds a copy.

    A dataset of up to `exact_limit` vectors is compared in full, and a larger one approximately.
    """

    def __init__(self, *, exact_limit: int = 20_000) -> None:
        if connection.vendor != "postgresql":
            raise ImproperlyConfigured(
                f"{SETTING}: PostgresSearch needs PostgreSQL, not {connection.display_name}."
            )
        if not isinstance(exact_limit, int) or exact_limit < 0:
            raise ImproperlyConfigured(
                f"{SETTING}['OPTIONS']: exact_limit must be 0 or more, not {exact_limit!r}."
            )
        self.exact_limit = exact_limit

    def candidates(
        self, scope: MemoryScope, words: str, vector: Embedded | None, count: int
    ) -> Candidates:
        entries = scope.entries().unexpired()
        if not scope.dataset:  # A person's facts are few, and so never enter a shared index.
            return ScopeIndex.of(entries).candidates(words, vector, count)
        with _naming_missing_tables():
            # The queue is read first, so an entry that leaves it meanwhile is found in the index.
            rows = Selection(scope=key_of(scope), queued=_queued(scope), now=timezone.now())
            queued, found = entries.filter(pk__in=rows["queued"]), Candidates()
            with transaction.atomic():
                execute(_PLANNER)
                if words:
                    _add_keywords(found, rows, queued, words, count)
                if vector:
                    self._add_vectors(found, rows, queued, vector, count)
                transaction.set_rollback(True)  # Or the settings would last in the caller's.
        return found

    def catch_up(self, scope: MemoryScope | None = None) -> None:
        with _naming_missing_tables():
            for _ in queue.index_all(key_of(scope) if scope else None):
                pass

    def _add_vectors(
        self,
        found: Candidates,
        rows: Selection,
        queued: MemoryEntryQuerySet,
        query: Embedded,
        count: int,
    ) -> None:
        search = VectorSearch(rows, query)
        cosines, lowest = search.best(count, self.exact_limit)
        cosines |= search.cosines_of(found.by_keyword.keys() - cosines.keys())
        found.has_other_vectors = search.has_other_vectors()
        with_vectors = queued.exclude(vector=None).values_list("pk", "embedded_with", "vector")
        for id, model, vector in with_vectors:
            if model != query.embedded_with:
                found.has_other_vectors = True
            elif vector:
                cosines[id] = cosine_of(vector, query.vector)
        nearest = sorted(cosines, key=lambda id: (cosines[id], id), reverse=True)[:count]
        found.by_vector = {id: cosines[id] for id in (*nearest, *found.by_keyword) if id in cosines}
        found.lowest = min([*cosines.values(), 1 if lowest is None else lowest])


def _add_keywords(
    found: Candidates, rows: Selection, queued: MemoryEntryQuerySet, query: str, count: int
) -> None:
    lexicon = Lexicon(rows["scope"])
    texts = queued.values_list("pk", "key", "text")
    search = KeywordSearch(rows, query, {id: lexicon.count(key, text) for id, key, text in texts})
    found.by_keyword, found.full_score = search.best(count), search.full_score()


def _queued(scope: MemoryScope) -> list[int]:
    ids = queue.queued_ids(key_of(scope), MAX_QUEUED + 1)
    # For a site with no worker. In the caller's transaction the locks would last too long.
    may_write = not (in_transaction() or is_replay())
    if len(ids) >= queue.BATCH and may_write and queue.index_batch(key_of(scope)):
        ids = queue.queued_ids(key_of(scope), MAX_QUEUED + 1)
    if len(ids) > MAX_QUEUED:
        logger.warning(
            "Over %d entries of the dataset %r wait to be indexed, and this search may miss the "
            "older of them. Keep a worker running, or run `manage.py thena_search_index`.",
            MAX_QUEUED,
            scope.dataset,
        )
    return ids[:MAX_QUEUED]


@contextmanager
def _naming_missing_tables() -> Iterator[None]:
    try:
        yield
    except ProgrammingError as error:
        if sqlstate_of(error) in (_UNDEFINED_TABLE, _UNDEFINED_TYPE):
            raise ImproperlyConfigured(f"{NOT_SET_UP} {HOW_TO_SET_UP}") from error
        raise
