"""Release 0.1.0 stored a cost of 0 for a call that had no price, and for one that was aborted."""

from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models import F, OuterRef, Q, QuerySet, Subquery, Sum


def mark_unknown_costs(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    alias = schema_editor.connection.alias
    runs = apps.get_model("thena_django", "Run").objects.using(alias)
    steps = apps.get_model("thena_django", "Step").objects.using(alias)

    seems_free = Q(cost_usd=0, unpriced_calls=0, chat_calls__gt=0)
    was_cut_off = Q(kind="model", status__in=["aborted", "cancelled"])
    runs.filter(seems_free, tokens__gt=0).update(unpriced_calls=F("chat_calls"))
    steps.filter(seems_free, Q(tokens__gt=0) | was_cut_off).update(unpriced_calls=F("chat_calls"))

    # Where only some calls had a price, the count goes up the tree, one level in each pass.
    unknown = steps.filter(unpriced_calls__gt=0)
    parents = steps.filter(run__in=unknown.values("run"), chat_calls__gt=F("unpriced_calls"))
    children = unknown.filter(run=OuterRef("run"), parent_number=OuterRef("number"))
    while _raise_to_sum_of(parents, children):
        pass
    partly_known = runs.filter(pk__in=unknown.values("run"), chat_calls__gt=F("unpriced_calls"))
    _raise_to_sum_of(partly_known, unknown.filter(run=OuterRef("pk"), parent_number=None))


def _raise_to_sum_of(rows: QuerySet[Any], parts: QuerySet[Any]) -> int:
    total = Subquery(parts.values("run").annotate(total=Sum("unpriced_calls")).values("total"))
    return rows.filter(unpriced_calls__lt=total).update(unpriced_calls=total)


class Migration(migrations.Migration):
    dependencies = [
        ("thena_django", "0002_reasoning_cuts_and_cost"),
    ]

    operations = [
        migrations.RunPython(mark_unknown_costs, migrations.RunPython.noop, elidable=True),
    ]
