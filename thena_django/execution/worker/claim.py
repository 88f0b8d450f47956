"""Claims queued runs, and gets them ready to execute."""

from collections.abc import Collection
from uuid import UUID

from ...db.errors import is_transient
from ...engine.definition.registry import registry
from ...engine.support.secrets import locate_error
from .. import control, queue
from ..journal.load import Claim, load_claims
from ..summaries.store import request_if_due


def claim_runs(limit: int, worker: str, lease: float) -> list[Claim]:
    resumed, begun = queue.claim(list(registry), limit, worker, lease)
    return _open_or_fail(resumed + begun, begun, worker)


def open_claims(run_ids: list[UUID], begun: Collection[UUID], worker: str) -> list[Claim]:
    """Load runs that `worker` has leased, and ask for the summaries that their histories need."""
    claims = load_claims(run_ids, begun, worker)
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
