"""The tables and gauges that the dashboard and the page of spending share."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import QuerySet
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from ...conf import get_settings
from ...ledger.ceilings import Ceiling, read_ceilings
from ...ledger.entries import Amounts, totals_by
from ...models import LedgerEntry
from ...models.access import is_restricted, visible_tenants
from ..generic import display
from ..runs.gauges import Gauge, gauge_of

COLUMNS = ("tenant", "workflow", "model")
MAX_GAUGES = 12


@dataclass(frozen=True)
class Table:
    column: str
    title: str
    #: Each name, its amounts, and its share of the cost as a bar. The dearest comes first.
    rows: list[tuple[str, Amounts, str]]
    unlisted: int


def read_breakdown(entries: QuerySet[LedgerEntry], listed: int) -> tuple[Amounts, list[Table]]:
    """Return the total, and a table of at most `listed` rows for each column."""
    whole = Amounts()
    sums: dict[str, dict[str, Amounts]] = {column: {} for column in COLUMNS}
    for names, amounts in totals_by(entries, *COLUMNS):
        whole.add(amounts)
        for column, name in zip(COLUMNS, names, strict=True):
            sums[column].setdefault(name, Amounts()).add(amounts)
    if set(sums["tenant"]) <= {""}:  # The site has no tenants.
        del sums["tenant"]
    return whole, [_table(column, by_name, whole, listed) for column, by_name in sums.items()]


def _table(column: str, by_name: dict[str, Amounts], whole: Amounts, listed: int) -> Table:
    dearest = sorted(by_name.items(), key=lambda row: (-row[1].cost_usd, -row[1].tokens, row[0]))
    rows = [(name, amounts, _share(amounts, whole)) for name, amounts in dearest[:listed]]
    field: Any = LedgerEntry._meta.get_field(column)
    return Table(column, str(capfirst(field.verbose_name)), rows, len(dearest) - len(rows))


def _share(amounts: Amounts, whole: Amounts) -> str:
    part, total = float(amounts.cost_usd), float(whole.cost_usd)
    return display.with_bar(display.percent(part, total), display.share(part, total), "running")


def read_ceiling_gauges(user: Any, tenant: str | None = None) -> list[Gauge]:
    """Return the site's ceilings and the fullest tenants', or one's, as far as the user may see."""
    if not get_settings().CEILINGS.is_set:
        return []
    tenants: Collection[str] | None = None if tenant is None else {tenant}
    if is_restricted(user):
        tenants = [name for name in visible_tenants(user) if tenant in (None, name)]
    # The site's would tell a tenant what the others spend.
    shown = [c for c in read_ceilings(tenants) if c.tenant is not None or not is_restricted(user)]
    shown.sort(key=lambda each: (each.tenant is not None, -_fullness(each)))
    return [_gauge(each) for each in shown[:MAX_GAUGES]]


def _fullness(ceiling: Ceiling) -> float:
    return float(ceiling.spent_usd / ceiling.limit_usd) if ceiling.limit_usd else 1


def _gauge(ceiling: Ceiling) -> Gauge:
    who = _("The whole site") if ceiling.tenant is None else ceiling.tenant or _("No tenant")
    label = _("%s, today") if ceiling.period == "day" else _("%s, this month")
    gauge = gauge_of(label % who, ceiling.spent_usd, ceiling.limit_usd, display.money)
    return replace(gauge, notes=[_("Reached: runs are stopped")] if ceiling.is_reached else [])
