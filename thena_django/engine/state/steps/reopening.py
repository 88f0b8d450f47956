"""Opens a step again after a pause, a crash or a retry, keeping what happened to it before.

The step keeps its row and number, by which followers know its text.
"""

from dataclasses import replace
from typing import Any

from ...events import StepRecord, now

#: Steps that do work of their own. The others would only repeat their children's errors.
WORKING_KINDS = ("model", "tool", "function")
#: The row is written whole at each change, so the list must stay short.
MAX_FAILED_ATTEMPTS = 10
ERROR_LENGTH = 1_000
#: In a model call's `meta`: the requests that its provider repeated, in this attempt alone.
RETRY_NOTE = "retried_after"

Attempt = dict[str, Any]


def reopened(earlier: StepRecord) -> StepRecord:
    began = earlier.resumed_at or earlier.started_at
    stopped = earlier.halted_at or earlier.ended_at or began
    seconds = max(0.0, (stopped - began).total_seconds())
    record = replace(
        earlier,
        status="running",
        outcome="",
        resumed_at=now(),
        halted_at=None,
        ended_at=None,
        end_number=None,
        error="",
        draft="",
        draft_version=earlier.draft_version + 1,
        message_sequence="",
    )
    if earlier.kind not in WORKING_KINDS or earlier.status == "waiting":
        record.earlier_seconds += seconds
    elif earlier.outcome != "not_made":
        attempt = {
            "status": _status_of(earlier),
            "started_at": began.isoformat(),
            "seconds": seconds,
            "error": earlier.error[-ERROR_LENGTH:],  # A traceback ends with what matters.
            "count": 1,
        }
        record.failed_attempts = _with_attempt(earlier.failed_attempts or [], attempt)
        record.meta = {name: value for name, value in record.meta.items() if name != RETRY_NOTE}
    return record


def _status_of(attempt: StepRecord) -> str:
    if attempt.outcome in ("crashed", "parked"):
        return attempt.outcome
    return "crashed" if attempt.status == "running" else attempt.status


def _with_attempt(attempts: list[Attempt], latest: Attempt) -> list[Attempt]:
    """Append `latest`. An outage's probes add up in one place, as do all past the limit."""
    if attempts and attempts[-1]["status"] == latest["status"] == "parked":
        return [*attempts[:-1], _sum(attempts[-1], latest)]
    if len(attempts) < MAX_FAILED_ATTEMPTS:
        return [*attempts, latest]
    first, second, third, *rest = attempts
    return [first, _sum(second, third), *rest, latest]


def _sum(earlier: Attempt, later: Attempt) -> Attempt:
    sums = {name: earlier[name] + later[name] for name in ("count", "seconds")}
    return later | sums | {"started_at": earlier["started_at"]}
