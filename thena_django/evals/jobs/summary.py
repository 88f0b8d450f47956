"""Totals of a replay's results."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import Count, QuerySet

from ...models import Replay, ReplayResult

Status = ReplayResult.Status


class Progress(NamedTuple):
    #: Done, or not replayed.
    finished: int
    total: int


@dataclass(frozen=True, kw_only=True)
class Summary:
    """All but `by_status` is of the results that are done."""

    by_status: Counter[str]
    by_rank: Counter[int]
    #: With "" for those that nobody has marked.
    by_verdict: Counter[str]
    passed: int
    failed: int
    #: The ids of all the results of each run or test case whose repeats disagree.
    unsteady: frozenset[int]
    #: How many runs and test cases that is.
    unsteady_count: int
    # Sums. None if any part is unknown, or if nothing is done.
    old_cost_usd: Decimal | None
    new_cost_usd: Decimal | None
    old_seconds: float | None
    new_seconds: float | None

    @property
    def total(self) -> int:
        return self.by_status.total()


def progress_of(replay: Replay) -> Progress:
    """Count the results, in one query that an index answers."""
    counts = _count_by_status(replay.results.all())
    return Progress(counts[Status.DONE] + counts[Status.SKIPPED], counts.total())


def summarise(results: QuerySet[ReplayResult]) -> Summary:
    done = results.filter(status=Status.DONE).order_by()
    amounts = ("old__cost_usd", "new__cost_usd", "old__seconds", "new__seconds")
    rows = list(done.values("rank", "verdict", "has_passed", "repeat", *amounts))
    old_cost, new_cost, old_seconds, new_seconds = (
        _sum_if_known([row[name] for row in rows]) for name in amounts
    )
    unsteady = _find_unsteady(done) if any(row["repeat"] > 1 for row in rows) else []
    return Summary(
        by_status=_count_by_status(results),
        by_rank=Counter(row["rank"] for row in rows),
        by_verdict=Counter(row["verdict"] for row in rows),
        passed=sum(row["has_passed"] is True for row in rows),
        failed=sum(row["has_passed"] is False for row in rows),
        unsteady=frozenset(pk for ids in unsteady for pk in ids),
        unsteady_count=len(unsteady),
        old_cost_usd=old_cost,
        new_cost_usd=new_cost,
        old_seconds=None if old_seconds is None else float(old_seconds),
        new_seconds=None if new_seconds is None else float(new_seconds),
    )


def _count_by_status(results: QuerySet[ReplayResult]) -> Counter[str]:
    return Counter(dict(results.order_by().values_list("status").annotate(Count("pk"))))


def _sum_if_known(amounts: list[Any]) -> Decimal | None:
    if not amounts or None in amounts:
        return None
    return sum((Decimal(str(amount)) for amount in amounts), Decimal())


def _find_unsteady(done: QuerySet[ReplayResult]) -> list[list[int]]:
    """Return the results' ids for each run or test case whose repeats did not all go one way."""
    repeats: defaultdict[object, dict[int, object]] = defaultdict(dict)
    columns = ("pk", "differences", "scores", "replay", "run", "case")
    for pk, differences, scores, *source in done.values_list(*columns).iterator():
        repeats[tuple(source)][pk] = _conduct(differences), [score["passed"] for score in scores]
    return [list(each) for each in repeats.values() if _disagree(list(each.values()))]


def _conduct(differences: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    # A model seldom words an answer the same way twice, so that does not count.
    return [each for each in differences if each["kind"] != "answer"]


def _disagree(outcomes: list[object]) -> bool:
    return any(outcome != outcomes[0] for outcome in outcomes)
