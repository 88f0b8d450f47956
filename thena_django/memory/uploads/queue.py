"""What staff do to a document: upload a version of it, or choose a side of a correction."""

import json
import zlib
from typing import Any

from django.db.models import F
from django.utils import timezone

from ...db.clock import database_now
from ...db.transactions import writes
from ...models import Correction, Document
from ..embed import get_embedding
from ..ingest import Difference, apply_difference
from ..merge import passages_in
from ..scope import MemoryScope


@writes
def queue_upload(
    scope: MemoryScope, name: str, file_name: str, content: bytes, by: Any
) -> tuple[Document, bool]:
    """Queue a file as the document's next version. True means that the document is new."""
    scope.lock()
    document, is_new = scope.documents().get_or_create(
        tenant=scope.tenant,
        dataset=scope.dataset,
        name=name,
        defaults={"origin": Document.Origin.UPLOAD},
    )
    Document.objects.filter(pk=document.pk).update(
        status=Document.Status.QUEUED,
        upload=content,
        upload_name=file_name,
        uploaded_by=by,
        due_at=database_now(),
        # A worker that is still reading the last upload can then store nothing.
        epoch=F("epoch") + 1,
        attempts=0,
        problems=[],
        updated_at=timezone.now(),
    )
    return document, is_new


def version_of(correction: Correction) -> int:
    """Return a number that differs once the file has changed the passage again."""
    sides = [correction.original, correction.incoming, correction.has_conflict]
    return zlib.crc32(json.dumps(sides, sort_keys=True).encode())


@writes
def keep_correction(correction: Correction, version: int) -> bool:
    """End a conflict in favour of staff. False means that it is no longer as they saw it."""
    if (current := _lock(correction, version)) is None or not current.has_conflict:
        return False
    current.original, current.incoming, current.has_conflict = current.incoming, None, False
    current.save()
    return True


@writes
def drop_correction(correction: Correction, version: int) -> bool:
    """Go back to what the file says. False means that it is no longer as staff saw it."""
    if (current := _lock(correction, version)) is None:
        return False
    document = correction.document
    document.passages().filter(pk=current.entry_id).delete()
    if passages := passages_in(current.incoming if current.has_conflict else current.original):
        apply_difference(MemoryScope.of(document), Difference(passages), file=document.name)
        if get_embedding():
            Document.objects.filter(pk=document.pk).queue_embedding()
    current.delete()
    return True


def _lock(correction: Correction, version: int) -> Correction | None:
    MemoryScope.of(correction.document).lock()
    current = Correction.objects.filter(pk=correction.pk).first()
    return current if current and version_of(current) == version else None
