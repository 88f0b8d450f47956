"""The CPU time of a worker that has nothing to do."""

import time

from ..contenders import OURS
from ..harness.figures import Figure, median_of
from ..harness.lab import Lab

#: One period of the worker's housekeeping.
ROUND_SECONDS = 5
#: Until the threads and watchers of the warm-up have left.
SETTLE_SECONDS = 3


def measure(lab: Lab) -> tuple[str, list[Figure]]:
    sides = [lab.side(OURS, "With no channel layer"), lab.side(OURS, "With Redis", redis=True)]
    lab.warm_up(sides)
    time.sleep(SETTLE_SECONDS)
    rounds: dict[str, list[float]] = {side.label: [] for side in sides}
    for _ in range(lab.plan.rounds):
        with sides[0].profiling(), sides[1].profiling():
            before = [side.caller.call("gauges") for side in sides]
            time.sleep(ROUND_SECONDS)
            after = [side.caller.call("gauges") for side in sides]
        for side, old, new in zip(sides, before, after, strict=True):
            share = (new["cpu_seconds"] - old["cpu_seconds"]) / (new["clock"] - old["clock"])
            rounds[side.label].append(100 * share)
    for side in sides:
        side.warm_up(1)  # A worker that had died would be idle too.
    figures = [median_of(label, each, "%", ("under", 1)) for label, each in rounds.items()]
    return "An idle worker's share of a core", figures
