"""What the agents are doing now, and how they have done."""

from typing import Any

from django.core.exceptions import BadRequest
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import dateformat, timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext, pgettext

from ...models import Rating, Run, Status, Worker
from ..generic import costs, display
from ..generic.charts import Chart, Series
from ..generic.filters import PERIODS, Period
from ..generic.pages import PageAdmin
from ..generic.troubles import troubles, troubles_state
from ..live.changes import ChangeToken, awaiting_approval, run_list_token
from ..live.views import is_update, wants_slow_regions
from ..prompts.problems import prompt_troubles
from ..runs.activity import activities
from ..runs.list import BULKY
from ..runs.workers import (
    last_heartbeat,
    stranded_warning,
    with_liveness,
    worker_badge,
    worker_load,
    workers_state,
)
from ..spending.page import this_month
from . import statistics
from .statistics import History, Totals

_OUTCOMES = (Status.COMPLETED, Status.STOPPED, Status.ABORTED, Status.FAILED)
_LISTED = 6


class DashboardAdmin(PageAdmin):
    permission = "thena_django.view_run"
    is_live = True

    def list_token(self, request: HttpRequest) -> ChangeToken:
        return run_list_token(self.get_runs(request), workers_state(), troubles_state(request))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        self.require_view_permission(request)
        if (chosen := request.GET.get("period", "day")) not in PERIODS:
            raise BadRequest(f"period is one of: {', '.join(PERIODS)}.")
        runs, runs_url = (
            self.get_runs(request).filter(is_playground=False),
            display.page_url(request, Run),
        )
        # The list of just the runs that are counted here.
        counted_url = runs_url and f"{runs_url}?playground=no"
        context = _live_context(request, runs) | {
            "periods": PERIODS,
            "period": chosen,
            "runs_url": runs_url,
            "counted_url": counted_url,
            "socket_url": display.admin_url(request, self.model, "list_socket"),
        }
        if not is_update(request):  # They change only with a deploy.
            context["prompt_troubles"] = prompt_troubles(request)
        if wants_slow_regions(request):
            context |= _history_context(
                request, runs, PERIODS[chosen], counted_url and f"{counted_url}&ended={chosen}"
            )
            context["spending"] = this_month(request, self.admin_site)
        template = "admin/thena_django/dashboard.html"
        return self.render_page(request, template, _("Dashboard"), context | (extra_context or {}))


def _live_context(request: HttpRequest, runs: QuerySet[Run]) -> dict[str, Any]:
    slowest = runs.defer(*BULKY).order_by("due_at")
    asking = slowest.filter(awaiting_approval())
    # Those that wait for a person come first. Sleeping ones need nobody.
    listed = [*asking[:_LISTED], *slowest.filter(finished_at=None, status=Status.RUNNING)[:_LISTED]]
    listed = listed[:_LISTED]
    doing = activities(listed)
    workers_url = display.page_url(request, Worker)
    workers = list(with_liveness(Worker.objects.all()))
    return {
        "now": statistics.count_unfinished(runs, timezone.now()),
        "asking": asking.count(),
        "stranded": stranded_warning(request.user),
        "troubles": troubles(request),
        "under_way": [(run, doing[run.pk]) for run in listed],
        "live_workers": sum(worker.is_alive for worker in workers),
        "workers_url": workers_url,
        "workers": [
            (worker, worker_badge(worker), worker_load(worker), last_heartbeat(worker))
            for worker in workers[: _LISTED if workers_url else 0]
        ],
    }


