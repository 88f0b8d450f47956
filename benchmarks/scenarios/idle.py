"""The CPU time of a worker that has nothing to do, and the rows that it has the database read."""

import time

from ..contenders import OURS
from ..harness.figures import Figure, median_of, ratio
from ..harness.lab import Lab
from ..harness.workload import expect

#: One period of the worker's housekeeping.
ROUND_SECONDS = 5
#: Until the threads and watchers of the warm-up have left.
SETTLE_SECONDS = 3
SLEEPERS = 100_000
_ROWS_READ = """
    SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)
        + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)
"""


def measure(lab: Lab) -> tuple[str, list[Figure]]:
    sleepers = lab.scaled(SLEEPERS)
    bare, with_redis, asleep = sides = [
        lab.side(OURS, "With no channel layer"),
        lab.side(OURS, "With Redis", redis=True),
        lab.side(OURS, f"With {sleepers:,} sleeping runs"),
    ]
    asleep.caller.call("add_sleepers", count=sleepers)
    lab.warm_up(sides)
    time.sleep(SETTLE_SECONDS)
    rounds: dict[str, list[float]] = {side.label: [] for side in sides}
    rows = []
    for _ in range(lab.plan.rounds):
        read = asleep.database.number(_ROWS_READ)
        with bare.profiling(), with_redis.profiling(), asleep.profiling():
            before = [side.caller.call("gauges") for side in sides]
            time.sleep(ROUND_SECONDS)
            after = [side.caller.call("gauges") for side in sides]
        rows.append((asleep.database.number(_ROWS_READ) - read) / ROUND_SECONDS)
        for side, old, new in zip(sides, before, after, strict=True):
            share = (new["cpu_seconds"] - old["cpu_seconds"]) / (new["clock"] - old["clock"])
            rounds[side.label].append(100 * share)
    for side in sides:
        side.warm_up(1)  # A worker that had died would be idle too.
    pending = asleep.database.number("SELECT count(*) FROM thena_django_wait WHERE outcome IS NULL")
    expect("The runs that still sleep", pending, sleepers)
    figures = [median_of(label, each, "%", ("under", 1)) for label, each in rounds.items()]
    figures += ratio(figures, asleep.label, bare.label, ("at most", 1.25))
    # The worker's own time would not show a query that reads them all.
    label = "Rows that the database reads in a second, with those runs"
    figures.append(median_of(label, rows, "", ("under", 1_000)))
    return "An idle worker's share of a core", figures
