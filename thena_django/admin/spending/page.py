"""The page of spending, and its part of the dashboard."""

from datetime import date, timedelta
from typing import Any
from urllib.parse import urlencode

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils import dateformat, timezone
from django.utils.translation import gettext as _

from ...ledger.entries import Amounts, today, totals_by
from ...models import LedgerEntry
from ..generic import costs, display
from ..generic.charts import Chart, Series
from ..generic.filters import PERIODS
from ..generic.pages import PageAdmin
from .breakdown import read_breakdown, read_ceiling_gauges
from .export import as_csv
from .forms import SpendingForm

LISTED, LISTED_ON_DASHBOARD = 50, 5


class LedgerAdmin(PageAdmin):
    permission = "thena_django.view_ledgerentry"

    def get_own_urls(self) -> list[URLPattern]:
        return [self.view_path("csv/", self.export_view, "export"), *super().get_own_urls()]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        self.require_view_permission(request)
        form = SpendingForm(request.GET)
        context: dict[str, Any] = {"form": form, "zone": timezone.get_default_timezone_name()}
        if form.is_valid():
            entries, chosen = form.narrow(self.get_queryset(request)), form.cleaned_data
            context |= {
                "spending": _summary(request, entries, LISTED, chosen),
                "chart": _chart(entries, form.days),
                "months": _months(chosen),
            }
        template = "admin/thena_django/spending.html"
        page = self.render_page(request, template, _("Spending"), context | (extra_context or {}))
        page.status_code = 200 if form.is_valid() else 400
        return page

    def export_view(self, request: HttpRequest) -> HttpResponse:
        self.require_view_permission(request)
        if not (form := SpendingForm(request.GET)).is_valid():
            return self.changelist_view(request)  # It says what is wrong.
        filename = "spending-{since}-{until}.csv".format_map(form.cleaned_data)
        return as_csv(form.narrow(self.get_queryset(request)), filename)


def this_month(request: HttpRequest, site: Any) -> dict[str, Any] | None:
    """Return the dashboard's part, or None if the user may not open the page."""
    if not (site.is_registered(LedgerEntry) and display.page_url(request, LedgerEntry)):
        return None
    since = today().replace(day=1)
    # By the page's own queryset, so that a site which narrows it narrows this.
    entries = site.get_model_admin(LedgerEntry).get_queryset(request).filter(day__gte=since)
    return _summary(request, entries, LISTED_ON_DASHBOARD, {"since": since, "until": today()})


def _summary(
    request: HttpRequest, entries: QuerySet[LedgerEntry], listed: int, chosen: dict[str, Any]
) -> dict[str, Any]:
    whole, tables = read_breakdown(entries, listed)
    days = urlencode({name: chosen[name] for name in ("since", "until")})
    return {
        "whole": whole,
        "notes": costs.cost_notes(whole),
        "tables": tables,
        "gauges": read_ceiling_gauges(request.user, chosen.get("tenant") or None),
        "url": f"{display.page_url(request, LedgerEntry)}?{days}",
        "export_url": f"{display.admin_url(request, LedgerEntry, 'export')}?{urlencode(chosen)}",
    }


def _months(chosen: dict[str, Any]) -> list[tuple[str, str, bool]]:
    """Return the label and query of each shortcut, and whether it is the one shown."""
    first = today().replace(day=1)
    last_before = first - timedelta(days=1)
    spans = {
        _("Today"): {"since": today(), "until": today()},
        _("This month"): {"since": first, "until": today()},
        _("Last month"): {"since": last_before.replace(day=1), "until": last_before},
    }
    return [
        (label, urlencode(chosen | span), chosen | span == chosen) for label, span in spans.items()
    ]


def _chart(entries: QuerySet[LedgerEntry], days: list[date]) -> Chart:
    spent = {day: amounts for (day,), amounts in totals_by(entries, "day")}
    bars = [spent.get(day, Amounts()) for day in days]
    names = [dateformat.format(day, PERIODS["month"].bar_format) for day in days]
    values, texts = [float(bar.cost_usd) for bar in bars], list(map(costs.cost_in_full, bars))
    return Chart(
        _("Cost by day"),
        [Series(_("Cost"), "running", values, texts)],
        names,
        names,
        display.money,
        unit=0.0001,
        incomplete=[index for index, bar in enumerate(bars) if bar.unpriced_calls],
        incomplete_means=_("Leaves out calls of unknown cost"),
    )
