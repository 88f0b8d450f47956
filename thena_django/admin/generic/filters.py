"""Filters of the lists. None reads the whole table to find its choices."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from ...db.clock import as_aware, as_stored
from ...engine.definition.registry import registry
from ...models import Status, Wait, Worker
from ...models.status import UNFINISHED
from ..live.changes import awaiting_approval

_TIME = pgettext_lazy("format of a chart's times", "H:i")
_DAY = pgettext_lazy("format of a chart's days", "j M")
_BOTH = pgettext_lazy("format of a time this year", "j M, H:i")

_RECENT_RUNS = 500
#: The dashboard adds up, and the lists that it links to count, this many runs at most.
MAX_COUNTED = 100_000
#: The choices of `StatusFilter` that find only unfinished runs.
NOT_ENDED = ("unfinished", "scheduled", "parked", "approval", "sleeping", *UNFINISHED)


@dataclass(frozen=True)
class Period:
    label: Any
    step: timedelta
    steps: int
    #: Date formats, for the axis and for naming one bar.
    axis_format: Any
    bar_format: Any

    @property
    def length(self) -> timedelta:
        return self.step * self.steps

    def since(self) -> datetime:
        return as_aware(timezone.now()).astimezone(UTC) - self.length

    def starts(self) -> list[datetime]:
        """Return where each bar begins: with the period, then at round times of the viewer's day.

        So the first bar is a part of one, like the last, which is under way.
        """
        since, now = self.since(), timezone.localtime(as_aware(timezone.now()))
        midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
        last = midnight + (now - midnight) // self.step * self.step
        if self.step <= timedelta(hours=1):  # By the real clock, across a change to summer time.
            last = last.replace(fold=now.fold).astimezone(UTC)
        rounded = (last - self.step * n for n in reversed(range(self.steps + 1)))
        return [timezone.localtime(at) for at in (since, *(at for at in rounded if at > since))]


PERIODS = {
    "hour": Period(_("Last hour"), timedelta(minutes=2), 30, _TIME, _TIME),
    "day": Period(_("Last 24 hours"), timedelta(hours=1), 24, _TIME, _BOTH),
    "week": Period(_("Last 7 days"), timedelta(hours=6), 28, _DAY, _BOTH),
    "month": Period(_("Last 30 days"), timedelta(days=1), 30, _DAY, _DAY),
}


def scheduled() -> Q:
    """Build the filter for queued runs that wait for their time, and not for a worker."""
    return Q(status=Status.QUEUED, run_at__isnull=False, started_at=None, due_at__gt=timezone.now())


class StatusFilter(admin.SimpleListFilter):
    title = _("status")
    parameter_name = "status"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        kinds = [("scheduled", _("Scheduled")), ("parked", _("Parked"))]
        kinds += [("approval", _("Waiting for approval")), ("sleeping", _("Sleeping"))]
        return [("unfinished", _("Not ended")), *kinds, *Status.choices]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if (status := self.value()) is None:
            return queryset
        if status in NOT_ENDED:
            queryset = queryset.filter(finished_at=None)  # Which lets it use a small index.
        conditions = {
            "unfinished": Q(),
            "scheduled": scheduled(),
            "parked": Q(status=Status.QUEUED, parked_at__isnull=False),
            "approval": awaiting_approval(),
            "sleeping": Q(pk__in=Wait.objects.pending().values("run")),
            "queued": Q(status=Status.QUEUED) & ~scheduled(),
        }
        return queryset.filter(conditions.get(status, Q(status=status)))


class PlaygroundFilter(admin.SimpleListFilter):
    title = _("playground")
    parameter_name = "playground"
    column = "is_playground"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("no", _("Left out")), ("yes", _("Only"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        value = self.value()
        return queryset.filter(**{self.column: value == "yes"}) if value else queryset


class RunPlaygroundFilter(PlaygroundFilter):
    column = "run__is_playground"


class ProblemFilter(admin.SimpleListFilter):
    title = _("problem")
    parameter_name = "problem"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("yes", _("Has a problem"))]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset.with_problem() if self.value() else queryset


class TakeoverFilter(admin.SimpleListFilter):
    title = _("with")
    parameter_name = "with"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [
            ("waiting", _("Waiting for a person")),
            ("staff", _("Staff")),
            ("bot", _("The bot")),
        ]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if (value := self.value()) is None:
            return queryset
        if value == "waiting":
            return queryset.waiting()
        return queryset.real().filter(waiting_since=None, held_at__isnull=value == "bot")


class _ColumnFilter(admin.SimpleListFilter):
    def known_values(self, request: HttpRequest, model_admin: Any) -> set[str]:
        raise NotImplementedError

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        # With no choices Django drops the filter, so the value in the address is always one.
        values = self.known_values(request, model_admin) | {self.value() or ""}
        return [(value, value) for value in sorted(values) if value]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        value = self.value()
        return queryset.filter(**{str(self.parameter_name): value}) if value else queryset


class WorkflowFilter(_ColumnFilter):
    title = _("workflow")
    parameter_name = "workflow"

    def known_values(self, request: HttpRequest, model_admin: Any) -> set[str]:
        return set(registry).union(*Worker.objects.alive().values_list("workflows", flat=True))


class TenantFilter(_ColumnFilter):
    title = _("tenant")
    parameter_name = "tenant"

    def known_values(self, request: HttpRequest, model_admin: Any) -> set[str]:
        latest = model_admin.model.objects.order_by("-pk").values("pk")[:_RECENT_RUNS]
        rows = model_admin.get_queryset(request).filter(pk__in=latest).order_by()
        return set(rows.values_list(self.parameter_name, flat=True).distinct())


class RunTenantFilter(TenantFilter):
    parameter_name = "run__tenant"


class DatasetFilter(_ColumnFilter):
    title = _("dataset")
    parameter_name = "dataset"

    def known_values(self, request: HttpRequest, model_admin: Any) -> set[str]:
        rows = model_admin.get_queryset(request).lasting().exclude(dataset="").order_by()
        return set(rows.values_list("dataset", flat=True).distinct())


class MemoryKindFilter(admin.SimpleListFilter):
    title = _("kind")
    parameter_name = "kind"
    _CONDITIONS = {"fact": ~Q(conversation=None), "dataset": ~Q(dataset=""), "note": ~Q(run=None)}

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("fact", _("Facts")), ("dataset", _("Datasets")), ("note", _("Runs' notes"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(self._CONDITIONS.get(self.value() or "", Q()))


class _PeriodFilter(admin.SimpleListFilter):
    def condition(self, since: datetime) -> Q:
        raise NotImplementedError

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [(key, period.label) for key, period in PERIODS.items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if (key := self.value()) is None:
            return queryset
        if key not in PERIODS:
            raise IncorrectLookupParameters(key)
        return queryset.filter(self.condition(as_stored(PERIODS[key].since())))


class CreatedFilter(_PeriodFilter):
    title = _("created")
    parameter_name = "period"

    def condition(self, since: datetime) -> Q:
        # An id begins with its time and is indexed, which `created_at` is not.
        milliseconds = int(as_aware(since - timedelta(minutes=1)).timestamp() * 1000)
        return Q(created_at__gte=since, pk__gte=UUID(int=milliseconds << 80))


class EndedFilter(_PeriodFilter):
    title = pgettext_lazy("when a run ended", "ended")
    parameter_name = "ended"

    def condition(self, since: datetime) -> Q:
        return Q(finished_at__gte=since)
