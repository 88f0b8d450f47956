"""Turns noted changes into rows that are due, and hands those to one worker at a time."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any
from uuid import UUID, uuid4

from django.db.models import Case, F, Q, QuerySet, When

from ...db.clock import database_now
from ...db.transactions import take_advisory_lock, writes
from ...models import IndexedRow, RowChange
from .declaration import Declaration, declarations

LEASE_SECONDS = 60
#: The pause after a failure, which doubles up to the second.
RETRY_SECONDS, MAX_RETRY_SECONDS = 60, 3600
BATCH = 32
COLLECT_BATCH = 500
_COLLECT_LOCK = 0x7468656E_726F7773
Problem = dict[str, Any]


@dataclass
class Claim:
    """A lease on some rows of one declaration. Each write is fenced by its token."""

    declaration: Declaration
    rows: list[IndexedRow]
    token: UUID = field(default_factory=uuid4)
    _renew_at: float = field(default_factory=lambda: time.monotonic() + LEASE_SECONDS / 3)

    def held(self, *only: IndexedRow) -> QuerySet[IndexedRow]:
        ids = [each.pk for each in only or self.rows]
        return IndexedRow.objects.filter(pk__in=ids, claim=self.token)

    def renew(self, extra_seconds: float = 0) -> None:
        """Extend the lease if it is time to, or for a step that may take `extra_seconds`."""
        if extra_seconds or time.monotonic() >= self._renew_at:
            writes(self.held().update)(due_at=database_now(LEASE_SECONDS + extra_seconds))
            self._renew_at = time.monotonic() + (0 if extra_seconds else LEASE_SECONDS / 3)

    @writes
    def hand_back(self) -> None:
        """Let another worker go on at once, without counting this attempt."""
        self.held().update(claim=None, due_at=database_now(), attempts=F("attempts") - 1)

    @writes
    def release(self, row: IndexedRow, problems: list[Problem], *, retry: bool) -> None:
        pause = min(RETRY_SECONDS * 2 ** min(row.failures, 10), MAX_RETRY_SECONDS)
        later = database_now(pause) if retry else None
        self.held(row).update(
            claim=None,
            attempts=0,
            problems=problems or None,
            failures=row.failures + 1 if retry else 0,
            due_at=Case(When(is_changed=True, then=database_now()), default=later),
        )

    @writes
    def forget(self, row: IndexedRow) -> None:
        """Release a row that is not in the queryset, and has no passages any more."""
        if self.held(row).select_for_update().filter(is_changed=False):
            self.held(row).delete()
        else:
            self.release(row, [], retry=False)


def claim_next() -> Claim | None:
    """Claim a batch of the rows that are due, among those that this process has declared."""
    if not (known := declarations()):
        return None
    ours = reduce(or_, (Q(**each.columns) for each in known.values()))
    due = IndexedRow.objects.filter(ours, due_at__lte=database_now()).order_by("due_at", "pk")
    # Most polls find nothing, and those should not take SQLite's one lock for writing.
    if RowChange.objects.exists():
        _collect()
    return _claim_first(due, known) if due.exists() else None


@writes
def claim_keys(declaration: Declaration, keys: list[str]) -> Claim:
    """Claim these rows. One that a worker has is left to it, to be done again."""
    take_advisory_lock(_COLLECT_LOCK, wait=True)
    _make_due((declaration.dataset, declaration.name, key) for key in keys)
    rows = IndexedRow.objects.filter(**declaration.columns, key__in=keys)
    return _claim(declaration, list(rows.filter(Q(claim=None) | Q(due_at__lte=database_now()))))


@writes
def _collect() -> None:
    """Fold changes into their rows, so that many saves of one row are indexed once."""
    if not take_advisory_lock(_COLLECT_LOCK, wait=False):
        return
    changes = list(RowChange.objects.all()[:COLLECT_BATCH])
    _make_due((each.dataset, each.declaration, each.key) for each in changes)
    RowChange.objects.filter(pk__in=[each.pk for each in changes]).delete()


def _make_due(names: Iterable[tuple[str, str, str]]) -> None:
    unique = ["dataset", "declaration", "key"]
    rows = IndexedRow.objects.bulk_create(
        [IndexedRow(**dict(zip(unique, each, strict=True))) for each in sorted(set(names))],
        update_conflicts=True,
        unique_fields=unique,
        update_fields=["is_changed"],
    )
    # A claim is left to end, or a row that is saved all the time would never be indexed.
    free = IndexedRow.objects.filter(pk__in=[each.pk for each in rows], claim=None)
    free.exclude(due_at__lte=database_now()).update(due_at=database_now())


@writes
def _claim_first(
    due: QuerySet[IndexedRow], known: dict[tuple[str, str], Declaration]
) -> Claim | None:
    if not (rows := list(due.select_for_update(skip_locked=True)[:BATCH])):
        return None
    declaration = known[rows[0].dataset, rows[0].declaration]
    same = [each for each in rows if known[each.dataset, each.declaration] is declaration]
    # After a crash each goes alone, so that only the row which caused it is given up.
    return _claim(
        declaration, rows[:1] if rows[0].attempts else [r for r in same if not r.attempts]
    )


def _claim(declaration: Declaration, rows: list[IndexedRow]) -> Claim:
    claim = Claim(declaration, rows)
    IndexedRow.objects.filter(pk__in=[each.pk for each in rows]).update(
        claim=claim.token,
        is_changed=False,
        due_at=database_now(LEASE_SECONDS),
        # A crash cannot be recorded when it happens, so each claim counts as one in advance.
        attempts=F("attempts") + 1,
    )
    return claim
