"""What the ledger and a ceiling cost a run, and how long the upgrade takes to fill it.

    python -m benchmarks.ledger [RUNS [ROUNDS]]        # DATABASE_URL picks PostgreSQL

The model is scripted and in this process, so no request is made and its time hides nothing.
"""

import statistics
import sys
import time
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from django.apps import apps
from django.db import connection
from django.test import override_settings

from .recall_site import site

RUNS, ROUNDS, AT_ONCE = 1_000_000, 30, 50
LEAST = 0.95
THENA = {
    "PROVIDERS": {"default": {"BACKEND": "thena_django.testing.ScriptedProvider"}},
    "PRICES": {"scripted": {"input": 1, "output": 1}},
    "EMBEDDED_WORKER": False,
}
CEILINGS = {"SITE": {"MONTHLY_USD": 10**6}, "EACH_TENANT": {"DAILY_USD": 10**6}}


def measure_runs(rounds):
    from thena_django import Agent, register, start, tool
    from thena_django.execution.worker.attempt import Attempt
    from thena_django.testing import call, run_queued, scripted

    @tool
    async def look() -> str:
        return "Seen"

    def answer(request):
        return "Done" if sum(each.role == "tool" for each in request.messages) == 3 else call(look)

    def with_no_account(attempt, build=Attempt._build_host):
        attempt._account = None
        return build(attempt)

    register("desk")(type("Desk", (Agent,), {"tools": [look]}))
    sides = {
        "no ledger": lambda: patch.object(Attempt, "_build_host", with_no_account),
        "ledger": nullcontext,
        "ceilings": lambda: override_settings(THENA=THENA | {"CEILINGS": CEILINGS}),
    }
    times = {name: [] for name in sides}
    for number in range(rounds):
        for name in [*sides][number % 3 :] + [*sides][: number % 3]:
            with sides[name](), scripted(default=answer):
                for n in range(AT_ONCE):
                    start("desk", "Oi", tenant=f"t{n % 5}", session_id=f"{name}{number}.{n}")
                began = time.perf_counter(), time.process_time()
                run_queued()
                times[name].append((time.perf_counter() - began[0], time.process_time() - began[1]))
    ratios = {}
    for name in ("ledger", "ceilings"):
        pairs = list(zip(times["no ledger"], times[name], strict=True))
        ratios[name], cpu = (statistics.median(a[i] / b[i] for a, b in pairs) for i in (0, 1))
        print(
            f"{name}: {ratios[name]:.3f} of the throughput with no ledger ({cpu:.3f} by CPU time)"
        )
    return ratios["ledger"]


def copy_rows(model, source, count, changes):
    """Insert `count` copies of each of the `source` rows, with columns made from the copy's `n`."""
    names = [f.column for f in model._meta.concrete_fields if not f.primary_key or "id" in changes]
    values = ", ".join(changes.get(name, f'"{name}"') for name in names)
    numbers = f"WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {count})"
    table, columns = model._meta.db_table, ", ".join(f'"{name}"' for name in names)
    ids = ", ".join(f"'{getattr(each.pk, 'hex', each.pk)}'" for each in source)
    with connection.cursor() as cursor:
        rows = f"SELECT {values} FROM s, {table} WHERE id IN ({ids})"
        cursor.execute(f"INSERT INTO {table} ({columns}) {numbers} {rows}")
        cursor.execute(f"ANALYZE {table}")


def measure_filling(count):
    """A year of runs of 20 tenants, each with two model calls among four steps."""
    from thena_django import migrations
    from thena_django.models import LedgerEntry, Run, Step

    if connection.vendor == "postgresql":
        run_id = "lpad(to_hex(n), 32, '0')::uuid"
        at = f"now() - make_interval(secs => n * 31536000.0 / {count})"
    else:
        run_id = "printf('%032x', n)"
        at = f"datetime('now', -(n * 31536000.0 / {count}) || ' seconds')"
    run = Run.objects.first()
    steps = [*run.steps.filter(kind="model")[:2], *run.steps.filter(kind="tool")[:2]]
    own = {"id": run_id, "started_at": at, "tenant": "'t' || (n % 20)", "conversation_id": "NULL"}
    copy_rows(Run, [run], count, own)
    copy_rows(Step, steps, count, {"run_id": run_id})
    LedgerEntry.objects.all().delete()
    (file,) = Path(migrations.__file__).parent.glob("*_fill_ledger.py")
    began = time.perf_counter(), time.process_time()
    fill = import_module(f"{migrations.__name__}.{file.stem}").fill_ledger
    fill(apps, SimpleNamespace(connection=connection))
    seconds, cpu = time.perf_counter() - began[0], time.process_time() - began[1]
    entries = LedgerEntry.objects.count()
    print(f"{count:,} runs filled {entries:,} entries in {seconds:.1f} s ({cpu:.1f} s of our CPU)")


def main():
    given = list(map(int, sys.argv[1:]))
    runs, rounds = given + [RUNS, ROUNDS][len(given) :]
    with site(**THENA):
        ratio = measure_runs(rounds)
        measure_filling(runs)
    return int(ratio < LEAST)


if __name__ == "__main__":
    sys.exit(main())
