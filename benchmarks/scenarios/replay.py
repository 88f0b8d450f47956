"""How soon a live chat starts while its worker replays a thousand runs."""

import random
import time
from statistics import median, quantiles

from ..contenders import OURS
from ..harness.figures import TIMES, Figure
from ..harness.lab import Lab
from ..harness.workload import expect
from .first_text import PAUSE_SECONDS, TOTAL, time_one_run

RUNS, AT_ONCE = 1000, 50
#: Before the replay, and as many after it.
QUIET_CHATS = 30
TARGET = ("under", 2_000)
_UNFINISHED = "SELECT count(*) FROM thena_django_replay WHERE finished_at IS NULL"
_UNCHANGED = "SELECT count(*) FROM thena_django_replayresult WHERE status = 'done' AND rank = 0"


def measure(lab: Lab) -> tuple[str, list[Figure]]:
    """The model answers at once, so the replay takes all of the worker that it is allowed to.

    It runs once, whatever the number of rounds: each chat is a sample.
    """
    runs, chance = lab.scaled(RUNS), random.Random(0)
    side = lab.side(OURS, redis=True, stream=True, workers=1, web=True)
    lab.wait_until_ready()
    with side.checked() as done:
        done |= side.caller.call("drive", concurrency=AT_ONCE, runs=runs)
    side.caller.call("open_socket", address=side.web_address)
    time_one_run(side)

    def chat() -> float:
        time.sleep(chance.uniform(0, PAUSE_SECONDS))
        return time_one_run(side)[TOTAL]

    quiet, busy = [chat() for _ in range(lab.scaled(QUIET_CHATS))], []
    with side.profiling():
        setting_up = side.caller.call("replay", runs=runs)
        began = time.monotonic()
        while side.database.number(_UNFINISHED):
            busy.append(chat())
        seconds = time.monotonic() - began
    quiet += [chat() for _ in range(lab.scaled(QUIET_CHATS))]
    side.caller.call("close_socket")
    expect("The results with no difference", side.database.number(_UNCHANGED), runs)

    figures = []
    for name, of, target in (
        ("median", median, None),
        ("95th percentile", _p95, TARGET),
        ("longest", max, TARGET),
    ):
        figures += [
            Figure(f"During the replay, {name}", of(busy), "ms", target),
            Figure(f"With no replay, {name}", of(quiet), "ms"),
            Figure(f"During ÷ with none, {name}", of(busy) / of(quiet), TIMES),
        ]
    figures += [
        Figure("Chats started during the replay", len(busy), ""),
        Figure("The replay", seconds, "s"),
        *(Figure(label, 1000 * took, "ms") for label, took in setting_up.items()),
    ]
    return f"From `start()` to a chat's first text, while one worker replays {runs:,} runs", figures


def _p95(samples: list[float]) -> float:
    return quantiles(samples, n=20, method="inclusive")[-1]
