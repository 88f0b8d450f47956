"""Chooses which stored files a run is given, and reads those that are in the database."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Q

from ...engine.state.files import Allowance
from ...engine.state.transcript import Entry
from ...models import Attachment, Message, Run
from ...models.messaging.attachment import WHEREABOUTS, by_message
from .input import get_limits

#: Enough for a question about what a contact just sent. An older file would be paid for at every
#: turn, though nobody asked that the model should see it.
CONTACT_PAST_MESSAGES = 4
#: Of images, and of documents.
CONTACT_MAX_FILES = 4
#: Providers refuse larger ones, and with them the whole request.
CONTACT_MAX_BYTES = 5 * 1024 * 1024


@dataclass
class EntryFile:
    """A file of an entry. With neither `content` nor a `storage`, it is to be a note."""

    entry: Entry
    row: Attachment
    content: bytes | None = None
    storage: str = ""
    path: str = ""

    @property
    def is_required(self) -> bool:
        return self.row.is_required and self.entry.exchange is None


def entries_with_files(past: Sequence[Entry], own: Sequence[Entry]) -> list[Entry]:
    """Return the entries with stored files that a model may yet be shown, the latest first."""
    marked = sorted((e for e in own if e.has_stored_files), key=lambda entry: entry.sequence)
    # A sub-workflow's result takes the place that names its lane.
    ended = {entry.sequence for entry in own} if marked else set()
    shown = [entry for entry in marked if not (entry.hidden or entry.lane in ended)]
    return [entry for entry in (*past, *shown) if entry.has_stored_files][::-1]


def find_files(run: Run, entries: Sequence[Entry], past: Sequence[Entry]) -> list[EntryFile]:
    """Every file of `entries`, in their order."""
    rows = _attachments(run, entries)
    found = [EntryFile(entry, row) for entry in entries for row in rows[entry]]
    chosen = _of_contacts(found, past[-CONTACT_PAST_MESSAGES:]) + _within_limits(found)
    by_id = {each.row.pk: each for each in chosen}
    places = Attachment.objects.filter(pk__in=by_id).values_list("pk", *WHEREABOUTS)
    for pk, content, storage, path in places:
        if storage:
            by_id[pk].storage, by_id[pk].path = storage, path
        else:
            by_id[pk].content = bytes(content)
    return found


def _attachments(run: Run, entries: Sequence[Entry]) -> dict[Entry, list[Attachment]]:
    by_place = {(e.exchange or e.own_exchange or run.exchange, e.sequence): e for e in entries}
    is_near = Q(run=run.pk)
    if exchanges := {entry.exchange for entry in entries if entry.exchange}:
        is_near |= Q(conversation=run.conversation_id, exchange__in=exchanges)
    near = Message.objects.filter(is_near, has_files=True).values_list("pk", "exchange", "sequence")
    by_id = {row[0]: by_place[row[1:]] for row in near if row[1:] in by_place}
    rows: dict[Entry, list[Attachment]] = {entry: [] for entry in entries}
    for pk, attachments in by_message(Attachment.objects.all(), by_id).items():
        rows[by_id[pk]] = attachments
    return rows


def _of_contacts(found: Sequence[EntryFile], recent: Sequence[Entry]) -> list[EntryFile]:
    offered = [
        each
        for each in sorted(found, key=lambda each: -each.row.pk)
        if each.row.inbound_id
        and each.row.size <= CONTACT_MAX_BYTES
        and (each.entry.exchange is None or each.entry in recent)
    ]
    images = [each for each in offered if each.row.kind == "image"]
    documents = [each for each in offered if each.row.kind == "document"]
    return images[:CONTACT_MAX_FILES] + documents[:CONTACT_MAX_FILES]


def _within_limits(found: Sequence[EntryFile]) -> list[EntryFile]:
    """Choose the files that fit in a request. Each sub-workflow has an allowance of its own."""
    rooms: dict[str, Allowance] = defaultdict(get_limits().allowance)
    return [
        each
        for each in sorted(found, key=lambda each: not each.is_required)
        if not each.row.inbound_id and rooms[each.entry.lane].take(each.row.size)
    ]
