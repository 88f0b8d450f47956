"""From an abort in another process until the model sees its connection close."""

import time
import uuid
from collections.abc import Callable
from itertools import chain
from statistics import median, quantiles

from ..contenders import CONTENDERS, OURS
from ..harness.child import Child
from ..harness.figures import Figure, median_of, ratio
from ..harness.lab import Lab
from ..harness.side import Side
from ..harness.workload import Incomplete, expect

ABORTS = 20
BYSTANDERS = 200
#: DBOS polls once a second, and so do we. Aborts spread over one period meet every phase of it.
SPREAD_SECONDS = 1
PATIENCE_SECONDS = 60

WITH_REDIS, NO_REDIS, DBOS = "With Redis", "With no Redis", "DBOS, preemptible steps"
_ENDED = {
    OURS: "SELECT count(*) FROM thena_django_run WHERE status = 'aborted'",
    "dbos": "SELECT count(*) FROM dbos.workflow_status WHERE status = 'CANCELLED'",
}


def measure(lab: Lab) -> tuple[str, list[Figure]]:
    bystanders = lab.scaled(BYSTANDERS)
    apart = {"stream": True, "workers": 1}
    crowded = f"With Redis and {bystanders} more runs streaming"
    ours = [
        lab.side(OURS, WITH_REDIS, redis=True, **apart),
        lab.side(OURS, crowded, redis=True, capacity=bystanders + ABORTS, **apart),
        lab.side(OURS, NO_REDIS, **apart),
    ]
    sides = ours + lab.sides("dbos", label=DBOS, stream=True, preemptible=True)
    lab.warm_up(sides)
    aborters = {side.label: side.caller for side in ours}
    for side in sides[len(ours) :]:
        url = side.database.url
        aborters[DBOS] = lab.process("dbos", "DBOS's client", database_url=url, executes=False)

    def one_round(side: Side) -> list[float]:
        return _abort_some(side, aborters[side.label], bystanders if side.label == crowded else 0)

    rounds = lab.interleave(sides, one_round)
    return "Abort from another process, until the model's connection closes", _sum(rounds, crowded)


def _sum(rounds: dict[str, list[list[float]]], crowded: str) -> list[Figure]:
    figures = [median_of(who, [median(each) for each in rounds[who]], "ms") for who in rounds]
    figures += ratio(figures, WITH_REDIS, DBOS, ("at most", 0.1))
    p95 = quantiles(chain(*rounds[crowded]), n=20, method="inclusive")[-1]
    return [
        *figures,
        Figure(f"{crowded}, 95th percentile", p95, "ms", ("under", 250)),
        Figure(f"{NO_REDIS}, the slowest", max(chain(*rounds[NO_REDIS])), "ms", ("under", 1500)),
    ]


def _abort_some(side: Side, aborter: Child, bystanders: int) -> list[float]:
    """The milliseconds that each abort took. The bystanders must stream on, and complete."""
    model, count = side.model, side.database.number
    completed = f"SELECT count(*) FROM {next(iter(CONTENDERS[side.contender].rows_of_a_run))}"
    aborted = _ENDED[side.contender]
    wanted = [count(completed) + bystanders, count(aborted) + ABORTS]
    messages = [uuid.uuid4().hex for _ in range(ABORTS + bystanders)]
    model.call("reset")
    run_ids = side.caller.call("begin", messages=messages)
    _wait(side, "every stream to open", lambda: model.call("streams")["open"] == len(messages))
    time.sleep(0.3)  # Into the middle of the answers.
    with side.profiling():
        called_at = aborter.call("abort_evenly", run_ids=run_ids[:ABORTS], seconds=SPREAD_SECONDS)
        _wait(side, "the streams to close", lambda: model.call("streams")["open"] <= bystanders)
    closed_at = model.call("streams")["closed_at"]
    expect(f"{side.label}, closed streams", sorted(closed_at), sorted(messages[:ABORTS]))
    model.call("release")
    _wait(side, "the runs to end", lambda: [count(completed), count(aborted)] == wanted)
    return [1000 * (closed_at[each] - at) for each, at in zip(messages, called_at, strict=False)]


def _wait(side: Side, what: str, has_happened: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not has_happened():
        if time.monotonic() > deadline:
            raise Incomplete(f"{side.label}: waited {PATIENCE_SECONDS} seconds for {what}.")
        time.sleep(0.05)
