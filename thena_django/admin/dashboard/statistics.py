"""The dashboard's figures. Each query reads a bounded number of rows, on any database."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.db.models import (
    Avg,
    Case,
    Count,
    Exists,
    F,
    IntegerField,
    OuterRef,
    Q,
    QuerySet,
    Sum,
    Value,
    When,
)
from django.db.models.functions import Cast, Floor, Ln

from ...db.clock import as_stored
from ...models import Rating, Run, Status, Step
from ..generic.filters import MAX_COUNTED, Period, scheduled

#: Past this many in a period, the figures cover only the latest and the page says so.
MAX_RUNS = MAX_COUNTED
TOOL_RUNS = 2_000
_MAX_TOOLS = 12
_MAX_COMMENTS = 6
#: Runs whose times are within a tenth of each other are averaged, so that the database
#: returns a few rows for each bar and not one for each run.
_CLASSES_PER_E_FOLD = 10


@dataclass
class Totals:
    outcomes: Counter[str] = field(default_factory=Counter)
    cost_usd: Decimal = Decimal(0)
    tokens: int = 0
    unpriced_calls: int = 0
    estimated_calls: int = 0
    thumbs_up: int = 0
    thumbs_down: int = 0
    #: Seconds of work, and how many completed runs took about that long.
    times: list[tuple[float, int]] = field(default_factory=list)

    @property
    def runs(self) -> int:
        return self.outcomes.total()

    @property
    def ratings(self) -> int:
        return self.thumbs_up + self.thumbs_down

    def add(self, group: dict[str, Any]) -> None:
        self.outcomes[group["outcome"]] += group["runs"]
        self.cost_usd += group["cost"]
        self.unpriced_calls += group["unpriced"]
        self.estimated_calls += group["estimated"]
        self.tokens += int(group["used"])
        if group["thumb"] == Rating.Value.UP:
            self.thumbs_up += group["runs"]
        elif group["thumb"] == Rating.Value.DOWN:
            self.thumbs_down += group["runs"]
        if group["outcome"] == Status.COMPLETED:
            self.times.append((group["seconds"], group["runs"]))

    def percentile(self, part: float) -> float | None:
        remaining = part * self.outcomes[Status.COMPLETED]
        for seconds, runs in sorted(self.times):
            if (remaining := remaining - runs) <= 0:
                return seconds
        return None


@dataclass(frozen=True)
class History:
    """The runs that ended in a period."""

    starts: list[datetime]
    bars: list[Totals]
    whole: Totals
    #: Where the figures begin, if MAX_RUNS cut the period short.
    cut_at: datetime | None


def read_history(runs: QuerySet[Run], period: Period) -> History:
    starts = period.starts()
    ended = runs.order_by().filter(finished_at__gte=as_stored(starts[0]))
    moments = ended.order_by("-finished_at").values_list("finished_at", flat=True)
    if cut_at := moments[MAX_RUNS : MAX_RUNS + 1].first():
        ended = ended.filter(finished_at__gt=cut_at)
    history = History(starts, [Totals() for _ in starts], Totals(), cut_at)
    bar = _index_of([as_stored(start) for start in starts], 0, len(starts))
    speed = Cast(Floor(Ln(F("elapsed") + 0.001) * _CLASSES_PER_E_FOLD), IntegerField())
    # One integer, and first: PostgreSQL sorts the rows to group them, and so takes half the time.
    # Django would put plain columns before it.
    groups = ended.values(
        cell=speed * len(starts) + bar, outcome=F("status"), thumb=F("rating__value")
    )
    for group in groups.annotate(
        runs=Count("*"),
        cost=Sum("cost_usd"),
        unpriced=Sum("unpriced_calls"),
        estimated=Sum("estimated_calls"),
        used=Sum("tokens"),
        seconds=Avg("elapsed"),
    ):
        history.bars[group["cell"] % len(starts)].add(group)
        history.whole.add(group)
    return history


def _index_of(starts: list[datetime], low: int, high: int) -> Any:
    """Build the SQL that finds a run's bar by binary search.

    It is quicker than truncating a date, and needs no time-zone tables.
    """
    if high - low == 1:
        return Value(low)
    middle = (low + high) // 2
    return Case(
        When(finished_at__lt=starts[middle], then=_index_of(starts, low, middle)),
        default=_index_of(starts, middle, high),
    )


def count_unfinished(runs: QuerySet[Run], now: datetime) -> dict[str, int]:
    is_later = scheduled()
    return runs.filter(finished_at=None).aggregate(
        running=Count("pk", filter=Q(status=Status.RUNNING)),
        stalled=Count("pk", filter=Q(status=Status.RUNNING, lease_expires_at__lt=now)),
        queued=Count("pk", filter=Q(status=Status.QUEUED) & ~is_later),
        waiting=Count("pk", filter=Q(status=Status.WAITING)),
        scheduled=Count("pk", filter=is_later),
    )


def read_comments(runs: QuerySet[Run], since: datetime) -> list[Rating]:
    """Read the latest comments on runs that ended in a period."""
    ended = runs.filter(pk=OuterRef("pk"), finished_at__gte=as_stored(since))
    recent = Rating.objects.filter(Exists(ended), rated_at__gte=as_stored(since))
    return list(recent.exclude(comment="").order_by("-rated_at")[:_MAX_COMMENTS])


def read_tools(runs: QuerySet[Run], since: datetime) -> list[dict[str, Any]]:
    """Count calls and failures for each tool in the latest TOOL_RUNS runs, the worst first."""
    latest = runs.filter(finished_at__gte=as_stored(since)).order_by("-finished_at")
    if not (run_ids := list(latest.values_list("pk", flat=True)[:TOOL_RUNS])):
        return []
    # Ids rise with time. Without the lower bound, PostgreSQL may prefer to read every step.
    calls = Step.objects.filter(run__in=run_ids, run__gte=min(run_ids), kind=Step.Kind.TOOL)
    made = calls.filter(tool_calls__gt=0)  # One that was rejected or vetoed did not fail.
    made = made.exclude(outcome__in=[Step.Outcome.NOT_MADE, Step.Outcome.NO_THREAD])
    tools = made.values("name").annotate(
        calls=Count("pk"), errors=Count("pk", filter=Q(status=Step.Status.FAILED))
    )
    return [dict(tool) for tool in tools.order_by("-errors", "-calls", "name")[:_MAX_TOOLS]]