def _history_context(
    request: HttpRequest, runs: QuerySet[Run], period: Period, list_url: str
) -> dict[str, Any]:
    history = statistics.read_history(runs, period)
    tools = statistics.read_tools(runs, history.starts[0])
    for tool in tools:
        rate = display.percent(tool["errors"], tool["calls"])
        tool["rate"] = display.with_bar(
            rate, display.share(tool["errors"], tool["calls"]), "failed"
        )
    comments = statistics.read_comments(runs, history.starts[0]) if history.whole.ratings else []
    return {
        "history": history,
        "comments": [(each, display.page_url(request, Run, each.pk)) for each in comments],
        "comments_url": list_url and f"{list_url}&rated=comment",
        "figures": _figures(history, list_url),
        "charts": _charts(history, period),
        "why_no_cost": _why_no_cost(history),
        "tools": tools,
        "tool_runs": statistics.TOOL_RUNS if history.whole.runs > statistics.TOOL_RUNS else 0,
    }


def _figures(history: History, list_url: str) -> list[tuple[str, str, str, str]]:
    """Return each figure's label, value and note, and the address of the runs that it counts."""
    whole = history.whole
    failed, median, slow = whole.outcomes[Status.FAILED], *map(whole.percentile, (0.5, 0.95))
    about_cost = [costs.tokens_used(whole), *costs.cost_notes(whole)]
    return [
        (_("Runs ended"), display.count(whole.runs), "", list_url),
        (
            pgettext("number of runs", "Failed"),
            display.count(int(failed)),
            _("%s of runs") % display.percent(failed, whole.runs) if whole.runs else "",
            list_url and f"{list_url}&status={Status.FAILED}",
        ),
        (
            _("Median latency"),
            "–" if median is None else display.duration(median),
            "" if slow is None else _("95th percentile: %s") % display.duration(slow),
            "",
        ),
        (_("Cost"), costs.cost_figure(whole), " · ".join(about_cost), ""),
        *([_rating_figure(whole, list_url)] if whole.ratings else []),
    ]


def _rating_figure(whole: Totals, list_url: str) -> tuple[str, str, str, str]:
    note = ngettext("%(up)s of %(all)s rating", "%(up)s of %(all)s ratings", whole.ratings)
    return (
        str(Rating.Value.UP.label),
        display.percent(whole.thumbs_up, whole.ratings),
        note % {"up": display.count(whole.thumbs_up), "all": display.count(whole.ratings)},
        list_url and f"{list_url}&rated=yes",
    )


def _why_no_cost(history: History) -> str:
    if history.whole.unpriced_calls:
        return _("The cost is unknown. Give the models a price in the PRICES setting.")
    return _("Nothing was spent in this period.")


def _charts(history: History, period: Period) -> dict[str, Chart]:
    bars = history.bars
    names = [dateformat.format(start, period.bar_format) for start in history.starts]
    ticks = [dateformat.format(start, period.axis_format) for start in history.starts]
    outcomes = [
        Series(str(status.label), status.value, [bar.outcomes[status] for bar in bars])
        for status in _OUTCOMES
    ]
    latency = [
        Series(_("Median"), "running", [bar.percentile(0.5) for bar in bars]),
        Series(_("95th percentile"), "waiting", [bar.percentile(0.95) for bar in bars]),
    ]
    cost = Series(
        _("Cost"),
        "running",
        [float(bar.cost_usd) for bar in bars],
        texts=[costs.cost_in_full(bar) for bar in bars],
    )
    thumbs = [
        Series(str(Rating.Value.UP.label), "completed", [bar.thumbs_up for bar in bars]),
        Series(str(Rating.Value.DOWN.label), "failed", [bar.thumbs_down for bar in bars]),
    ]
    partial = [index for index, bar in enumerate(bars) if bar.unpriced_calls]
    return {
        "outcomes": Chart(_("Runs by outcome"), outcomes, names, ticks, display.count, unit=1),
        "ratings": Chart(_("Ratings"), thumbs, names, ticks, display.count, unit=1),
        "latency": Chart(
            _("Latency"), latency, names, ticks, display.duration, is_stacked=False, unit=0.001
        ),
        "cost": Chart(
            _("Cost"),
            [cost],
            names,
            ticks,
            display.money,
            unit=0.0001,
            incomplete=partial,
            incomplete_means=_("Leaves out calls of unknown cost"),
        ),
    }
