"""Whether a claim slows as finished or queued runs pile up."""

from statistics import median

from ..contenders import OURS
from ..harness.figures import Figure, median_of, ratio
from ..harness.lab import Lab
from ..harness.side import Side
from ..harness.workload import expect

FINISHED, QUEUED, FLOOD = 1_000_000, 10_000, 100_000
CLAIMS_IN_A_ROUND, CLAIM_SIZE = 20, 50


def measure(lab: Lab) -> tuple[str, list[Figure]]:
    finished, queued = lab.scaled(FINISHED), lab.scaled(QUEUED)
    empty = lab.side(OURS, "No finished runs", executes=False)
    full = lab.side(OURS, f"{finished:,} finished runs", executes=False)
    flooded = lab.side(OURS, f"{lab.scaled(FLOOD):,} queued by one tenant", executes=False)
    sizes = ((empty, 0, queued), (full, finished, queued), (flooded, 0, lab.scaled(FLOOD)))
    for side, count, waiting in sizes:
        side.caller.call("fill", finished=count, queued=waiting)
        copies = side.database.number("SELECT count(finished_at) - 1 FROM thena_django_run")
        expect(f"{side.label}, finished copies", copies, count)
        side.caller.call("time_claims", claims=2, size=CLAIM_SIZE)

    def one_round(side: Side) -> float:
        claims = lab.scaled(CLAIMS_IN_A_ROUND)
        with side.profiling():
            return 1000 * median(side.caller.call("time_claims", claims=claims, size=CLAIM_SIZE))

    rounds = lab.interleave([empty, full, flooded], one_round)
    figures = [median_of(label, each, "ms") for label, each in rounds.items()]
    for side in (full, flooded):
        figures += ratio(figures, side.label, empty.label, ("at most", 1.5))
    return f"Claiming {CLAIM_SIZE} of {queued:,} queued runs", figures
