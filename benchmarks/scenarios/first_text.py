"""From `start()` until the first text reaches a client of the chat socket."""

import random
import time
import uuid
from itertools import chain
from statistics import median, quantiles
from typing import Any

from ..contenders import OURS
from ..harness.figures import Figure, median_of
from ..harness.lab import Lab
from ..harness.side import Side
from ..harness.workload import expect

RUNS = 30
#: With no Redis, the worker and the socket poll once a second. Pauses meet every phase of that.
POLL_SECONDS = 1
PAUSE_SECONDS = 0.2

WITH_REDIS, NO_REDIS = "With Redis", "With no Redis"
TOTAL = "total"
STAGES = ("until the model is asked", "from the model's word to the client")


def measure(lab: Lab) -> tuple[str, list[Figure]]:
    apart: dict[str, Any] = {"stream": True, "workers": 1, "web": True}
    sides = [lab.side(OURS, WITH_REDIS, redis=True, **apart), lab.side(OURS, NO_REDIS, **apart)]
    lab.warm_up(sides)
    chance = random.Random(0)

    def one_round(side: Side) -> list[dict[str, float]]:
        runs, longest = [], PAUSE_SECONDS if side.label == WITH_REDIS else POLL_SECONDS
        # A new one each round: an idle caller answers no pings, and the server hangs up.
        side.caller.call("open_socket", address=side.web_address)
        time_one_run(side)
        with side.profiling():
            for _ in range(lab.scaled(RUNS)):
                time.sleep(chance.uniform(0, longest))
                runs.append(time_one_run(side))
        side.caller.call("close_socket")
        return runs

    title = "From `start()` to the first text at a socket, less the model's own time"
    return title, _sum(lab.interleave(sides, one_round))


def _sum(rounds: dict[str, list[list[dict[str, float]]]]) -> list[Figure]:
    def medians(who: str, stage: str) -> list[float]:
        return [median(run[stage] for run in runs) for runs in rounds[who]]

    figures = []
    for who in rounds:
        target = ("at most", 50) if who == WITH_REDIS else None
        p95 = quantiles((run[TOTAL] for run in chain(*rounds[who])), n=20, method="inclusive")[-1]
        figures.append(median_of(who, medians(who, TOTAL), "ms", target))
        figures.append(Figure(f"{who}, 95th percentile", p95, "ms"))
        figures += [median_of(f"{who}, {stage}", medians(who, stage), "ms") for stage in STAGES]
    return figures


def time_one_run(side: Side) -> dict[str, float]:
    """The milliseconds of each stage. The model streams on until the client has had text.

    It sends its first word as soon as it is asked, so it has no time of its own to subtract, and
    none behind which the socket could get ready.
    """
    message = uuid.uuid4().hex
    side.model.call("reset")
    client = side.caller.call("wait_for_text", message=message)
    answered_at = side.model.call("streams")["answered_at"][message]
    side.model.call("release")
    expect(f"{side.label}, the reply", set(side.caller.call("wait_for_end").split()), {"word"})
    before = 1000 * (answered_at - client["called_at"])
    after = 1000 * (client["text_at"] - answered_at)
    return {TOTAL: before + after, STAGES[0]: before, STAGES[1]: after}
