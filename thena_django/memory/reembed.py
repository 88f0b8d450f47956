"""Gives a vector to each entry that has none from the present model."""

from collections.abc import Iterator

from ..db.transactions import writes
from ..models.memory_entry import MemoryEntryQuerySet
from .embed import Embedded, Embedding

BATCH = 32


def reembed(
    embedding: Embedding, entries: MemoryEntryQuerySet, *, force: bool = False, batch: int = BATCH
) -> Iterator[tuple[int, int]]:
    """Yield (done, total) after each batch is stored. Raises ProviderError if the model fails."""
    entries = entries.unexpired()
    # Only an answer tells the vectors' size, which a server may change under the same name.
    label = embedding.of_texts(["size"])[0].embedded_with
    wanted = entries if force else entries.exclude(embedded_with=label)
    ids = list(wanted.order_by("pk").values_list("pk", flat=True))
    by_id = entries.model.objects.all()
    for start in range(0, len(ids), batch):
        chosen = by_id.filter(pk__in=ids[start : start + batch])
        if rows := list(chosen.values_list("pk", "text")):
            _store(by_id, rows, embedding.of_texts([text for _, text in rows]))
        yield min(start + batch, len(ids)), len(ids)


@writes
def _store(entries: MemoryEntryQuerySet, rows: list[tuple[int, str]], made: list[Embedded]) -> None:
    for (pk, text), embedded in zip(rows, made, strict=True):
        # The text may have been edited while the model worked.
        entries.filter(pk=pk, text=text).update(**embedded._asdict())
