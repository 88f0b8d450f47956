"""Reads the history that a run had, with its summary and files."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

from django.db.models import Q

from ...engine.llm.history_window import length_of
from ...engine.messages import ChatMessage
from ...engine.state.transcript import EARLIER, Entry
from ...execution.files.load import attach_files
from ...execution.files.select import entries_with_files, find_files
from ...models import Message, Run, Summary
from ...models.message import ENTRY_COLUMNS, MessageQuerySet, entry_from
from ...models.stored_file import read_from_storage

#: In characters, and in bytes.
MAX_HISTORY_LENGTH, MAX_FILES_SIZE = 1_000_000, 2 * 1024 * 1024


def history_of(
    run: Run, exchange: int, limit: int, data: Mapping[str, Any] | None, inexact: set[str]
) -> list[Entry]:
    """Return what came before the run's first `exchange`, and add to `inexact` what is not so."""
    if run.conversation_id is None:
        return []
    before = Message.objects.filter(conversation=run.conversation_id, exchange__lt=exchange)
    rows = before.exclude(sequence=EARLIER)
    if data is None:
        said = _newest(rows.in_history(), limit + 1)
        unread = said.pop(0).exchange if len(said) > limit else None
        summary = before.in_history().filter(sequence=EARLIER).values_list("exchange", "content")
        earlier = list(summary[:1])
    else:
        said, unread = _as_counted(rows, data, inexact), data.get("unread")
        earlier = _summary(run, data["summary"], inexact) if "summary" in data else []
    room = MAX_HISTORY_LENGTH
    for place in reversed(range(len(said))):
        if (room := room - length_of(said[place].message)) < 0:
            said, unread = said[place + 1 :], said[place].exchange
            inexact.add("long_history")
            break
    earlier += [(unread, "")] if unread else []
    return [Entry(ChatMessage("system", text), EARLIER, at) for at, text in earlier] + said


def _as_counted(rows: MessageQuerySet, data: Mapping[str, Any], inexact: set[str]) -> list[Entry]:
    if "past" not in data:
        return []
    count, exchange, sequence = data["past"]
    rows = rows.filter(Q(exchange__gt=exchange) | Q(exchange=exchange, sequence__gte=sequence))
    if len(visible := _newest(rows.in_history(), 2 * count)) == count:
        return visible
    # This run, or a later one, may have replaced the history.
    if len(with_hidden := _newest(rows.in_history(with_hidden=True), count + 1)) == count:
        return with_hidden
    inexact.add("history")
    return visible


def _newest(rows: MessageQuerySet, limit: int) -> list[Entry]:
    newest = rows.order_by("-exchange", "-sequence").values(*ENTRY_COLUMNS)[:limit]
    return [entry_from(row, is_past=True) for row in newest][::-1]


def _summary(run: Run, exchange: int, inexact: set[str]) -> list[tuple[int | None, str]]:
    summaries = Summary.objects.filter(pk=run.conversation_id or 0, message__isnull=False)
    for at, text, former in summaries.values_list(
        "message__exchange", "message__content", "former"
    ):
        for each in [{"exchange": at, "text": text}, *(former or ())]:
            if each["exchange"] == exchange:
                return [(exchange, each["text"])]
    inexact.add("summary")
    return []


def load_files(
    run: Run, exchange: int, past: Sequence[Entry], inputs: Sequence[Entry], inexact: set[str]
) -> None:
    """Give the entries their files, the latest first, and notes for those that do not fit."""
    if not (entries := entries_with_files(past, inputs)):
        return
    as_it_began = copy(run)
    as_it_began.exchange = exchange
    found, room = find_files(as_it_began, entries, past), MAX_FILES_SIZE
    for each in (each for each in found if each.content or each.storage):
        if each.row.size > room:
            each.content = None
        elif each.storage:
            with suppress(Exception):  # Each storage has errors of its own.
                each.content = read_from_storage(each.storage, each.path, each.row.size)
        room -= len(each.content or b"")
        if not each.content:
            inexact.add("files")
    for entry in entries:
        attach_files(entry, [each for each in found if each.entry is entry])
