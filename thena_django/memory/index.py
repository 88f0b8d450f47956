"""This process's index of a scope, brought up to date before every search.

Nothing announces a change. The count and the sum of the rows' stamps are read each time, so any
write shows: from another process, by a cascade, by expiry, or undone by a rollback.
"""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from django.db.models import Count, Sum

from ..conf import from_settings, get_settings
from ..models.memory_entry import MemoryEntryQuerySet
from .keyword_index import KeywordIndex
from .scope import MemoryScope

if TYPE_CHECKING:
    from .vector_index import VectorIndex

#: A smaller scope is read anew for each search, so a contact's few facts linger in no process.
MIN_KEPT = 50
BATCH = 500


class ScopeIndex:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.keywords = KeywordIndex()
        #: By the label of the model that made them.
        self.vectors: dict[str, VectorIndex] = {}
        self.has_warned = False
        self._stamps: dict[int, int] = {}
        self._sum = self._last_id = 0

    def __len__(self) -> int:
        return len(self._stamps)

    def catch_up(self, entries: MemoryEntryQuerySet, fingerprint: tuple[int, int]) -> None:
        if len(self) < fingerprint[0]:  # Most changes only add, and then nothing else is read.
            added = entries.filter(pk__gt=self._last_id).values_list("pk", flat=True)
            self._load(entries, list(added))
        if (len(self), self._sum) == fingerprint:
            return
        stamps = dict(entries.values_list("pk", "stamp"))
        for id in [id for id, stamp in self._stamps.items() if stamps.get(id) != stamp]:
            self._remove(id)
        self._load(entries, list(stamps.keys() - self._stamps.keys()))

    def _load(self, entries: MemoryEntryQuerySet, ids: list[int]) -> None:
        columns = ["pk", "stamp", "key", "text"]
        if get_settings().EMBEDDER:
            columns += ["embedded_with", "vector"]
        ids.sort()
        for start in range(0, len(ids), BATCH):
            rows = entries.filter(pk__in=ids[start : start + BATCH]).values_list(*columns)
            for row in sorted(rows, key=lambda row: row[0]):
                self._add(*row)

    def _add(
        self, id: int, stamp: int, key: str, text: str, label: str = "", vector: bytes | None = None
    ) -> None:
        self.keywords.add(id, f"{key} {text}")
        if vector:
            if label not in self.vectors:
                from .vector_index import VectorIndex

                self.vectors[label] = VectorIndex()
            self.vectors[label].add(id, vector)
        self._stamps[id] = stamp
        self._sum += stamp
        self._last_id = max(id, self._last_id)

    def _remove(self, id: int) -> None:
        self._sum -= self._stamps.pop(id)
        self.keywords.remove(id)
        for vectors in self.vectors.values():
            vectors.discard(id)
        self.vectors = {label: vectors for label, vectors in self.vectors.items() if vectors}


class _Kept:
    """The indexes of the scopes that were searched last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._indexes: OrderedDict[MemoryScope, ScopeIndex] = OrderedDict()

    def index_of(self, scope: MemoryScope, size: int) -> ScopeIndex:
        with self._lock:
            if size < MIN_KEPT:
                self._indexes.pop(scope, None)
                return ScopeIndex()
            index = self._indexes.pop(scope, None)
            room = get_settings().MEMORY_INDEX_SIZE - size - sum(map(len, self._indexes.values()))
            while room < 0 and self._indexes:
                room += len(self._indexes.popitem(last=False)[1])
            return self._indexes.setdefault(scope, ScopeIndex() if index is None else index)

    def drop(self, scope: MemoryScope) -> None:
        with self._lock:
            self._indexes.pop(scope, None)


_kept = from_settings(_Kept)
# A child must not inherit a lock that another thread held.
os.register_at_fork(after_in_child=_kept.cache_clear)  # type: ignore[attr-defined]


@contextmanager
def current_index(scope: MemoryScope) -> Iterator[ScopeIndex]:
    """The scope's index as this connection sees the rows, for this thread alone."""
    entries = scope.entries().unexpired()
    found = entries.aggregate(count=Count("*"), sum=Sum("stamp"))
    index = _kept().index_of(scope, found["count"])
    with index.lock:
        try:
            index.catch_up(entries, (found["count"], int(found["sum"] or 0)))
        except BaseException:
            _kept().drop(scope)  # It may be half changed.
            raise
        yield index
