"""Release 0.1.0 stored an unknown cost as 0."""

from decimal import Decimal

import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from thena_django.models import Run

MIGRATION = ("thena_django", "0003_unknown_cost_of_earlier_calls")
PAID, UNPRICED = (10, "0.5", "completed"), (10, "0", "completed")
CACHED, REFUSED, ABORTED = (0, "0", "completed"), (0, "0", "failed"), (0, "0", "aborted")
#: The model calls of a run, and which of them have a cost that is not known.
CASES = {
    "paid": ([PAID, PAID], [0, 0]),
    "unpriced": ([UNPRICED, UNPRICED], [1, 1]),
    "mixed": ([PAID, UNPRICED, UNPRICED], [0, 1, 1]),
    "aborted": ([PAID, ABORTED], [0, 1]),
    "free": ([CACHED, REFUSED], [0, 0]),
}


def used(calls):
    cost = sum(Decimal(cost) for _, cost, _ in calls)
    return {"chat_calls": len(calls), "tokens": sum(each[0] for each in calls), "cost_usd": cost}


def store(name, calls, *, with_steps=True):
    run = Run.objects.create(workflow=name, **used(calls))
    steps = [("workflow", None, calls, "completed"), ("agent", 1, calls, "completed")]
    steps += [("model", 2, [each], each[2]) for each in calls]
    for number, (kind, parent, own, status) in enumerate(steps if with_steps else [], 1):
        place = {"number": number, "parent_number": parent, "started_at": timezone.now()}
        run.steps.create(kind=kind, status=status, **place, **used(own))


@pytest.mark.django_db(transaction=True)
def test_calls_that_were_stored_as_free_become_unknown():
    for name, (calls, _) in CASES.items():
        store(name, calls)
    store("no steps", [UNPRICED], with_steps=False)
    # It changes only rows, and no column ever goes, so it can be applied to today's tables.
    loader = MigrationLoader(connection)
    with connection.schema_editor() as editor:
        before = loader.project_state(MIGRATION, at_end=False)
        loader.get_migration(*MIGRATION).apply(before, editor)
    for name, (calls, unknown) in CASES.items():
        run = Run.objects.get(workflow=name)
        steps = list(run.steps.order_by("number").values_list("unpriced_calls", flat=True))
        assert [run.unpriced_calls, *steps] == [sum(unknown)] * 3 + unknown, name
        assert run.cost_usd == used(calls)["cost_usd"]
    assert Run.objects.get(workflow="no steps").unpriced_calls == 1
