"""Fills the tables with SQL copies of a run that sleeps."""

from contextlib import suppress

from thena_django import RunPaused, run
from thena_django.models import Run

from ...harness.workload import QUESTION
from .agents import SLEEPER
from .backlog import RUN_ID, copy_row, copy_runs, execute

#: Clear of the keys of the real rows that come afterwards.
FIRST_KEY = 10_000_000


def add_sleepers(count: int) -> None:
    with suppress(RunPaused):
        run(SLEEPER, QUESTION, session_id="asleep")
    original = Run.objects.get(workflow=SLEEPER)
    last = FIRST_KEY + count - 2
    copy_runs(original, FIRST_KEY, last, 1)
    copy_row(original.waits.get(), f"{FIRST_KEY}, {last}", id="n", run_id=RUN_ID)
    # Or autovacuum and the checkpointer would do this during the rounds.
    execute("VACUUM ANALYZE")
    execute("CHECKPOINT")
