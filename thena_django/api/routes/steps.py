from typing import Any
from uuid import UUID

from ninja import Query, Router
from pydantic import Field, model_validator

from ...models import Step
from ..access.auth import ApiRequest
from ..access.callers import needs
from ..access.runs import READ, StepUsageOut, find_run
from ..errors import forbidden, or_errors
from ..output import Moment, Output
from ..pagination import Page, Paging

router = Router(tags=["runs"])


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

    @model_validator(mode="before")
    @classmethod
    def _from_row(cls, step: Any) -> Any:
        if not isinstance(step, Step):
            return step
        return vars(step) | {"finished_at": step.ended_at, "usage": vars(step)}


@router.get(
    "/runs/{run_id}/steps", response=or_errors({200: Page[StepOut]}, 404), url_name="run_steps"
)
def list_run_steps(request: ApiRequest, run_id: UUID, query: Query[Paging]) -> Page[StepOut]:
    """List the run's tree of steps, in the order in which they started."""
    if find_run(request.auth, run_id).view != "full":
        raise forbidden(needs(*READ))
    return query.page(Step.objects.filter(run_id=run_id), StepOut.model_validate, ["number"])
