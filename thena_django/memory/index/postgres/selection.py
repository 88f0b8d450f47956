"""The rows of the index that one search may read."""

from datetime import datetime
from typing import TypedDict

#: Not by the scope's index, which the planner may prefer to the one that the statement is for.
LIVE = """
    scope || '' = %(scope)s AND entry_id <> ALL(%(queued)s::bigint[])
    AND (expires_at IS NULL OR expires_at > %(now)s)
"""


class Selection(TypedDict):
    """The values for `LIVE`."""

    scope: str
    #: These are read from the entries themselves.
    queued: list[int]
    now: datetime


def estimate_size(sampled: int, asked: int, highest_hash: int) -> float:
    """Return a scope's size, from how far its first rows reach into the range of 32-bit hashes."""
    return (
        sampled if sampled < asked else max(sampled, sampled * 2**32 / (highest_hash + 2**31 + 1))
    )
