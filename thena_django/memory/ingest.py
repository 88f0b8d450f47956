"""Update entries in bulk: bring a dataset in line with files, and embed what lacks a vector."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..db.transactions import writes
from ..models import MemoryEntry
from ..models.memory_entry import MemoryEntryQuerySet
from .embed import Embedded, Embedding
from .readers import Passage
from .scope import MemoryScope

WRITE_BATCH = 500
EMBED_BATCH = 32
Files = Mapping[str, Sequence[Passage]]


@dataclass(frozen=True)
class Difference:
    """The changes between a file and the entries that it gave before."""

    added: list[Passage]
    removed_ids: list[int]
    unchanged: int


def compare(scope: MemoryScope, files: Files) -> dict[str, Difference]:
    """Return the differences by file name, also for stored files that are not in `files`."""
    stored: defaultdict[str, dict[Passage, list[int]]] = defaultdict(dict)
    rows = scope.entries().exclude(file="").values_list("pk", "file", "text", "source")
    # Not iterator(): outside a transaction, its server-side cursor is lost behind PgBouncer.
    for pk, file, text, source in rows:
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
    for start in range(0, len(difference.removed_ids), WRITE_BATCH):
        MemoryEntry.objects.filter(
            pk__in=difference.removed_ids[start : start + WRITE_BATCH]
        ).delete()
    entries = (
        MemoryEntry(tenant=scope.tenant, dataset=scope.dataset, file=name, text=text, source=source)
        for text, source in difference.added
    )
    MemoryEntry.objects.bulk_create(entries, batch_size=WRITE_BATCH)


def reembed(
    embedding: Embedding,
    entries: MemoryEntryQuerySet,
    *,
    force: bool = False,
    batch: int = EMBED_BATCH,
) -> Iterator[tuple[int, int]]:
    """Embed each entry that has no vector from the present model.

    Yields (done, total) after each batch is stored. Raises ProviderError if the model fails.
    """
    entries = entries.unexpired()
    # Only an answer tells the vectors' size, which a server may change under the same name.
    label = embedding.of_texts(["size"])[0].embedded_with
    wanted = entries if force else entries.exclude(embedded_with=label)
    ids = list(wanted.order_by("pk").values_list("pk", flat=True))
    by_id = entries.model.objects.all()
    for start in range(0, len(ids), batch):
        chosen = by_id.filter(pk__in=ids[start : start + batch])
        if rows := list(chosen.values_list("pk", "text")):
            _store_vectors(by_id, rows, embedding.of_texts([text for _, text in rows]))
        yield min(start + batch, len(ids)), len(ids)


@writes
def _store_vectors(
    entries: MemoryEntryQuerySet, rows: list[tuple[int, str]], made: list[Embedded]
) -> None:
    for (pk, text), embedded in zip(rows, made, strict=True):
        # The text may have been edited while the model worked.
        entries.filter(pk=pk, text=text).update(**embedded._asdict())
