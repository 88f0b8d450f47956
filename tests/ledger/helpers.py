from decimal import Decimal

from thena_django.ledger.entries import Amounts, today, totals_by
from thena_django.models import LedgerEntry

#: The model server reports 10 tokens in and 5 out.
PRICES = {"test-model": {"input": 5_000, "output": 10_000}}
DIME = Decimal("0.1")


def ledger(column="tenant"):
    return {name: amounts for (name,), amounts in totals_by(LedgerEntry.objects.all(), column)}


def paid(calls, unknown=0):
    return Amounts(calls + unknown, 15 * calls, DIME * calls, unknown)


def spend(dollars, tenant="", **columns):
    columns = {"day": today(), "workflow": "desk", "model": "test-model", "calls": 1} | columns
    return LedgerEntry.objects.create(tenant=tenant, cost_usd=Decimal(dollars), **columns)
