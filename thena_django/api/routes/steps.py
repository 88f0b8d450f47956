from typing import Any
from uuid import UUID

from ninja import Query, Router
from pydantic import Field, model_validator

from ...models import FailedAttempt, Step
from ..access.auth import ApiRequest
from ..access.callers import needs
from ..access.runs import READ, StepUsageOut, find_run
from ..errors import forbidden, or_errors
from ..output import Moment, Output
from ..pagination import Page, Paging

router = Router(tags=["runs"])


class StepAttemptOut(Output):
    status: str = Field(examples=["failed", "crashed", "parked", "cancelled"])
    started_at: Moment
    seconds: float
    error: str
    count: int = Field(description="Above 1, it adds up so many attempts, with the last's error.")


class LateResultOut(Output):
    text: str | None = Field(description="Null also if a hook or middleware might redact it.")
    is_error: bool
    ended_at: Moment


class StepOut(Output):
    number: int = Field(description="The `step` of its events.")
    parent_number: int | None
    kind: str = Field(examples=["agent", "model", "tool"])
    name: str
    status: str
    started_at: Moment
    finished_at: Moment | None
    input: Any
    output: Any
    error: str
    meta: dict[str, Any]
    usage: StepUsageOut
    seconds: float | None = Field(description="Of work, without pauses and failed attempts.")
    outcome: str = Field(
        description='Why it gave no result, or empty. After "not_made", "over_budget" and '
        '"no_thread" it had no effect; after "interrupted", "timed_out" and "crashed" a tool or '
        'function may have had one. A "parked" model call waits for its provider.'
    )
    failed_attempts: list[StepAttemptOut]
    late_result: LateResultOut | None = Field(description="How it ended, after it had been cut.")

    @model_validator(mode="before")
    @classmethod
    def _from_row(cls, step: Any) -> Any:
        if not isinstance(step, Step):
            return step
        return vars(step) | {
            "finished_at": step.ended_at,
            "usage": vars(step),
            "seconds": None if step.duration is None else step.duration.total_seconds(),
            "failed_attempts": step.failed_attempts or [],
        }


class FailedAttemptOut(Output):
    is_crash: bool = Field(description="It lost its worker. Otherwise it failed and was retried.")
    ended_at: Moment = Field(description="For a crash, the worker's last sign of life.")
    elapsed: float = Field(description="The run's seconds of work until then.")
    error: str


@router.get(
    "/runs/{run_id}/steps", response=or_errors({200: Page[StepOut]}, 404), url_name="run_steps"
)
def list_run_steps(request: ApiRequest, run_id: UUID, query: Query[Paging]) -> Page[StepOut]:
    """List the run's tree of steps, in the order in which they started."""
    if find_run(request.auth, run_id).view != "full":
        raise forbidden(needs(*READ))
    return query.page(Step.objects.filter(run_id=run_id), StepOut.model_validate, ["number"])


@router.get(
    "/runs/{run_id}/failed-attempts",
    response=or_errors({200: Page[FailedAttemptOut]}, 404),
    url_name="run_failed_attempts",
)
def list_run_failed_attempts(
    request: ApiRequest, run_id: UUID, query: Query[Paging]
) -> Page[FailedAttemptOut]:
    """List the run's crashes, and its failures that were retried, oldest first."""
    if find_run(request.auth, run_id).view != "full":
        raise forbidden(needs(*READ))
    attempts = FailedAttempt.objects.filter(run_id=run_id)
    return query.page(attempts, FailedAttemptOut.model_validate, ["id"])
