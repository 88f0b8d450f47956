"""Fills the tables with SQL copies of real rows, and times claims on them."""

import time
from datetime import timedelta
from typing import Any

from django.db import connection
from django.utils import timezone

from thena_django import run, start
from thena_django.conf import get_settings
from thena_django.execution.worker.claim import claim_runs
from thena_django.models import Run

from ...harness.workload import QUESTION, expect
from .agents import WORKFLOW

RUNS_IN_A_FINISHED_CONVERSATION = 10
RUN_ID = "lpad(to_hex(n), 32, '0')::uuid"


class Backlog:
    def __init__(self, finished: int, queued: int) -> None:
        self._next = 1000  # Clear of the real rows' keys.
        done = Run.objects.get(pk=run(WORKFLOW, QUESTION, session_id="finished").run_id)
        never = timezone.now() + timedelta(days=365)
        waiting = start(WORKFLOW, QUESTION, session_id="queued", run_at=never)
        self._waiting = Run.objects.get(pk=waiting.run_id)
        past = "now() - interval '30 days' + n * interval '1 second'"
        times = dict.fromkeys(["created_at", "due_at", "started_at", "finished_at"], past)
        self._copy_runs(done, finished, RUNS_IN_A_FINISHED_CONVERSATION, **times)
        self._enqueue(queued)
        # Each claim must also find another tenant's lane, which lies behind all of those.
        start(WORKFLOW, QUESTION, session_id="later", tenant="other", run_at=never)
        # Or autovacuum and the checkpointer would do this during the rounds.
        execute("VACUUM ANALYZE")
        execute("CHECKPOINT")

    def time_claims(self, claims: int, size: int) -> list[float]:
        """The seconds that each took. The queue is topped up afterwards."""
        durations = []
        for _ in range(claims):
            began = time.perf_counter()
            claimed = claim_runs(size, "benchmark", get_settings().LEASE_SECONDS)
            durations.append(time.perf_counter() - began)
            messages = [len(claim.stored.entries) for claim in claimed]
            expect("The messages of the claimed runs", messages, [1] * size)
        self._enqueue(claims * size)
        return durations

    def _enqueue(self, count: int) -> None:
        self._copy_runs(self._waiting, count, 1, run_at="NULL", due_at="clock_timestamp()")

    def _copy_runs(self, original: Any, count: int, together: int, **columns: str) -> None:
        copy_runs(original, self._next, self._next + count - 1, together, **columns)
        self._next += count


def copy_runs(original: Any, first: int, last: int, together: int, **columns: str) -> None:
    """Each copy has its first message, and shares a conversation with `together` - 1 more."""
    numbers = f"{first}, {last}"
    within = f"n - mod(n - {first}, {together})"
    execute("SET session_replication_role = replica")  # Skips the checks of foreign keys.
    copy_row(original.conversation, f"{numbers}, {together}", id="n", session_id="'copy ' || n")
    copy_row(original, numbers, id=RUN_ID, conversation_id=within, **columns)
    message = original.messages.earliest("sequence")
    copy_row(message, numbers, id="n", run_id=RUN_ID, conversation_id=within)
    execute("RESET session_replication_role")


def copy_row(row: Any, series: str, **changes: str) -> None:
    """Insert `row` again for each `n` of the series, with `changes` as SQL."""
    quote, table = connection.ops.quote_name, row._meta.db_table
    values = {each.column: quote(each.column) for each in row._meta.concrete_fields} | changes
    execute(
        f"INSERT INTO {table} ({', '.join(map(quote, values))}) "
        f"SELECT {', '.join(values.values())} FROM {table}, generate_series({series}) AS n "
        f"WHERE id = '{row.pk}'"
    )


def execute(sql: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql)
