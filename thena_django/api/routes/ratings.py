from typing import Literal
from uuid import UUID

from ninja import Router
from ninja import Status as Reply
from pydantic import Field

from ...execution.ratings import rate
from ...models import Rating
from ..access.auth import ApiRequest
from ..access.runs import find_run
from ..errors import not_found, or_errors
from ..output import Moment, Output
from ..parser import Input

router = Router(tags=["runs"])
_ROUTE = "/runs/{run_id}/rating"


class RatingIn(Input):
    value: Literal["up", "down"]
    comment: str | None = Field(None, description="Left out, the same thumb keeps its comment.")


class RatingOut(Output):
    value: str = Field(examples=["up", "down"])
    comment: str
    rated_at: Moment


@router.get(_ROUTE, response=or_errors({200: RatingOut}, 404), url_name="run_rating")
def get_run_rating(request: ApiRequest, run_id: UUID) -> RatingOut:
    find_run(request.auth, run_id)
    if (rating := Rating.objects.filter(pk=run_id).first()) is None:
        raise not_found("rating")
    return RatingOut.model_validate(rating)


@router.post(_ROUTE, response=or_errors({200: RatingOut}, 404, 413), url_name="run_rating")
def rate_run(request: ApiRequest, run_id: UUID, payload: RatingIn) -> RatingOut:
    """Store the contact's thumb, in place of any earlier one."""
    find_run(request.auth, run_id, "rate")
    return RatingOut.model_validate(rate(run_id, payload.value, comment=payload.comment))


@router.delete(_ROUTE, response=or_errors({204: None}, 404), url_name="run_rating")
def delete_run_rating(request: ApiRequest, run_id: UUID) -> Reply[None]:
    find_run(request.auth, run_id, "rate")
    rate(run_id, None)
    return Reply(204, None)
