"""Shares a worker's free slots among the queue's lanes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import count

from ...models import Run
from .lanes import Lane

#: The part of a worker's slots that only runs with a waiting contact may take.
RESERVED_SHARE = 0.1


def lane_of(run: Run) -> Lane:
    return Lane(run.workflow, run.tenant, run.priority, run.is_awaited)


class FairShare:
    """Gives each slot to the highest priority, then the tenant and the lane that hold fewest.

    Equals take turns, or one slot would always go to the longest queue.
    """

    def __init__(self, capacity: int = 0) -> None:
        self._capacity = capacity
        self._running: list[Lane] = []
        self._turns: dict[str | Lane, int] = {}
        self._clock = count(1)

    def note_running(self, runs: Iterable[Run]) -> None:
        self._running = list(map(lane_of, runs))

    def divide(
        self, room: int, lanes: Mapping[Lane, datetime], taken: Iterable[Lane] = ()
    ) -> Counter[Lane]:
        """Say how many runs to claim of each lane, beside those `taken` so far in this claim."""
        running, shares = [*self._running, *taken], Counter[Lane]()
        held: Counter[str | Lane] = Counter([*running, *(lane.tenant for lane in running)])
        turns = self._turns = {
            key: self._turns.get(key, 0) for lane in lanes for key in (lane, lane.tenant)
        }

        def rank(lane: Lane) -> tuple[int, int, int, int, int, datetime]:
            of_tenant = held[lane.tenant], turns[lane.tenant]
            return -lane.priority, *of_tenant, held[lane], turns[lane], lanes[lane]

        # No later one can be reached with so few slots.
        awaited = sorted((lane for lane in lanes if lane.is_awaited), key=rank)[:room]
        others = sorted((lane for lane in lanes if not lane.is_awaited), key=rank)[:room]
        unreserved = self._unreserved(running) if self._capacity else room
        for _ in range(room):
            if not (open_lanes := awaited + others if unreserved > 0 else awaited):
                break
            lane = min(open_lanes, key=rank)
            shares[lane] += 1
            held.update([lane, lane.tenant])
            turns[lane] = turns[lane.tenant] = next(self._clock)
            unreserved -= not lane.is_awaited
        return shares

    def _unreserved(self, running: list[Lane]) -> int:
        reserved = int(self._capacity * RESERVED_SHARE + 0.5)
        return self._capacity - reserved - sum(not lane.is_awaited for lane in running)
