"""Whether a worker's memory, tasks, threads and connections stay flat. One long round."""

import time

from ..contenders import OURS
from ..harness.figures import Figure, median_of
from ..harness.lab import Lab
from ..harness.side import Side
from .speed import CONCURRENCY

RUNS, BATCHES = 20_000, 10
MOST_MEMORY_PERCENT = 5
#: The pools grow and shrink with the load of the moment.
MOST_MORE = 2


def measure(lab: Lab) -> tuple[str, list[Figure]]:
    side, size = lab.side(OURS), lab.scaled(RUNS // BATCHES)
    lab.warm_up([side])
    samples = [_after_a_batch(side, size) for _ in range(BATCHES)]
    figures = [median_of("Speed of a batch", [each["rate"] for each in samples], "runs/s")]
    for gauge in ("megabytes", "blocks", "tasks", "threads", "connections"):
        figures += _growth(gauge, [each[gauge] for each in samples])
    return f"{size * BATCHES:,} runs through one worker", figures


def _after_a_batch(side: Side, runs: int) -> dict[str, float]:
    done = side.drive(concurrency=CONCURRENCY, runs=runs)
    time.sleep(0.1)  # For the last runs' tasks to end.
    side.caller.call("collect_garbage")
    more = {"rate": runs / done["seconds"], "connections": side.database.connections()}
    return side.caller.call("gauges") | more


def _growth(gauge: str, samples: list[float]) -> list[Figure]:
    """The higher of the last two samples, against the higher of the first two."""
    early, late = max(samples[:2]), max(samples[-2:])
    percent = 100 * (late / early - 1)
    if gauge == "blocks":  # A leak shows here too. The allocator's free space does not.
        return [Figure("Growth in Python's allocated blocks", percent, "%")]
    if gauge == "megabytes":
        return [
            Figure("Memory at the end", late, "MB", rounds=samples),
            Figure("Growth in memory", percent, "%", ("at most", MOST_MEMORY_PERCENT)),
        ]
    return [
        Figure(f"{gauge.capitalize()} at the end", late, "", rounds=samples),
        Figure(f"Growth in {gauge}", late - early, "", ("at most", MOST_MORE)),
    ]
