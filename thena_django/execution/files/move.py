"""Moves files' bytes from the database to the storage that `FILE_STORAGE` names.

They go there only after their commit. So a rollback leaves nothing in the storage, and one that is
slow or down costs no message and holds up no transaction.
"""

import logging
import secrets
from typing import Any

from django.core.files.base import ContentFile
from django.core.files.storage import storages
from django.db.models import QuerySet

from ...conf import get_settings
from ...db.clock import database_now
from ...db.transactions import writes
from ...engine.support.secrets import locate_error
from ...models import Attachment, StoredFile
from ...runtime.poller import Poller
from ...runtime.pools import file_move_pool
from .remove import remove_unused

logger = logging.getLogger("thena_django")

#: After this long an upload counts as abandoned: its file is removed, and another begins.
UPLOAD_SECONDS = 10 * 60
RETRY_SECONDS = 60
BATCH = 50


def move_to_storage(**filters: Any) -> bool:
    """Move a batch of the attachments that are due. True means that more may be."""
    if not (alias := get_settings().FILE_STORAGE):
        return False
    ids = list(_due().filter(**filters).order_by("move_at").values_list("pk", flat=True)[:BATCH])
    has_moved = False
    for pk in ids:
        if claimed := _claim(pk, alias):
            if not _upload(pk, *claimed):
                return False
            has_moved = True
    return has_moved and len(ids) == BATCH


def _due() -> QuerySet[Attachment]:
    return Attachment.objects.filter(move_at__lte=database_now())


def _upload(pk: int, file: StoredFile, content: bytes) -> bool:
    """Save an attachment's bytes to the storage. False means that the storage failed."""
    try:
        file.path = storages[file.storage].save(file.path, ContentFile(content))
    except Exception as error:
        logger.warning("Attachment %s stays in the database for now: %s", pk, locate_error(error))
        _unmoved(pk).update(move_at=database_now(RETRY_SECONDS))
        _discard_upload(file)  # A part of it may have been written.
        return False
    if not _link_upload(pk, file):
        _discard_upload(file)
    return True


def _unmoved(pk: int) -> QuerySet[Attachment]:
    return Attachment.objects.filter(pk=pk, move_at__isnull=False)


@writes
def _claim(pk: int, alias: str) -> tuple[StoredFile, bytes] | None:
    free = _due().filter(pk=pk).select_for_update(skip_locked=True, no_key=True)
    if (content := free.values_list("content", flat=True).first()) is None:
        return None
    until = database_now(UPLOAD_SECONDS)
    _unmoved(pk).update(move_at=until)
    # Nothing of the person or of the file's own name, and no extension for a web server to act on.
    token = secrets.token_hex(24)
    path = f"thena/{token[:2]}/{token[2:]}"
    return StoredFile.objects.create(storage=alias, path=path, kept_until=until), bytes(content)


@writes
def _link_upload(pk: int, file: StoredFile) -> bool:
    """Link the uploaded file to its attachment, and drop the bytes from the database.

    False means that the attachment was deleted or moved meanwhile, or the upload was given up on.
    """
    if not _unmoved(pk).select_for_update(no_key=True).values_list("pk"):
        return False
    ours = StoredFile.objects.filter(pk=file.pk, is_abandoned=False)
    if not ours.update(attachment=pk, path=file.path, kept_until=database_now()):
        return False
    _unmoved(pk).update(content=b"", move_at=None)
    return True


def _discard_upload(file: StoredFile) -> None:
    # A new row: after a very slow upload, the first may have been removed before the file came.
    again = StoredFile.objects.create(
        storage=file.storage, path=file.path, kept_until=database_now()
    )
    StoredFile.objects.filter(pk=file.pk).delete()
    remove_unused(pk=again.pk)


def file_poller() -> Poller:
    return Poller("Moving and removing files", _move_and_remove)


async def _move_and_remove(poller: Poller) -> float | None:
    has_more = [await file_move_pool(remove_unused), await file_move_pool(move_to_storage)]
    if any(has_more):
        return 0
    # With no storage, there can only be leftovers from an earlier one.
    return None if get_settings().FILE_STORAGE else RETRY_SECONDS
