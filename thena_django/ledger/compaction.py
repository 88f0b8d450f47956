"""Merges the entries that writers have left into one for each day, tenant, workflow and model."""

import json
from uuid import NAMESPACE_OID, uuid5

from django.db.models import QuerySet

from ..conf import get_settings
from ..db.bulk import Upsert
from ..db.clock import database_now
from ..db.transactions import release_locks_if_frozen, take_advisory_lock, writes
from ..models import LedgerEntry
from .entries import AMOUNTS, Key, totals_by

#: Well past `writer.OPEN_SECONDS`: a write that is sent again is known only by its entry.
COMPACT_AFTER_SECONDS = 60 * 60
AT_ONCE = 900
_LOCK = int.from_bytes(b"thenaled")
_merge = Upsert(LedgerEntry, ("id",), (), adding=AMOUNTS)


def compact() -> int:
    """Merge some of the entries that are due, and return how many. No sum changes."""
    # Read first: on SQLite a transaction takes the one write lock, which an idle poll should not.
    return _compact() if _due().exists() else 0


def _due() -> QuerySet[LedgerEntry]:
    return LedgerEntry.objects.filter(opened_at__lt=database_now(-COMPACT_AFTER_SECONDS))


@writes
def _compact() -> int:
    release_locks_if_frozen(get_settings().LEASE_SECONDS)
    if not take_advisory_lock(_LOCK, wait=False):  # Two would meet on the merged entries.
        return 0
    ids = list(_due().select_for_update(skip_locked=True).values_list("pk", flat=True)[:AT_ONCE])
    entries = LedgerEntry.objects.filter(pk__in=ids)
    _merge(
        [
            {"id": uuid5(NAMESPACE_OID, json.dumps(key, default=str)), "revision": 0}
            | Key(*key)._asdict()
            | vars(amounts)
            for key, amounts in totals_by(entries, *Key._fields)
        ]
    )
    entries.delete()
    return len(ids)
