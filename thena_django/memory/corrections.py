"""Records that a document's passage was edited or deleted."""

from ..models import Correction, MemoryEntry
from .readers import Passage
from .scope import MemoryScope


def passage_of(entry: MemoryEntry) -> Passage:
    return Passage(*(getattr(entry, name) for name in Passage._fields))


def record_correction(scope: MemoryScope, entry: MemoryEntry) -> None:
    """Call it before a passage is edited or deleted, with the scope locked."""
    if entry.file and scope.dataset:
        document, _ = scope.documents().get_or_create(
            tenant=scope.tenant, dataset=scope.dataset, name=entry.file
        )
        defaults = {"document": document, "original": passage_of(entry)._asdict()}
        Correction.objects.get_or_create(entry_id=entry.pk, defaults=defaults)


def drop_if_undone(entry: MemoryEntry) -> None:
    """Forget the correction of an entry that is as its file gave it again."""
    if entry.file and not entry.key and not entry.expires_at:
        for each in Correction.objects.filter(entry_id=entry.pk, has_conflict=False):
            if each.original == passage_of(entry)._asdict():
                each.delete()
