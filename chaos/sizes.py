"""How much of everything a chaos run has."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Size:
    runs: int
    conversations: int
    kills: int
    #: Runs whose tool kills its process, never returns, or blocks the event loop.
    poison: int
    hung: int
    blocking: int
    #: Pairs of runs whose call is edited and approved: one keeps its place, and one does not.
    refunds: int
    outage_seconds: int
    flood: int
    #: A batch for a server that takes few calls at once.
    batch: int
    allowed_seconds: int


FULL = Size(
    runs=2_000,
    conversations=200,
    kills=30,
    poison=3,
    hung=120,
    blocking=2,
    refunds=60,
    outage_seconds=60,
    flood=5_000,
    batch=2_000,
    allowed_seconds=1_200,
)
SHORT = Size(
    runs=320,
    conversations=40,
    kills=3,
    poison=1,
    hung=20,
    blocking=1,
    refunds=8,
    outage_seconds=4,
    flood=300,
    batch=150,
    allowed_seconds=300,
)
TENFOLD = replace(
    FULL,
    runs=20_000,
    conversations=2_000,
    kills=300,
    poison=30,
    hung=1_200,
    blocking=20,
    refunds=600,
    allowed_seconds=6_000,
)
