"""How the runs of each version went, side by side."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.db.models import Avg, Count, Exists, Max, Min, OuterRef, Q, QuerySet, Sum
from django.utils.html import format_html
from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from ...db.transactions import without_jit
from ...models import MissingAnswer, PromptVersion, Rating, Run, RunPrompt, Status, Step
from ...models.access import is_restricted
from ..generic import costs, display
from .history import heading_context
from .scope import Scope, own_tenants
from .version import CODE

#: A column covers only so many of its latest runs, so the page is as quick with millions.
MAX_RUNS = 5_000
MAX_COLUMNS = 6
_DEFAULT_VERSIONS = 3
_MAX_OFFERED = 30


@dataclass
class Figures:
    """Counts of a version's finished runs, and what one of them used on average."""

    runs: int
    completed: int
    failed: int
    handed_off: int
    thumbs_up: int
    thumbs_down: int
    first: datetime | None
    last: datetime | None
    seconds: float
    tokens: int
    cost_usd: Decimal
    unpriced_calls: int
    estimated_calls: int


def results_context(scope: Scope, runs: QuerySet[Run]) -> dict[str, Any]:
    """Compare the versions that the address asks for, over those of `runs` that used them."""
    published = scope.with_the_sites.exclude(published_at=None).defer("text", "base_text")
    in_use = [scope.in_use] if scope.in_use else []
    offered = list(dict.fromkeys([None, *in_use, *published[:_MAX_OFFERED]]))
    asked = scope.request.GET.getlist("show")
    shown = [each for each in offered if _key(each) in asked] or offered[: 1 + _DEFAULT_VERSIONS]
    shown = sorted(shown[:MAX_COLUMNS], key=_age)
    with without_jit():
        columns = [read_figures(scope, version, runs) for version in shown]
    return heading_context(scope) | {
        "columns": [
            (scope.name_of(each), each and scope.url_of(each), each == scope.in_use, each)
            for each in shown
        ],
        "rows": [
            (label, [show(each) if each.runs else ("–", "") for each in columns])
            for label, show in _rows()
        ],
        "offered": [(_key(e), scope.name_of(e), e in shown) for e in sorted(offered, key=_age)],
        "max_runs": display.count(MAX_RUNS),
        "max_columns": MAX_COLUMNS,
    }


def _key(version: PromptVersion | None) -> str:
    return str(version.pk) if version else CODE


def _age(version: PromptVersion | None) -> float:
    return version.published_at.timestamp() if version and version.published_at else 0


def read_figures(scope: Scope, version: PromptVersion | None, runs: QuerySet[Run]) -> Figures:
    pins = RunPrompt.objects.filter(version=version, agent=scope.name)
    if scope.tenant:
        pins = pins.filter(tenant=scope.tenant)
    elif is_restricted(scope.request.user):  # Or others' runs would crowd theirs out.
        pins = pins.filter(tenant__in=own_tenants(scope.request) | {""})
    # PostgreSQL reads the index in order only if the column that IS NULL comes first.
    latest = pins.order_by("-version_id", "-pk").values("run_id")[:MAX_RUNS]
    steps = Step.objects.filter(run=OuterRef("pk"))
    # A specialist may never be called. With RECORD_STEPS off, there is no telling.
    took_part = Exists(steps.filter(kind=Step.Kind.AGENT, name=scope.name)) | ~Exists(steps)
    hand_off = MissingAnswer.objects.filter(run=OuterRef("pk"), cause=MissingAnswer.Cause.HAND_OFF)
    counted = runs.filter(took_part, pk__in=latest, is_playground=False, finished_at__isnull=False)
    found = counted.order_by().aggregate(
        runs=Count("*"),
        completed=Count("pk", filter=Q(status=Status.COMPLETED)),
        failed=Count("pk", filter=Q(status=Status.FAILED)),
        handed_off=Count("pk", filter=Q(Exists(hand_off))),
        thumbs_up=Count("pk", filter=Q(rating__value=Rating.Value.UP)),
        thumbs_down=Count("pk", filter=Q(rating__value=Rating.Value.DOWN)),
        first=Min("started_at"),
        last=Max("started_at"),
        seconds=Avg("elapsed", default=0),
        mean_tokens=Avg("tokens", default=0),
        mean_cost=Avg("cost_usd", default=0),
        unpriced=Sum("unpriced_calls", default=0),
        estimated=Sum("estimated_calls", default=0),
    )
    return Figures(
        tokens=round(found.pop("mean_tokens")),
        cost_usd=found.pop("mean_cost"),
        unpriced_calls=found.pop("unpriced"),
        estimated_calls=found.pop("estimated"),
        **found,
    )


def _rows() -> Iterator[tuple[str, Callable[[Figures], tuple[str, str]]]]:
    """Yield each row's label, and what gives a column's figure and the note under it."""
    yield _("Runs"), lambda f: (display.count(f.runs), _period(f))
    yield (
        pgettext("number of runs", "Completed"),
        lambda f: _share(f.completed, f.runs, "completed"),
    )
    yield pgettext("number of runs", "Failed"), lambda f: _share(f.failed, f.runs, "failed")
    yield _("Stopped or aborted"), lambda f: _share(_cut(f), f.runs, "aborted")
    yield _("Handed to staff"), lambda f: _share(f.handed_off, f.runs, "waiting")
    yield _("Helpful"), lambda f: _share(f.thumbs_up, f.thumbs_up + f.thumbs_down, "completed")
    yield _("Not helpful"), lambda f: _share(f.thumbs_down, f.thumbs_up + f.thumbs_down, "failed")
    yield _("Cost of a run"), lambda f: (costs.cost_figure(f), " · ".join(costs.cost_notes(f)))
    yield _("Tokens of a run"), lambda f: (costs.token_figure(f), "")
    yield _("Time of a run"), lambda f: (display.duration(f.seconds), "")


def _cut(figures: Figures) -> int:
    return figures.runs - figures.completed - figures.failed


def _period(figures: Figures) -> str:
    return format_html("{} – {}", display.moment(figures.first), display.moment(figures.last))


def _share(part: int, whole: int, look: str) -> tuple[str, str]:
    if not whole:
        return "–", ""
    note = _("%(part)s of %(whole)s") % {"part": display.count(part), "whole": display.count(whole)}
    return display.with_bar(display.percent(part, whole), display.share(part, whole), look), note
