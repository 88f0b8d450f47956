"""Fills the ledger from the stored runs. The database adds them up, in one pass over each table."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models import QuerySet, Sum
from django.db.models.functions import Coalesce, TruncDate
from django.utils import timezone

#: The ledger's columns, and what runs and steps call them.
AMOUNTS = {
    "calls": "chat_calls",
    "tokens": "tokens",
    "cost_usd": "cost_usd",
    "unpriced_calls": "unpriced_calls",
    "estimated_calls": "estimated_calls",
}


def fill_ledger(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    alias, entry = schema_editor.connection.alias, apps.get_model("thena_django", "LedgerEntry")
    runs = apps.get_model("thena_django", "Run").objects.using(alias)
    steps = apps.get_model("thena_django", "Step").objects.using(alias).filter(kind="model")
    if entry.objects.using(alias).exists():  # Applied again. The ledger knows more than the runs.
        return
    # Only steps name a model. What they leave of their runs' totals goes under none.
    rest = dict(_totals(runs, ""))
    entries: defaultdict[Any, list[Any]] = defaultdict(lambda: [0] * len(AMOUNTS))

    def add(key: Any, amounts: list[Any]) -> None:
        entries[key] = [a + b for a, b in zip(entries[key], amounts, strict=True)]

    for (*group, name), amounts in _totals(steps, "run__", "name"):
        add((*group, _model_in(name)), amounts)
        if left := rest.get(tuple(group)):
            rest[tuple(group)] = [max(a - b, 0) for a, b in zip(left, amounts, strict=True)]
    for (day, tenant, workflow), (calls, tokens, cost, *doubtful) in rest.items():
        # Of release 0.1.0's runs, more calls may be marked as unpriced than of their steps.
        add((day, tenant, workflow, ""), [calls, tokens, cost, *(min(n, calls) for n in doubtful)])
    columns = ("day", "tenant", "workflow", "model", *AMOUNTS)
    entry.objects.using(alias).bulk_create(
        (
            entry(**dict(zip(columns, (*key, *amounts), strict=True)))
            for key, amounts in entries.items()
            if any(amounts)
        ),
        batch_size=1_000,
    )


def _totals(rows: QuerySet[Any], run: str, *more: str) -> Iterator[tuple[Any, list[Any]]]:
    began = Coalesce(f"{run}started_at", f"{run}created_at")
    dated = rows.annotate(day=TruncDate(began, tzinfo=timezone.get_default_timezone()))
    key = ("day", f"{run}tenant", f"{run}workflow", *more)
    for row in dated.values_list(*key).annotate(*map(Sum, AMOUNTS.values())).order_by():
        calls, tokens, cost, *others = row[len(key) :]
        yield row[: len(key)], [calls, tokens, round(cost, 10), *others]  # SQLite adds floats.


def _model_in(name: str) -> str:
    if name.startswith("summary (") and name.endswith(")"):
        name = name.removeprefix("summary (").removesuffix(")")
    return "" if name == "summary" else name[:255]


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0027_ledger"),
    ]

    operations = [
        migrations.RunPython(fill_ledger, migrations.RunPython.noop, elidable=True),
    ]
