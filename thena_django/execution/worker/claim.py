"""Claims queued runs, and gets them ready to execute."""

from collections.abc import Collection
from datetime import datetime
from typing import Any
from uuid import UUID

from ...db.errors import is_transient
from ...db.transactions import release_locks_if_frozen, writes
from ...engine.definition.registry import registry
from ...engine.support.secrets import locate_error
from ...prompts.pinning import pin_versions
from ...telemetry.runs import trace_untraced
from .. import control, queue
from ..journal.load import Claim, load_claims
from ..summaries.store import request_if_due
from .fair_share import FairShare
from .lanes import Lane, due_lanes, lock_first


def claim_runs(
    limit: int,
    worker: str,
    lease: float,
    workflows: list[str] | None = None,
    share: FairShare | None = None,
) -> list[Claim]:
    """Move up to `limit` runs to "running", and load them."""
    # Read first: on SQLite a claim takes the one write lock, which an idle poll should not.
    lanes = due_lanes(list(registry) if workflows is None else workflows)
    share = share or FairShare()
    if not (shares := share.divide(limit, lanes)):
        return []
    resumed, begun = _claim(limit, lanes, shares, share, worker, lease)
    return _open_or_fail(resumed + begun, begun, worker)


@writes
def _claim(
    limit: int,
    lanes: dict[Lane, datetime],
    shares: dict[Lane, int],
    share: FairShare,
    worker: str,
    lease: float,
) -> tuple[list[UUID], list[UUID]]:
    # It waits for no lock, so it cannot deadlock.
    release_locks_if_frozen(lease)
    lanes = dict(lanes)
    locked: dict[Lane, list[dict[str, Any]]] = {}
    while shares:
        for lane, more in shares.items():
            wanted = len(locked.get(lane, ())) + more
            locked[lane] = lock_first(lane, wanted)
            if len(locked[lane]) < wanted:  # What is left of its share goes to the others.
                del lanes[lane]
        taken = [lane for lane, rows in locked.items() for _ in rows]
        room = limit - len(taken)
        shares = share.divide(room, lanes, taken) if room and lanes else {}
    resumed, begun = queue.take([row for rows in locked.values() for row in rows], worker, lease)
    # A retried run, or one that rejoins its line, takes a place again but keeps its versions.
    new = {r["id"]: lane for lane, rows in locked.items() for r in rows if not r["started_at"]}
    pin_versions((pk, new[pk].workflow, new[pk].tenant) for pk in begun if pk in new)
    return resumed, begun


def open_claims(run_ids: list[UUID], begun: Collection[UUID], worker: str) -> list[Claim]:
    """Load runs that `worker` has leased, and ask for the summaries that their histories need."""
    claims = load_claims(run_ids, begun, worker)
    trace_untraced([claim.run for claim in claims])
    for claim in claims:
        request_if_due(claim.run, claim.stored.past)
    return claims


def _open_or_fail(run_ids: list[UUID], begun: Collection[UUID], worker: str) -> list[Claim]:
    # One run that cannot be read must not take the rest of its batch with it.
    try:
        return open_claims(run_ids, begun, worker)
    except Exception as error:
        if is_transient(error):
            raise  # Their leases will run out.
        if len(run_ids) > 1:
            return [claim for pk in run_ids for claim in _open_or_fail([pk], begun, worker)]
        control.fail(run_ids[0], f"The run could not be read: {locate_error(error)}.")
        return []
