"""The bytes that a long conversation leaves in the database. They do not vary, so one round."""

from ..contenders import OURS
from ..harness.figures import TIMES, Figure
from ..harness.lab import Lab
from ..harness.side import Side
from ..harness.workload import MESSAGES, expect

TURNS = 100
LONGER = 10
#: Linear, with 5% for keys and counters that gain a digit.
MOST_GROWTH = LONGER * 1.05
#: `Agent.max_history` is 100 by default, and a cut takes whole turns.
OUR_LEAST_HISTORY = 100 - MESSAGES


def measure(lab: Lab) -> tuple[str, list[Figure]]:
    turns = lab.scaled(TURNS)
    ours, *peers = lab.sides(OURS, "langgraph", "langgraph-deltas")
    lab.wait_until_ready()
    short = _grow(ours, turns)
    long = short + _grow(ours, turns * (LONGER - 1))
    return "Stored for one conversation, uncompressed", [
        Figure(f"{ours.label}, {turns} turns", short, "MB", ("at most", 1)),
        *(Figure(f"{peer.label}, {turns} turns", _grow(peer, turns), "MB") for peer in peers),
        Figure(f"{ours.label}, {turns * LONGER:,} turns", long, "MB"),
        Figure(
            f"{turns * LONGER:,} turns ÷ {turns}", long / short, TIMES, ("at most", MOST_GROWTH)
        ),
    ]


def _grow(side: Side, turns: int) -> float:
    """Megabytes that `turns` more add."""
    before = side.database.uncompressed_bytes()
    done = side.drive(concurrency=1, runs=turns, conversation="long")
    least = turns * MESSAGES - 1
    if side.contender == OURS:
        least = min(least, OUR_LEAST_HISTORY)
    expect(f"{side.label}, messages of history", min(done["longest_history"], least), least)
    return (side.database.uncompressed_bytes() - before) / 1e6
