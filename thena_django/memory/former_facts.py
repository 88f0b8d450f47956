"""What a fact said before `remember` replaced it, for replays of the runs that saw it.

The versions lie in the fact's own row, so whatever deletes or edits the fact takes them too.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.utils import timezone

from ..db.clock import as_aware
from ..db.transactions import writes
from ..models import MemoryEntry
from ..models.memory_entry import MemoryEntryQuerySet

MAX_VERSIONS = 20


@dataclass(frozen=True)
class FactVersion:
    key: str
    text: str
    since: datetime


def with_present_version(fact: MemoryEntry) -> list[dict[str, Any]]:
    """Return the `former` of a fact that is being replaced now."""
    until = min(map(as_aware, filter(None, [timezone.now(), fact.expires_at])))
    version = {
        "text": fact.text,
        "since": as_aware(fact.updated_at).isoformat(),
        "until": until.isoformat(),
    }
    return [*(fact.former or ()), version][-MAX_VERSIONS:]


def version_at(fact: MemoryEntry, moment: datetime) -> FactVersion | None:
    """Return what the fact said then, or None if it had expired or that is not stored."""
    if (since := as_aware(fact.updated_at)) <= moment:
        has_expired = fact.expires_at and as_aware(fact.expires_at) <= moment
        return None if has_expired else FactVersion(fact.key, fact.text, since)
    for each in fact.former or ():
        if (since := datetime.fromisoformat(each["since"])) <= moment < _until(each):
            return FactVersion(fact.key, each["text"], since)
    return None


def that_once_said(facts: MemoryEntryQuerySet, text: str) -> list[int]:
    replaced = facts.filter(former__isnull=False).values_list("pk", "former")
    return [pk for pk, former in replaced if any(each["text"] == text for each in former or ())]


def drop_former_before(moment: datetime) -> None:
    facts = MemoryEntry.objects.filter(conversation__isnull=False, former__isnull=False)
    for pk, former in list(facts.values_list("pk", "former")):
        if former and _until(former[0]) < as_aware(moment):
            _trim(pk, as_aware(moment))


@writes
def _trim(pk: int, moment: datetime) -> None:
    row = MemoryEntry.objects.filter(pk=pk)
    former = row.select_for_update().values_list("former", flat=True).first() or ()
    row.update(former=[each for each in former if _until(each) >= moment] or None)


def _until(version: dict[str, Any]) -> datetime:
    return datetime.fromisoformat(version["until"])
