"""Starts a replay of the first runs that were stored."""

import time

from thena_django.evals.jobs.estimate import estimate
from thena_django.evals.jobs.start import start_replay
from thena_django.evals.replay.recording import Change
from thena_django.models import Run

from ...harness.workload import expect


def replay_first(count: int) -> dict[str, float]:
    """Return the seconds that staff would wait for, by a label."""
    runs = Run.objects.order_by("created_at")[:count]
    began = time.perf_counter()
    expect("The estimate's results", estimate(runs=runs, change=Change()).count, count)
    estimated = time.perf_counter()
    start_replay(runs=runs, change=Change())
    return {"Estimating it": estimated - began, "Queueing it": time.perf_counter() - estimated}
