"""Runs a second, and the time of one run."""

from typing import Any

from ..contenders import CONTENDERS, OURS
from ..harness.figures import Figure, median_of, ratio
from ..harness.lab import Lab
from ..harness.side import Side
from ..harness.workload import expect

CONCURRENCY = 50
ROUND_SECONDS = 3
US = CONTENDERS[OURS].label


def throughput(lab: Lab) -> tuple[str, list[Figure]]:
    targets = {"langgraph": 3, "dbos": 2, "agents": 1.3, "pydantic": None, "bare": None}
    title = f"Runs a second at concurrency {CONCURRENCY}, not streaming"
    return title, _against_peers(lab, targets, stream=False)


def streaming(lab: Lab) -> tuple[str, list[Figure]]:
    targets = {"langgraph": 3.5, "agents": None, "bare": None}
    title = f"Runs a second at concurrency {CONCURRENCY}, streaming"
    return title, _against_peers(lab, targets, stream=True)


def latency(lab: Lab) -> tuple[str, list[Figure]]:
    rounds = _rounds(lab, lab.sides(OURS, "langgraph"), concurrency=1, seconds=2)
    figures = [
        median_of(label, [1000 * each["median_seconds"] for each in done], "ms")
        for label, done in rounds.items()
    ]
    figures += ratio(figures, US, CONTENDERS["langgraph"].label, ("at most", 1))
    return "One run at a time", figures


def sqlite(lab: Lab) -> tuple[str, list[Figure]]:
    sides = [lab.side(OURS, "SQLite", sqlite=True), lab.side(OURS, "PostgreSQL")]
    figures = _rates(_rounds(lab, sides))
    title = f"SQLite at concurrency {CONCURRENCY}"
    return title, figures + ratio(figures, "SQLite", "PostgreSQL")


def workers(lab: Lab) -> tuple[str, list[Figure]]:
    one = lab.side(OURS, "One worker", workers=1, redis=True)
    two = lab.side(OURS, "Two workers", workers=2, redis=True)
    figures = _rates(_rounds(lab, [one, two]))
    busy = two.database.number("SELECT count(DISTINCT worker) FROM thena_django_run")
    expect("Workers that took runs", busy, 2)
    title = f"One worker against two at concurrency {CONCURRENCY}, with Redis"
    return title, figures + ratio(figures, two.label, one.label)


def _against_peers(lab: Lab, targets: dict[str, Any], stream: bool) -> list[Figure]:
    rounds = _rounds(lab, lab.sides(OURS, *targets, stream=stream))
    figures = _rates(rounds)
    for peer, least in targets.items():
        figures += ratio(figures, US, CONTENDERS[peer].label, least and ("at least", least))
    cpu = [1000 * each["cpu_seconds"] / each["runs"] for each in rounds[US]]
    return [*figures, median_of(f"CPU time of a run in {US}'s process", cpu, "ms")]


def _rounds(
    lab: Lab, sides: list[Side], concurrency: int = CONCURRENCY, seconds: float = ROUND_SECONDS
) -> dict[str, list[Any]]:
    def measure(side: Side) -> dict[str, Any]:
        side.warm_up(min(concurrency, 5))  # Idle connections close while the others take turns.
        return side.drive(concurrency=concurrency, seconds=seconds * lab.plan.scale)

    lab.warm_up(sides)
    return lab.interleave(sides, measure)


def _rates(rounds: dict[str, list[Any]]) -> list[Figure]:
    return [
        median_of(label, [each["runs"] / each["seconds"] for each in done], "runs/s")
        for label, done in rounds.items()
    ]
