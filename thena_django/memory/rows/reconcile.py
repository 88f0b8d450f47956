"""Compares a declaration's queryset with what is indexed, and mends what no signal told of."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from django.db.models import Model
from django.db.models.functions import Left

from ...db.transactions import writes
from ...models import IndexedRow, MemoryEntry, RowChange
from .content import content_of
from .declaration import Declaration, registered
from .indexing import describe, work_on
from .keys import key_of
from .queue import BATCH, claim_keys


@dataclass
class Progress:
    total: int
    #: Of "added", "updated", "removed" and "unchanged".
    counts: Counter[str] = field(default_factory=Counter)
    #: Those of the last batch.
    problems: list[str] = field(default_factory=list)


def reconcile(declaration: Declaration, *, force: bool, dry_run: bool) -> Iterator[Progress]:
    """Index the rows that differ, a batch at a time, so that no save queues behind them all."""
    states = IndexedRow.objects.filter(**declaration.columns)
    pks = declaration.queryset().order_by().values_list("pk", flat=True)
    in_queryset = (key_of(declaration.model, pk) for pk in pks)
    keys = list(dict.fromkeys([*states.values_list("key", flat=True), *in_queryset]))
    progress = Progress(len(keys))
    yield progress
    for start in range(0, len(keys), BATCH):
        batch = keys[start : start + BATCH]
        known = {each.key: each for each in states.filter(key__in=batch)}
        changes = _compare(declaration, batch, known, force)
        progress.counts.update(changes.values())
        problems = {key: state.problems or [] for key, state in known.items()}
        outdated = [key for key in batch if changes[key] != "unchanged" and not dry_run]
        rereading = [key for key in outdated if force or _has_refused_file(known.get(key))]
        for chosen in filter(None, (rereading, [key for key in outdated if key not in rereading])):
            outcomes = work_on(claim_keys(declaration, chosen), force=chosen is rereading)
            problems |= {state.key: outcome.problems for state, outcome in outcomes.items()}
        progress.problems = [
            f"{declaration.name}:{key}: {describe(each)}"
            for key in problems
            for each in problems[key]
        ]
        yield progress


def _compare(
    declaration: Declaration, keys: list[str], states: dict[str, IndexedRow], force: bool
) -> dict[str, str]:
    rows = declaration.fetch(keys)
    entries = MemoryEntry.objects.filter(
        dataset=declaration.dataset, row__in=[str(each) for each in states.values()]
    )
    stored = set(entries.values_list("pk", flat=True))
    changes = {}
    for key in keys:
        state, row = states.get(key), rows.get(key)
        if row is None:
            changes[key] = "removed"
        elif state is None or not (state.parts or state.problems):
            changes[key] = "added"
        elif force or state.failures or _has_refused_file(state):
            changes[key] = "updated"
        else:
            changes[key] = (
                "unchanged" if _is_current(declaration, row, state, stored) else "updated"
            )
    return changes


def _has_refused_file(state: IndexedRow | None) -> bool:
    """Such a file is read again, as the cause may be gone: the readers may be installed now."""
    return bool(
        state and any(part["problems"] and not part["ids"] for part in state.parts.values())
    )


def _is_current(declaration: Declaration, row: Model, state: IndexedRow, stored: set[int]) -> bool:
    try:
        content = content_of(declaration, row, declaration.tenant_of(row))
        digests = {name: content.digest(name) for name in content.parts}
    except Exception:  # Indexing it records the cause.
        return False
    is_whole = all(stored.issuperset(part["ids"]) for part in state.parts.values())
    return is_whole and digests == {name: part["digest"] for name, part in state.parts.items()}


def undeclared() -> list[tuple[str, str]]:
    """Return the dataset and name of each declaration that has indexed rows, and is gone."""
    # One that has a mistake is not gone, though its name may be unknown.
    broken = {each.dataset for each in registered if each.mistakes}
    declared = {(each.dataset, each.name) for each in registered if not each.mistakes}
    stored = IndexedRow.objects.exclude(dataset__in=broken).values_list("dataset", "declaration")
    return sorted(set(stored.distinct()) - declared)


@writes
def drop(dataset: str, name: str) -> None:
    """Delete all that a declaration has indexed."""
    for model in (RowChange, IndexedRow):
        model.objects.filter(dataset=dataset, declaration=name).delete()
    # SQLite's LIKE ignores case, so the names are compared again.
    entries = MemoryEntry.objects.filter(dataset=dataset, row__startswith=f"{name}:")
    entries.alias(start=Left("row", len(name))).filter(start=name).delete()
