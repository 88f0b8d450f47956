"""The ledger's keys and amounts, and how they are read."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import QuerySet, Sum
from django.utils import timezone

from ..models import LedgerEntry


class Key(NamedTuple):
    day: date
    tenant: str
    workflow: str
    model: str


@dataclass
class Amounts:
    calls: int = 0
    tokens: int = 0
    cost_usd: Decimal = Decimal(0)
    unpriced_calls: int = 0
    estimated_calls: int = 0

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def add(self, other: "Amounts") -> None:
        self.calls += other.calls
        self.tokens += other.tokens
        self.cost_usd += other.cost_usd
        self.unpriced_calls += other.unpriced_calls
        self.estimated_calls += other.estimated_calls


AMOUNTS = tuple(vars(Amounts()))


def today() -> date:
    """Return the day in the site's time zone, and not in one that a request has activated."""
    return datetime.now(timezone.get_default_timezone()).date()


def in_dollars(total: Decimal | None) -> Decimal:
    """Round a sum as its column would. SQLite adds floats, and ten dimes must make a dollar."""
    return round(total or Decimal(0), 10)


def totals_by(entries: QuerySet[LedgerEntry], *columns: str) -> Iterator[tuple[Any, Amounts]]:
    """Yield each group's values of `columns` and its sums, in order. Empty groups are left out."""
    groups = entries.values_list(*columns).annotate(*map(Sum, AMOUNTS)).order_by(*columns)
    for row in groups:
        calls, tokens, cost, unpriced, estimated = row[len(columns) :]
        if amounts := Amounts(calls, tokens, in_dollars(cost), unpriced, estimated):
            yield row[: len(columns)], amounts
