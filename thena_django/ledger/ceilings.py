"""How much of each ceiling is spent."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, Literal

from django.db.models import Q, QuerySet, Sum

from ..conf import get_settings
from ..conf.ceilings import Limits
from ..engine.wording import Code, Sentence
from ..models import LedgerEntry
from .entries import in_dollars, today

WARNING_SHARE = Decimal("0.8")
#: By whether it is the site's, and its period. They name no amount, as any tenant may read them.
REASONS = {
    (True, "day"): Code.SITE_DAILY_CEILING,
    (True, "month"): Code.SITE_MONTHLY_CEILING,
    (False, "day"): Code.TENANT_DAILY_CEILING,
    (False, "month"): Code.TENANT_MONTHLY_CEILING,
}


@dataclass(frozen=True)
class Ceiling:
    """One ceiling in its present period."""

    #: None for the whole site, as "" is a tenant too.
    tenant: str | None
    period: Literal["day", "month"]
    since: date
    limit_usd: Decimal
    spent_usd: Decimal

    @property
    def is_near(self) -> bool:
        return self.spent_usd >= self.limit_usd * WARNING_SHARE

    @property
    def is_reached(self) -> bool:
        return self.spent_usd >= self.limit_usd

    @property
    def reason(self) -> Sentence:
        return REASONS[self.tenant is None, self.period]()


def has_ceiling(tenant: str) -> bool:
    settings = get_settings().CEILINGS
    return settings.SITE.is_set or settings.of_tenant(tenant).is_set


def is_ceiling_reason(reason: str) -> bool:
    return isinstance(reason, Sentence) and reason.code in REASONS.values()


def is_sites_reason(reason: str) -> bool:
    """Whether it is the reason of a ceiling that stops every tenant."""
    codes = [code for (is_sites, _), code in REASONS.items() if is_sites]
    return isinstance(reason, Sentence) and reason.code in codes


def read_ceilings(tenants: Collection[str] | None = None) -> list[Ceiling]:
    """Read the site's ceilings and the tenants'. None is all that are named or have spent."""
    settings, day = get_settings().CEILINGS, today()
    ceilings: list[Ceiling] = []
    if settings.SITE.is_set:
        spent = _entries_for([settings.SITE], day).aggregate(**_sums(day))
        ceilings += _ceilings_of(None, settings.SITE, spent, day)
    named = settings.TENANTS if tenants is None else tenants
    limits = [settings.EACH_TENANT, *map(settings.of_tenant, named)]
    if any(each.is_set for each in limits):
        entries = _entries_for(limits, day)
        if tenants is not None or not settings.EACH_TENANT.is_set:
            entries = entries.filter(tenant__in=list(named))
        by_tenant = {row["tenant"]: row for row in entries.values("tenant").annotate(**_sums(day))}
        for tenant in sorted({*named, *by_tenant}):
            own = by_tenant.get(tenant, {})
            ceilings += _ceilings_of(tenant, settings.of_tenant(tenant), own, day)
    return ceilings


def first_reached(ceilings: list[Ceiling], tenant: str) -> Ceiling | None:
    return next((c for c in ceilings if c.tenant in (None, tenant) and c.is_reached), None)


def _entries_for(limits: list[Limits], day: date) -> QuerySet[LedgerEntry]:
    is_monthly = any(each.MONTHLY_USD is not None for each in limits)
    return LedgerEntry.objects.filter(day__gte=day.replace(day=1) if is_monthly else day)


def _sums(day: date) -> dict[str, Sum]:
    return {"in_day": Sum("cost_usd", filter=Q(day__gte=day)), "in_month": Sum("cost_usd")}


def _ceilings_of(tenant: str | None, limits: Limits, spent: Any, day: date) -> Iterator[Ceiling]:
    # The month comes first: if both are reached, tomorrow will not help.
    if (limit := limits.MONTHLY_USD) is not None:
        yield Ceiling(tenant, "month", day.replace(day=1), limit, in_dollars(spent.get("in_month")))
    if (limit := limits.DAILY_USD) is not None:
        yield Ceiling(tenant, "day", day, limit, in_dollars(spent.get("in_day")))
