"""The default back end: this process's index of a scope, brought up to date before every search.

Nothing announces a change. The count and the sum of the rows' stamps are read each time, so any
write shows: from another process, by a cascade, by expiry, or undone by a rollback.
"""

import threading
from collections.abc import Collection
from datetime import datetime
from typing import TYPE_CHECKING

from django.db.models import Count, Sum

from ...conf import from_settings, get_settings
from ...models.memory_entry import MemoryEntryQuerySet
from ...runtime.fork import per_process
from ..embed import Embedded
from ..scope import MemoryScope
from .backend import Candidates, SearchBackend
from .bm25 import KeywordIndex

if TYPE_CHECKING:
    from .vectors import VectorIndex

#: A smaller scope is read anew for each search, so a contact's few facts linger in no process.
MIN_KEPT = 50
BATCH = 500


class ScopeIndex:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.keywords = KeywordIndex()
        #: By the label of the model that made them.
        self.vectors: dict[str, VectorIndex] = {}
        self._stamps: dict[int, int] = {}
        self._sum = 0
        self._newest: datetime | None = None

    def __len__(self) -> int:
        return len(self._stamps)

    @classmethod
    def of(cls, entries: MemoryEntryQuerySet) -> "ScopeIndex":
        index = cls()
        index._load(entries)
        return index

    def candidates(self, words: str, vector: Embedded | None, count: int) -> Candidates:
        found = Candidates(
            by_keyword=self.keywords.best(words, count), full_score=self.keywords.full_score(words)
        )
        if vector:
            found.has_other_vectors = bool(self.vectors.keys() - {vector.embedded_with})
            if vectors := self.vectors.get(vector.embedded_with):
                found.by_vector, found.lowest = vectors.best(vector.vector, count, found.by_keyword)
        return found

    def catch_up(self, entries: MemoryEntryQuerySet, fingerprint: tuple[int, int]) -> None:
        # Most changes add or edit, and then only the latest rows are read.
        if (len(self), self._sum) != fingerprint and self._newest:
            self._load(entries.filter(updated_at__gte=self._newest))
        if (len(self), self._sum) != fingerprint:
            for id in self._stamps.keys() - self._load(entries):
                self._remove(id)

    def _load(self, entries: MemoryEntryQuerySet) -> Collection[int]:
        """Index those of `entries` that are new or changed, and return the ids of them all."""
        stamps = dict(entries.values_list("pk", "stamp"))
        ids = sorted(id for id, stamp in stamps.items() if self._stamps.get(id) != stamp)
        columns = ["updated_at", "pk", "stamp", "key", "text"]
        if get_settings().EMBEDDER:
            columns += ["embedded_with", "vector"]
        for start in range(0, len(ids), BATCH):
            # By id alone, or SQLite may walk the whole scope for each batch.
            rows = entries.model.objects.filter(pk__in=ids[start : start + BATCH]).order_by("pk")
            for updated_at, id, *values in rows.values_list(*columns):
                if id in self._stamps:
                    self._remove(id)
                self._add(id, *values)
                self._newest = max(updated_at, self._newest or updated_at)
        return stamps.keys()

    def _add(
        self, id: int, stamp: int, key: str, text: str, label: str = "", vector: bytes | None = None
    ) -> None:
        self.keywords.add(id, f"{key} {text}")
        if vector:
            if label not in self.vectors:
                from .vectors import VectorIndex

                self.vectors[label] = VectorIndex()
            self.vectors[label].add(id, vector)
        self._stamps[id] = stamp
        self._sum += stamp

    def _remove(self, id: int) -> None:
        self._sum -= self._stamps.pop(id)
        self.keywords.remove(id)
        for vectors in self.vectors.values():
            vectors.discard(id)
        self.vectors = {label: vectors for label, vectors in self.vectors.items() if vectors}


class _IndexCache:
    """The indexes of the scopes that were searched last.

    The largest takes none of the room, so no smaller scope can force its rebuild.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        #: Oldest first, each with its scope's size, which the index reaches only once it is built.
        self._indexes: dict[MemoryScope, tuple[ScopeIndex, int]] = {}

    def index_of(self, scope: MemoryScope, size: int) -> ScopeIndex:
        with self._lock:
            index, _ = self._indexes.pop(scope, (ScopeIndex(), 0))
            if size < MIN_KEPT:
                return ScopeIndex()
            self._make_room(size)
            self._indexes[scope] = index, size
            return index

    def _make_room(self, wanted: int) -> None:
        limit = get_settings().MEMORY_INDEX_SIZE
        sizes = {scope: size for scope, (_, size) in self._indexes.items()}
        # Of two that are each over the limit, the one in use is kept.
        if wanted <= limit and max(sizes.values(), default=0) > wanted:
            del sizes[max(sizes, key=sizes.__getitem__)]
            limit -= wanted
        excess = sum(sizes.values()) - limit
        # One that is over the limit by itself must go, so the others need not go before it.
        for scope in sorted(sizes, key=lambda each: sizes[each] <= limit):
            if excess > 0:
                excess -= self._indexes.pop(scope)[1]

    def drop(self, scope: MemoryScope) -> None:
        with self._lock:
            self._indexes.pop(scope, None)


_process_cache = per_process(lambda: from_settings(_IndexCache))


def _cache() -> _IndexCache:
    return _process_cache()()


class InProcessSearch(SearchBackend):
    """Searches an index that each process builds in its own memory. It needs no set-up."""

    def candidates(
        self, scope: MemoryScope, words: str, vector: Embedded | None, count: int
    ) -> Candidates:
        entries = scope.entries().unexpired()
        found = entries.aggregate(count=Count("*"), sum=Sum("stamp"))
        index = _cache().index_of(scope, found["count"])
        with index.lock:
            try:
                index.catch_up(entries, (found["count"], int(found["sum"] or 0)))
            except BaseException:
                _cache().drop(scope)  # It may be half changed.
                raise
            return index.candidates(words, vector, count)
