"""Makes a dataset agree with files, changing only the entries that differ."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..db.transactions import writes
from ..models import MemoryEntry
from .readers import Passage
from .scope import MemoryScope

BATCH = 500
Files = Mapping[str, Sequence[Passage]]


@dataclass(frozen=True)
class Difference:
    """Between one file and the entries that it gave before."""

    added: list[Passage]
    removed_ids: list[int]
    unchanged: int


def compare(scope: MemoryScope, files: Files) -> dict[str, Difference]:
    """By file name. It includes the files that were ingested before and are not in `files`."""
    stored: defaultdict[str, dict[Passage, list[int]]] = defaultdict(dict)
    rows = scope.entries().exclude(file="").values_list("pk", "file", "text", "source")
    for pk, file, text, source in rows.iterator():
        stored[file].setdefault(Passage(text, source), []).append(pk)
    differences = {}
    for name in [*files, *sorted(stored.keys() - files.keys())]:
        known = stored[name]
        wanted = dict.fromkeys(Passage(p.text, p.source or name) for p in files.get(name, ()))
        differences[name] = Difference(
            added=[each for each in wanted if each not in known],
            removed_ids=[pk for each, ids in known.items() for pk in ids[each in wanted :]],
            unchanged=len(wanted.keys() & known.keys()),
        )
    return differences


@writes
def ingest(scope: MemoryScope, files: Files, *, prune: bool) -> dict[str, Difference]:
    """Apply every difference or none. Files that are not in `files` go only with `prune`."""
    scope.lock()
    differences = compare(scope, files)
    for name, difference in differences.items():
        if prune or name in files:
            _apply(scope, name, difference)
    return differences


def _apply(scope: MemoryScope, name: str, difference: Difference) -> None:
    for start in range(0, len(difference.removed_ids), BATCH):
        MemoryEntry.objects.filter(pk__in=difference.removed_ids[start : start + BATCH]).delete()
    entries = (
        MemoryEntry(tenant=scope.tenant, dataset=scope.dataset, file=name, text=text, source=source)
        for text, source in difference.added
    )
    MemoryEntry.objects.bulk_create(entries, batch_size=BATCH)
