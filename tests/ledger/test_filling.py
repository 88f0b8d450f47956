"""An upgrade fills the ledger from the stored runs. `tests/release` does so on real dumps."""

from datetime import UTC, date, datetime
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from thena_django import migrations
from thena_django.ledger.entries import Key, totals_by
from thena_django.models import LedgerEntry, Run

from .helpers import DIME, paid

(FILE,) = Path(migrations.__file__).parent.glob("*_fill_ledger.py")


def used(calls):
    return {"chat_calls": calls, "tokens": 15 * calls, "cost_usd": DIME * calls}


@pytest.mark.django_db
def test_runs_are_added_up_by_the_sites_day_and_their_steps_models():
    for hour, calls, models in [(2, 3, ["a", "b", "summary (b)"]), (3, 2, ["a"]), (4, 4, [])]:
        at = datetime(2026, 5, 2, hour, 30, tzinfo=UTC)  # São Paulo's day begins at 3.
        run = Run.objects.create(workflow="desk", tenant="t", started_at=at, **used(calls))
        run.steps.create(number=0, kind="agent", started_at=at, **used(calls))
        for number, name in enumerate(models, 1):
            run.steps.create(number=number, kind="model", name=name, started_at=at, **used(1))
    fill = import_module(f"{migrations.__name__}.{FILE.stem}").fill_ledger
    for _ in range(2):
        fill(apps, SimpleNamespace(connection=connection))
    first, second = (date(2026, 5, 1), "t", "desk"), (date(2026, 5, 2), "t", "desk")
    assert dict(totals_by(LedgerEntry.objects.all(), *Key._fields)) == {
        (*first, "a"): paid(1),
        (*first, "b"): paid(2),
        (*second, "a"): paid(1),
        (*second, ""): paid(5),
    }
