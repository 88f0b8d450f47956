"""The queue as lanes, so that a claim costs the same however long one of them is."""

from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import OuterRef, Subquery
from django.db.models.expressions import RawSQL

from ...db.compiled import compiled_query
from ...models import Run, Status
from .. import queue


class Lane(NamedTuple):
    """The queued runs that only their time tells apart. The index `thena_run_lanes` follows it."""

    workflow: str
    tenant: str
    priority: int
    is_awaited: bool


_PLACE = ", ".join(f"n.{name}" for name in (*Lane._fields, "due_at"))
#: Past the lane's last run. SQLite would walk the whole lane if it were given no time, or bare
#: columns, whose affinity keeps it from seeking by more than the first.
_END_OF_LANE = "".join(f"COALESCE(p.{name}, p.{name}), " for name in Lane._fields) + "'infinity'"
_FIRST = f"""
    SELECT n.id FROM {Run._meta.db_table} n
    WHERE n.finished_at IS NULL AND n.status = '{Status.QUEUED}' {{}}
    ORDER BY {_PLACE} LIMIT 1
"""
#: A loose index scan: from each lane's first run, one step leads to the next lane's.
_ONE_OF_EACH_LANE = f"""
    WITH RECURSIVE firsts(id) AS (
        SELECT ({_FIRST.format("")})
        UNION ALL
        SELECT ({_FIRST.format(f"AND ({_PLACE}) > ({_END_OF_LANE})")})
        FROM firsts JOIN {Run._meta.db_table} p ON p.id = firsts.id
    )
    SELECT id FROM firsts
"""


def due_lanes(workflows: list[str]) -> dict[Lane, datetime]:
    """The lanes that have a run to claim, each with the time at which that run fell due."""
    found = ((row.pop("since"), Lane(**row)) for row in _lanes(workflows=workflows))
    return {lane: since for since, lane in found if since}


@compiled_query
def _lanes(*, workflows: Any) -> Any:
    same_lane = queue.claimable().filter(**{name: OuterRef(name) for name in Lane._fields})
    firsts = Run.objects.filter(pk__in=RawSQL(_ONE_OF_EACH_LANE, []), workflow__in=workflows)
    since = Subquery(same_lane.order_by("due_at").values("due_at")[:1])
    return firsts.annotate(since=since).values(*Lane._fields, "since")


def lock_first(lane: Lane, limit: int) -> list[dict[str, Any]]:
    """Lock the lane's first claimable runs, passing over those that another worker has."""
    return _lock_first(limit, **lane._asdict())


@compiled_query
def _lock_first(limit: int, **lane: Any) -> Any:
    rows = queue.claimable().filter(**lane).order_by("due_at")
    locked = rows.select_for_update(skip_locked=True, no_key=True)
    return locked.values("id", "conversation_id", "exchange", "started_at")[:limit]
