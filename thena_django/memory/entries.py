"""Adds, edits and deletes the entries of a given scope."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, TypedDict, Unpack
from uuid import UUID

from django.utils import timezone

from ..conf import get_settings
from ..db.clock import as_stored
from ..db.transactions import writes
from ..engine.errors import InvalidInput, LimitExceeded, UnknownRun
from ..engine.state.scope import current_scope
from ..engine.support.values import clean_text
from ..engine.wording import Code
from ..models import MemoryEntry, Run
from ..models.contact_columns import MAX_LENGTH
from ..models.memory_entry import MemoryEntryQuerySet
from .case_facts import drop_from_cases
from .corrections import drop_if_undone, record_correction
from .embed import get_embedding
from .facts import withdraw
from .former_facts import with_present_version
from .scope import MemoryScope

#: A moment, or a time from now. None is never.
Expiry = datetime | timedelta | None
Columns = dict[str, Any]
MAX_SOURCE_LENGTH = 2_000
_EDITABLE = ("text", "key", "source", "expires_at")


class Changes(TypedDict, total=False):
    text: str
    key: str | None
    source: str
    expires: Expiry


class StaleEntry(Exception):
    """The entry is no longer as it was read."""


def add_entry(
    scope: MemoryScope,
    text: str,
    key: str | None = None,
    *,
    source: str = "",
    expires: Expiry = None,
) -> MemoryEntry:
    """Store an entry. It replaces the one with the same key or, with no key, the same text."""
    columns = _columns({"text": text, "key": key, "source": source, "expires": expires})
    return _add(scope, columns | _vector_of(columns["text"]))


def edit_entry(scope: MemoryScope, id: int, **changes: Unpack[Changes]) -> MemoryEntry:
    """Change what is given. An id from outside the scope raises MemoryEntry.DoesNotExist."""
    return _edit(scope, read_id(id), _embedded_columns(changes))


def edit_unchanged(entry: MemoryEntry, **changes: Unpack[Changes]) -> MemoryEntry:
    """Edit an entry, or raise StaleEntry if another edit came after it was read."""
    return _edit(MemoryScope.of(entry), entry.pk, _embedded_columns(changes), as_read=entry)


@writes
def delete_entry(scope: MemoryScope, id: int) -> bool:
    """Delete an entry. False means that the scope has no such entry."""
    entries = scope.entries().filter(pk=read_id(id))
    if scope.dataset:
        scope.lock()
        for entry in entries:
            record_correction(scope, entry)
    return bool(delete_entries(scope, entries))


@writes
def delete_entries(scope: MemoryScope, entries: MemoryEntryQuerySet) -> int:
    if scope.is_ambient:
        withdraw(entries.values_list("key", "text"))
    if not scope.dataset:
        drop_from_cases(entries)
    return entries.delete()[0]


@writes
def delete_former_versions(ids: list[int]) -> None:
    facts = MemoryEntry.objects.filter(pk__in=ids)
    drop_from_cases(facts)
    facts.update(former=None)


@writes
def _add(scope: MemoryScope, columns: Columns) -> MemoryEntry:
    conversation = scope.lock()
    same = scope.entries().select_for_update().filter(key=columns["key"])
    if not columns["key"]:
        same = same.filter(text=columns["text"], file="", row=None)
    new = MemoryEntry(tenant=scope.tenant, conversation=conversation, dataset=scope.dataset)
    if (replaced := same.first()) and conversation:
        columns = columns | {"former": with_present_version(replaced)}
    return _save(scope, replaced or new, columns)


@writes
def _edit(
    scope: MemoryScope, id: int, columns: Columns, as_read: MemoryEntry | None = None
) -> MemoryEntry:
    scope.lock()
    entry = scope.entries().select_for_update().get(pk=id)
    if entry.row:
        raise InvalidInput(Code.ROW_NOT_EDITABLE(row=entry.row))
    if as_read and any(getattr(entry, name) != getattr(as_read, name) for name in _EDITABLE):
        raise StaleEntry
    if (key := columns.get("key")) and scope.entries().filter(key=key).exclude(pk=id).exists():
        raise InvalidInput(Code.KEY_TAKEN(key=repr(key)))
    if not scope.dataset and columns.get("text", entry.text) != entry.text:
        drop_from_cases(scope.entries().filter(pk=id))
    record_correction(scope, entry)
    drop_if_undone(entry := _save(scope, entry, columns))
    return entry


def _save(scope: MemoryScope, entry: MemoryEntry, columns: Columns) -> MemoryEntry:
    before = (entry.key, entry.text)
    columns = columns | {"written_by_run": _writing_run()}
    if entry.pk:  # `update` drops the vector of a text that it is given, unless it gets a new one.
        if columns.get("text") == entry.text:
            del columns["text"]
        MemoryEntry.objects.filter(pk=entry.pk).update(**columns, updated_at=timezone.now())
        entry.refresh_from_db()
    else:
        vars(entry).update(columns)
        entry.save()
    if scope.is_ambient and before != (entry.key, entry.text):
        withdraw([before])
    return entry


def _writing_run() -> UUID | None:
    if (running := current_scope.get()) is None:
        return None
    # A sync tool outlives its run, and must not bring back a contact who has just been erased.
    if not Run.objects.filter(pk=running.run.run_id).exists():
        raise UnknownRun("The run was erased, so it can store nothing more.")
    return UUID(running.run.run_id)


def _vector_of(text: str) -> Columns:
    embedding = get_embedding()
    embedded = embedding.try_text(text) if embedding else None
    return embedded._asdict() if embedded else {}


def _embedded_columns(changes: Changes) -> Columns:
    columns = _columns(changes)
    return columns | _vector_of(columns["text"]) if "text" in columns else columns


def _columns(changes: Changes) -> Columns:
    for name in changes.keys() - Changes.__optional_keys__:
        raise TypeError(f"An entry has no {name!r} to change. It has text, key, source, expires.")
    columns: Columns = {}
    if "text" in changes:
        limit = get_settings().MAX_MEMORY_ENTRY_LENGTH
        columns["text"] = read_string("text", changes["text"], limit, " (MAX_MEMORY_ENTRY_LENGTH)")
        if not columns["text"]:
            raise InvalidInput("The text is empty.")
    if "key" in changes:
        key = changes["key"]
        columns["key"] = "" if key is None else read_string("key", key, MAX_LENGTH)
    if "source" in changes:
        columns["source"] = read_string("source", changes["source"], MAX_SOURCE_LENGTH)
    if "expires" in changes:
        columns["expires_at"] = _moment_of(changes["expires"])
    return columns


def read_string(name: str, value: object, limit: int | None = None, setting: str = "") -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"The {name} must be a string, not {type(value).__name__}.")
    text = clean_text(value).strip()
    if limit and len(text) > limit:
        raise LimitExceeded(
            f"The {name} has {len(text):,} characters; the limit is {limit:,}{setting}."
        )
    return text


def read_id(id: object) -> int:
    """Validate an entry's id. Digits count too, as they come from a URL or a form."""
    if isinstance(id, str) and re.fullmatch("[0-9]{1,20}", id):
        return int(id)
    if isinstance(id, bool) or not isinstance(id, int):
        raise InvalidInput(f"An entry's id is a whole number, not {id!r:.50}.")
    return id


def _moment_of(expires: object) -> datetime | None:
    if expires is None:
        return None
    if not isinstance(expires, datetime | timedelta):
        kind = type(expires).__name__
        raise InvalidInput(f"expires must be a datetime, a timedelta or None, not {kind}.")
    with suppress(OverflowError):
        moment = timezone.now() + expires if isinstance(expires, timedelta) else expires
        if 1970 < moment.year < 9000:
            return as_stored(moment)
    raise InvalidInput("expires is out of range. Use None for an entry that never expires.")
