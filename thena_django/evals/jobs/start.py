"""`start_replay`: queue a replay for the workers."""

from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from django.db.models import QuerySet

from ...db.transactions import writes
from ...engine.errors import InvalidInput
from ...engine.support.values import clean_text
from ...engine.wording import Code, with_code
from ...models import EvalCase, PromptVersion, Replay, ReplayResult, Run
from ...models.contact_columns import MAX_LENGTH
from ..replay.recording import Change, as_json
from .control import complete_if_done, wake_workers
from .estimate import estimate_sources
from .sources import MAX_REPEATS, Sources, read_sources

__all__ = ["MAX_REPEATS", "start_replay"]

#: The least is the last decimal place of the column.
MIN_CEILING_USD, MAX_CEILING_USD = Decimal("1e-10"), 1_000_000


def start_replay(
    *,
    runs: Iterable[Run] = (),
    cases: Iterable[EvalCase] = (),
    change: Change,
    version: PromptVersion | None = None,
    label: str = "",
    repeats: int = 1,
    max_cost_usd: Decimal | float | str | None = None,
    user: Any = None,
) -> Replay:
    """Queue one result for each run and test case, `repeats` times over.

    Raises InvalidInput or CannotReplay, and then stores nothing. The access policy is the caller's
    to apply. A run that has not finished gets a result that says so.
    """
    ceiling = _read_ceiling(max_cost_usd)
    sources = read_sources(runs, cases, change, repeats)
    if ceiling and (unpriced := estimate_sources(sources, change).unpriced):
        raise InvalidInput(Code.REPLAY_NEEDS_PRICE(model=unpriced[0]))
    replay = Replay(
        version=version,
        change=as_json(change),
        label=clean_text(label or str(version or change.provider))[:MAX_LENGTH],
        repeats=repeats,
        max_cost_usd=ceiling,
        created_by=user,
    )
    _store(replay, sources)
    return replay


def _read_ceiling(given: Decimal | float | str | None) -> Decimal | None:
    if given is None:
        return None
    with suppress(InvalidOperation):
        if MIN_CEILING_USD <= (ceiling := Decimal(str(given))) <= MAX_CEILING_USD:
            return ceiling
    raise InvalidInput(Code.REPLAY_BAD_CEILING(limit=MAX_CEILING_USD))


@writes
def _store(replay: Replay, sources: Sources) -> None:
    runs = _lock(Run.objects.all(), sources.runs, "finished_at")
    cases = _lock(EvalCase.objects.all(), sources.cases)
    if not (runs or cases):
        raise InvalidInput(Code.REPLAY_EMPTY())
    replay.save()
    ready = [{"run_id": pk, "workflow": name} for pk, name, finished_at in runs if finished_at]
    ready += [{"case_id": pk, "workflow": name} for pk, name in cases]
    # Everything once before anything twice, so that a replay that stops early has seen the most.
    results = [
        ReplayResult(replay=replay, repeat=repeat, **source)
        for repeat in range(1, replay.repeats + 1)
        for source in ready
    ]
    left_out = with_code("problem", Code.RESULT_RUN_UNFINISHED())
    left_out["status"] = ReplayResult.Status.SKIPPED
    results += [
        ReplayResult(replay=replay, run_id=pk, workflow=name, **left_out)
        for pk, name, finished_at in runs
        if not finished_at
    ]
    ReplayResult.objects.bulk_create(results, batch_size=500)
    if not complete_if_done(replay):
        wake_workers()


def _lock(rows: QuerySet[Any], ids: list[Any], *columns: str) -> list[tuple[Any, ...]]:
    """Return those that still exist, in the order of `ids`. An erase must now wait for us."""
    locked = rows.filter(pk__in=ids).order_by("pk").select_for_update(no_key=True)
    found = {row[0]: row for row in locked.values_list("pk", "workflow", *columns)}
    return [found[pk] for pk in ids if pk in found]
