"""Update entries in bulk: bring a dataset in line with files, and embed what lacks a vector."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from django.db.models import Exists, QuerySet
from django.utils import timezone

from ..db.transactions import writes
from ..models import Correction, Document, MemoryEntry
from ..models.memory_entry import MemoryEntryQuerySet
from .embed import Embedded, Embedding
from .merge import Identity, identity, merge
from .readers import Passage
from .scope import MemoryScope

WRITE_BATCH = 500
EMBED_BATCH = 32
Files = Mapping[str, Sequence[Passage]]
Origin = Document.Origin


@dataclass
class Difference:
    """The changes between a file and the entries that it gave before."""

    added: list[Passage] = field(default_factory=list)
    removed_ids: list[int] = field(default_factory=list)
    unchanged: int = 0
    #: By id, those of the unchanged that have another title, page or URL now.
    moved: dict[int, Passage] = field(default_factory=dict)
    #: Those that stand. Any others of the document are dropped.
    corrections: list[Correction] = field(default_factory=list)

    @classmethod
    def between(cls, stored: dict[int, Passage], wanted: dict[Identity, Passage]) -> "Difference":
        difference, wanted = cls(), dict(wanted)
        for pk, old in stored.items():
            if (new := wanted.pop(identity(old), None)) is None:
                difference.removed_ids.append(pk)
                continue
            difference.unchanged += 1
            if new != old:
                difference.moved[pk] = new
        difference.added = list(wanted.values())
        return difference

    @property
    def conflicts(self) -> list[Correction]:
        return [each for each in self.corrections if each.has_conflict]


def files_missing_from(scope: MemoryScope, files: Files) -> list[str]:
    """Return the names of the files that `thena_ingest` read before, and that are not given."""
    stored = set(scope.entries().exclude(file="").values_list("file", flat=True).distinct())
    origins = dict(scope.documents().values_list("name", "origin"))
    names = (stored | origins.keys()) - files.keys()
    return sorted(n for n in names if origins.get(n, Origin.COMMAND) == Origin.COMMAND)


def uploaded_names(scope: MemoryScope) -> set[str]:
    """Return the names of the documents whose passages are from an upload."""
    uploaded = scope.documents().filter(Exists(MemoryEntry.objects.of_outer_document()))
    return set(uploaded.filter(origin=Origin.UPLOAD).values_list("name", flat=True))


def compare(
    scope: MemoryScope, files: Files, *, prune: bool = False, keep_edits: bool = False
) -> dict[str, Difference]:
    """Return the differences by file name. With `prune`, a missing file counts as empty."""
    names = [*files, *(files_missing_from(scope, files) if prune else ())]
    return {name: _compare_file(scope, name, files.get(name, ()), keep_edits) for name in names}


def _compare_file(
    scope: MemoryScope, name: str, passages: Sequence[Passage], keep_edits: bool
) -> Difference:
    wanted: dict[Identity, Passage] = {}
    for each in passages:
        each = each._replace(source=each.source or name, title=each.title or name)
        wanted.setdefault(identity(each), each)
    # Not iterator(): outside a transaction, its server-side cursor is lost behind PgBouncer.
    rows = scope.entries().filter(file=name).order_by("pk").values_list("pk", *Passage._fields)
    stored = {pk: Passage(*values) for pk, *values in rows}
    if not keep_edits:
        return Difference.between(stored, wanted)
    before = dict(stored)
    merged = merge(list(_corrections(scope, name)), wanted, stored)
    difference = Difference.between(stored, wanted)
    difference.corrections = merged.kept
    for pk, place in merged.places.items():
        if pk in before and _place(before[pk]) != _place(place):
            difference.moved[pk] = place
    return difference


def _corrections(scope: MemoryScope, name: str) -> QuerySet[Correction]:
    document = scope.documents().filter(name=name).values("pk")
    return Correction.objects.filter(document__in=document).order_by("pk")


def _place(passage: Passage) -> tuple[str, int | None, str]:
    return passage.title, passage.page, passage.url


@writes
def ingest(
    scope: MemoryScope,
    files: Files,
    *,
    prune: bool = False,
    keep_edits: bool = False,
    origin: str = Origin.COMMAND,
) -> dict[str, Difference]:
    """Apply every difference or none. Files that are not in `files` go only with `prune`."""
    scope.lock()
    differences = compare(scope, files, prune=prune, keep_edits=keep_edits)
    for name, difference in differences.items():
        apply_difference(scope, difference, file=name)
        if name in files or difference.corrections:
            _record(scope, name, origin, difference)
        else:
            scope.documents().filter(name=name).delete()
    return differences


def _record(scope: MemoryScope, name: str, origin: str, difference: Difference) -> None:
    document, _ = scope.documents().get_or_create(
        tenant=scope.tenant, dataset=scope.dataset, name=name, defaults={"origin": origin}
    )
    if difference.added or difference.removed_ids or document.origin != origin:
        scope.documents().filter(name=name).update(origin=origin, updated_at=timezone.now())
    if origin != Origin.UPLOAD and document.problems:  # They were those of another file.
        done = scope.documents().filter(name=name, due_at=None)
        done.update(status=Document.Status.READY, problems=[])
    standing = {each.pk for each in difference.corrections}
    stored = set(document.corrections.values_list("pk", flat=True))
    for ids in _in_batches(list(stored - standing)):
        Correction.objects.filter(pk__in=ids).delete()
    changing = ["original", "incoming", "has_conflict"]
    Correction.objects.bulk_update(difference.corrections, changing, WRITE_BATCH)


def apply_difference(scope: MemoryScope, difference: Difference, **origin: str) -> None:
    """Write the changes. `origin` is the new entries' `file` or `row`."""
    for ids in _in_batches(difference.removed_ids):
        MemoryEntry.objects.filter(pk__in=ids).delete()
    by_place: defaultdict[tuple[str, int | None, str], list[int]] = defaultdict(list)
    for pk, passage in difference.moved.items():
        by_place[_place(passage)].append(pk)
    for (title, page, url), moved in by_place.items():
        for ids in _in_batches(moved):
            MemoryEntry.objects.filter(pk__in=ids).update(title=title, page=page, url=url)
    entries = (
        MemoryEntry(tenant=scope.tenant, dataset=scope.dataset, **origin, **passage._asdict())
        for passage in difference.added
    )
    MemoryEntry.objects.bulk_create(entries, batch_size=WRITE_BATCH)


def _in_batches(ids: list[int]) -> Iterator[list[int]]:
    return (ids[start : start + WRITE_BATCH] for start in range(0, len(ids), WRITE_BATCH))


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
