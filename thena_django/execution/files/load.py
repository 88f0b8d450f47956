"""Loads the files of a claimed run's messages.

Each run does so for itself, after the claim, so that large files and slow storage delay no other.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ...engine.interpreter.run import StoredRun
from ...engine.messages import File, Image, without_files
from ...engine.state.abort_signal import AbortSignal
from ...engine.state.files import PDF, Part, by_kind, content_type_of
from ...engine.state.host import Offload
from ...engine.state.transcript import Entry
from ...engine.support.secrets import locate_error
from ...models import Run
from ...models.stored_file import read_from_storage
from ...runtime.connections import Outage
from ...runtime.pools import file_row_pool, storage_pool
from .select import EntryFile, entries_with_files, find_files

logger = logging.getLogger("thena_django")

#: How long a run waits for a storage before it goes on with a note.
PATIENCE_SECONDS = 60.0
_CONTACT_TYPES = {"image": ("image/jpeg", "image/png", "image/webp"), "document": (PDF,)}


async def load_files(
    run: Run, stored: StoredRun, signal: AbortSignal, callers_thread: Offload | None
) -> None:
    """Attach the stored files to the run's messages. An abort ends the wait."""
    if not (entries := entries_with_files(stored.past, stored.entries)):
        return
    find = partial(find_files, run, entries, stored.past)
    task = asyncio.create_task(_load(run, entries, find, callers_thread))
    try:
        with signal.watch(task.cancel):
            await asyncio.wait([task])
    finally:
        task.cancel()
    if not task.cancelled():
        task.result()


async def _load(
    run: Run,
    entries: list[Entry],
    find: Callable[[], list[EntryFile]],
    callers_thread: Offload | None,
) -> None:
    if callers_thread:
        found = await callers_thread(find)
    else:
        found = await Outage("Loading files").wait_out(partial(file_row_pool, find))
    await asyncio.gather(*(_fetch(run, each) for each in found if each.storage))
    for entry in entries:
        attach_files(entry, [each for each in found if each.entry is entry])


async def _fetch(run: Run, found: EntryFile) -> None:
    read = partial(read_from_storage, found.storage, found.path, found.row.size)
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            found.content = await storage_pool(read)
    except Exception as error:
        logger.warning(
            "Attachment %s could not be read, so the model gets a note: %s",
            *(found.row.pk, locate_error(error)),
            extra={"run_id": str(run.pk)},
        )


def attach_files(entry: Entry, found: Sequence[EntryFile]) -> None:
    parts = [part for each in found if (part := _as_part(each))]
    if not found and not entry.message.content:  # Its rows were deleted.
        parts = [File(PDF, b"")]
    whole = replace(entry.message, **by_kind(parts))
    entry.message = without_files(whole, lambda part: bool(part.content))


def _as_part(found: EntryFile) -> Part | None:
    row, content = found.row, found.content or b""
    cls = Image if row.kind == "image" else File
    if not row.inbound_id:
        return cls(row.content_type, content, row.filename, found.is_required)
    # No name and so no note: the message's text says already what the contact sent.
    kind = content_type_of(content)
    return cls(kind, content) if kind in _CONTACT_TYPES.get(row.kind, ()) else None
