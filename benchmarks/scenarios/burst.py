"""A thousand runs at once, against a model that takes its time."""

from typing import Any

from ..contenders import CONTENDERS, OURS
from ..harness.figures import Figure, median_of, ratio
from ..harness.lab import Lab
from ..harness.side import Side

RUNS = 1000
LIMITS = {"memory": ("MB", 250), "database connections": ("", 30)}


def measure(lab: Lab) -> tuple[str, list[Figure]]:
    runs = lab.scaled(RUNS)

    def burst(side: Side) -> dict[str, Any]:
        with side.database.watching_connections() as connections:
            done = side.drive(concurrency=runs, runs=runs, delay=1)
        memory = side.caller.call("gauges")["peak_megabytes"]
        return done | {"memory": memory, "database connections": max(connections)}

    sides = lab.sides(OURS, "langgraph", capacity=runs)
    lab.warm_up(sides)
    rounds, us = lab.interleave(sides, burst), CONTENDERS[OURS].label
    figures = [median_of(who, [each["seconds"] for each in rounds[who]], "s") for who in rounds]
    figures += ratio(figures, us, CONTENDERS["langgraph"].label, ("at most", 0.4))
    for gauge, (unit, limit) in LIMITS.items():
        for who, done in rounds.items():
            peaks = [each[gauge] for each in done]
            target = ("at most", limit) if who == us else None
            figures.append(Figure(f"Peak {gauge}, {who}", max(peaks), unit, target, peaks))
    return f"{runs:,} runs at once on one worker, 1 s for each model call", figures
