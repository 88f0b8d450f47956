from typing import Annotated, Any, Literal
from uuid import UUID

from ninja import Query, Router
from ninja import Status as Reply
from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from ...audit import actions
from ...engine.support.secrets import mask_named_secrets
from ...models import Approval
from .. import approve_body
from ..access.auth import ApiRequest
from ..access.callers import Caller
from ..control_run import ReasonIn
from ..errors import Error, or_errors
from ..output import Moment, Output, Username
from ..pagination import Page, Paging

router = Router(tags=["approvals"])

#: Nobody can decide what they cannot read.
_READ = ("view_approval", "decide_approval")
ApprovalStatus = Literal["pending", "approved", "rejected", "expired", "cancelled"]


def _of_run(name: str) -> AliasChoices:
    return AliasChoices(name, AliasPath("run", name))


class ApprovalOut(Output):
    id: int
    run_id: UUID
    call_id: str
    tool: str
    arguments: Annotated[Any, BeforeValidator(mask_named_secrets)]
    edited_arguments: Annotated[Any, BeforeValidator(mask_named_secrets)] = Field(
        description="All the arguments as they were approved, or null if none was changed."
    )
    description: str = Field(description="The call in the tool's own words, if it has any.")
    link: str
    permission: str = Field(description="What deciding takes besides `decide_approval`, if any.")
    outlives_messages: bool
    tenant: str = Field(validation_alias=_of_run("tenant"))
    session_id: str = Field(validation_alias=_of_run("session_id"))
    contact_name: str = Field(validation_alias=_of_run("contact_name"))
    phone_number: str = Field(validation_alias=_of_run("phone_number"))
    status: ApprovalStatus
    is_withdrawn: bool = Field(description='It is "rejected" because the contact took it back.')
    reason: str
    created_at: Moment
    expires_at: Moment
    decided_at: Moment | None
    decided_by: Username


class ApprovalConflict(ApprovalOut, Error):
    """An error that is also the approval, as it stands."""


class ApprovalQuery(Paging):
    status: ApprovalStatus | None = None
    run_id: UUID | None = None


_DECIDED = or_errors({200: ApprovalOut, 409: ApprovalConflict}, 404, 413)


@router.get("/approvals", response=or_errors({200: Page[ApprovalOut]}), url_name="approvals")
def list_approvals(request: ApiRequest, query: Query[ApprovalQuery]) -> Page[ApprovalOut]:
    """List tool calls that wait, or waited, for a decision. Newest first."""
    rows = request.auth.reach(Approval.objects.with_runs(), *_READ)
    wanted = query.model_dump(include={"status", "run_id"}, exclude_none=True)
    return query.page(rows.filter(**wanted), ApprovalOut.model_validate)


@router.get(
    "/approvals/{approval_id}", response=or_errors({200: ApprovalOut}, 404), url_name="approval"
)
def get_approval(request: ApiRequest, approval_id: int) -> ApprovalOut:
    return ApprovalOut.model_validate(_find(request.auth, approval_id, *_READ))


@router.post(
    "/approvals/{approval_id}/approve", response=_DECIDED, openapi_extra=approve_body.OPENAPI
)
def approve_call(request: ApiRequest, approval_id: int) -> Reply[ApprovalOut]:
    """Let the call be made. 409 if it was decided, expired or cancelled before.

    Arguments that the tool would refuse are a 422, and decide nothing.
    """
    asked = _find(request.auth, approval_id, "decide_approval")
    shown = ApprovalOut.model_validate(asked).model_dump(mode="json")
    edit = approve_body.read_edit(request, asked, shown)
    is_in_time = actions.approve(request.auth.user, asked, edit)
    return _outcome(request.auth, approval_id, is_in_time)


@router.post("/approvals/{approval_id}/reject", response=_DECIDED)
def reject_call(
    request: ApiRequest, approval_id: int, payload: ReasonIn | None = None
) -> Reply[ApprovalOut]:
    """Refuse the call. The model is told `reason` in place of a result."""
    asked = _find(request.auth, approval_id, "decide_approval")
    reason = (payload.reason if payload else None) or ""
    is_in_time = actions.reject(request.auth.user, asked, reason)
    return _outcome(request.auth, approval_id, is_in_time)


def _find(caller: Caller, pk: int, *permissions: str) -> Approval:
    return caller.find(Approval.objects.with_runs().filter(pk=pk), "approval", *permissions)


def _outcome(caller: Caller, pk: int, is_in_time: bool) -> Reply[ApprovalOut]:
    approval = ApprovalOut.model_validate(_find(caller, pk, "decide_approval"))
    if is_in_time:
        return Reply(200, approval)
    detail = f"The approval was already {approval.status}."
    conflict = ApprovalConflict(
        **dict(approval), code="already_decided", detail=detail, problems=[]
    )
    return Reply(409, conflict)
