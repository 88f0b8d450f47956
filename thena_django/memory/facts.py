"""A conversation's facts, as notes in a run's `memory` bucket."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import datetime

from django.db.models import Window
from django.db.models.functions import RowNumber

from ..conf import get_settings
from ..db.clock import as_aware, as_stored
from ..engine.state.scope import current_scope
from ..models import MemoryEntry
from .former_facts import version_at

#: Tells the model what the note is.
LABEL = "[Remembered about this contact] "
LEFT_OUT = f"{LABEL}More is remembered than is shown here."
NEWEST_FIRST = ("-updated_at", "-pk")


def as_note(key: str, text: str) -> str:
    return f"{LABEL}{text} (key: {key})" if key else f"{LABEL}{text}"


def text_of_note(note: str) -> str:
    """Return the fact's text, or its start if that holds what looks like a key."""
    return note.removeprefix(LABEL).partition(" (key: ")[0]


def notes_by_conversation(conversation_ids: Collection[int]) -> dict[int, list[str]]:
    """Return the newest facts that fit MEMORY_PROMPT_LENGTH, oldest first, in one query."""
    room = get_settings().MEMORY_PROMPT_LENGTH
    if not conversation_ids or not room:
        return {}
    most = room // len(LABEL) + 1  # So many never fit.
    facts = MemoryEntry.objects.unexpired().filter(conversation__in=conversation_ids)
    facts = facts.order_by(*NEWEST_FIRST)
    if len(conversation_ids) == 1:  # A limit is cheaper than a window, which ranks every row.
        facts = facts[:most]
    else:
        place = Window(RowNumber(), partition_by="conversation", order_by=NEWEST_FIRST)
        facts = facts.annotate(place=place).filter(place__lte=most)
    notes = defaultdict(list)
    for conversation_id, key, text in facts.values_list("conversation", "key", "text"):
        notes[conversation_id].append(as_note(key, text))
    return {pk: _fitted(newest_first, room) for pk, newest_first in notes.items()}


def notes_at(conversation_id: int, moment: datetime) -> tuple[list[str], bool]:
    """Return the notes as they were then, and whether no fact is known to be missing.

    A fact that has since been deleted is missing, and nothing here tells of it.
    """
    facts = MemoryEntry.objects.filter(
        conversation=conversation_id, created_at__lte=as_stored(moment)
    )
    known, is_whole = [], True
    for fact in facts.order_by("-pk").only("key", "text", "updated_at", "expires_at", "former"):
        if version := version_at(fact, moment):
            known.append(version)
        else:
            is_whole &= as_aware(fact.updated_at) <= moment
    known.sort(key=lambda version: version.since, reverse=True)
    notes = [as_note(version.key, version.text) for version in known]
    return _fitted(notes, get_settings().MEMORY_PROMPT_LENGTH), is_whole


def _fitted(newest_first: list[str], room: int) -> list[str]:
    if sum(map(len, newest_first)) <= room:
        return newest_first[::-1]
    if (room := room - len(LEFT_OUT)) < 0:
        return []
    kept = []
    for note in newest_first:
        if len(note) <= room:
            kept.append(note)
            room -= len(note)
    return [LEFT_OUT, *reversed(kept)]


def withdraw(facts: Iterable[tuple[str, str]]) -> None:
    """Keep the running step's next turn from seeing these (key, text) pairs, which are gone."""
    if scope := current_scope.get():
        # In place: the run's own notes have not changed, so there is nothing to store.
        bucket = scope.run.notes.read("memory")
        for key, text in facts:
            with suppress(ValueError):
                bucket.remove(as_note(key, text))
