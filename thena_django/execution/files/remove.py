"""Removes from their storage the files that no attachment has any longer."""

import logging
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from django.core.files.storage import storages
from django.db import transaction

from ...db.clock import database_now
from ...engine.support.secrets import locate_error
from ...models import Attachment, StoredFile

logger = logging.getLogger("thena_django")

RETRY_SECONDS = 60
BATCH = 500


def remove_after_commit(attachment_ids: Collection[int]) -> None:
    """Remove these attachments' files once the transaction that is about to delete them commits."""
    ids = sorted(attachment_ids)
    for start in range(0, len(ids), BATCH):
        rows = Attachment.objects.filter(pk__in=ids[start : start + BATCH]).order_by("pk")
        # Locked, or one could move to the storage between this look and its deletion.
        locked = list(rows.select_for_update().values_list("pk", flat=True))
        stored = StoredFile.objects.filter(attachment__in=locked)
        if files := list(stored.values_list("pk", flat=True)):
            _remove_on_commit(files)


def _remove_on_commit(ids: list[int]) -> None:
    transaction.on_commit(lambda: remove_unused(pk__in=ids), robust=True)


def remove_unused(**filters: Any) -> bool:
    """Remove a batch of the files that are due. True means that more may be."""
    due = StoredFile.objects.filter(attachment=None, kept_until__lte=database_now(), **filters)
    files, failing = list(due.order_by("kept_until")[:BATCH]), set()
    for file in files:
        # Marked first, so that a late upload cannot give it to an attachment as it goes.
        if not due.filter(pk=file.pk).update(
            is_abandoned=True, kept_until=database_now(RETRY_SECONDS)
        ):
            continue
        if file.storage in failing or not _remove(file):
            failing.add(file.storage)
    return len(files) == BATCH and not failing


def _remove(file: StoredFile) -> bool:
    try:
        with suppress(FileNotFoundError):
            storages[file.storage].delete(file.path)
    except Exception as error:
        logger.warning(
            "A file could not be removed from the storage %r, and will be tried again: %s",
            *(file.storage, locate_error(error)),
        )
        return False
    file.delete()
    return True
