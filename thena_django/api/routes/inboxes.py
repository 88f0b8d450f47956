"""An inbox's inbound and outbound messages, and their attachments."""

from copy import copy
from typing import Any, Literal
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpResponse
from ninja import Query, Router
from ninja import Status as Reply
from pydantic import Field

from ...audit import actions
from ...messaging import serve_attachment
from ...models import InboundMessage, OutboundMessage
from ..access.auth import ApiRequest
from ..access.callers import Caller
from ..errors import Error, or_errors
from ..output import Moment, Output
from ..pagination import Identifier, Page, Paging, RowId

router = Router(tags=["inboxes"])

#: A conversation's page in the admin shows how each answer fared.
_READ_OUTBOUND = ("view_outboundmessage", "view_conversation")
OutboundStatus = Literal[
    "pending", "sending", "sent", "delivered", "read", "failed", "unknown", "cancelled"
]
_BINARY = {"schema": {"type": "string", "format": "binary"}}


class OutboundMessageOut(Output):
    """One request to the service. A long text has one for each part."""

    id: int
    conversation_id: int
    message_id: int | None = Field(description="Null for a run's reply.")
    run_id: UUID | None
    origin: str = Field(examples=["bot", "fallback", "staff", "site"])
    text: str
    template: dict[str, Any] | None
    status: OutboundStatus
    external_id: str = Field(description="Its id at the service.")
    attempts: int
    error_code: str
    error: str
    created_at: Moment
    attempted_at: Moment | None


class OutboundMessageConflict(OutboundMessageOut, Error):
    """An error that is also the outbound message, as it stands."""


class InboundMessageOut(Output):
    """One item of a webhook."""

    id: int
    conversation_id: int | None
    message_id: int | None
    inbox: str
    tenant: str
    kind: str = Field(examples=["message", "reaction", "odd"])
    status: str = Field(examples=["new", "done"])
    external_id: str = Field(description="Its id at the service.")
    phone_number: str
    contact_name: str
    text: str
    problem: str
    written_at: Moment
    received_at: Moment


class InboxMessageQuery(Paging):
    conversation_id: RowId | None = None
    external_id: Identifier | None = None
    has_problem: bool | None = Field(None, description="What staff should look at.")

    def narrow(self, rows: Any) -> QuerySet[Any]:
        wanted = self.model_dump(exclude={"cursor", "limit", "has_problem"}, exclude_none=True)
        if self.has_problem:
            rows = rows.with_problem()
        elif self.has_problem is not None:
            rows = rows.exclude(pk__in=rows.model.objects.with_problem())
        found: QuerySet[Any] = rows.filter(**wanted)
        return found


class OutboundQuery(InboxMessageQuery):
    run_id: UUID | None = None
    message_id: RowId | None = None
    status: OutboundStatus | None = None


@router.get(
    "/outbound_messages",
    response=or_errors({200: Page[OutboundMessageOut]}),
    url_name="outbound_messages",
)
def list_outbound_messages(
    request: ApiRequest, query: Query[OutboundQuery]
) -> Page[OutboundMessageOut]:
    """List messages to contacts, with how each fared. Newest first."""
    rows = request.auth.reach(query.narrow(OutboundMessage.objects.all()), *_READ_OUTBOUND)
    return query.page(rows, OutboundMessageOut.model_validate)


@router.get(
    "/outbound_messages/{outbound_id}",
    response=or_errors({200: OutboundMessageOut}, 404),
    url_name="outbound_message",
)
def get_outbound_message(request: ApiRequest, outbound_id: int) -> OutboundMessageOut:
    return OutboundMessageOut.model_validate(_find(request.auth, outbound_id, *_READ_OUTBOUND))


@router.post(
    "/outbound_messages/{outbound_id}/resend",
    response=or_errors({202: OutboundMessageOut, 409: OutboundMessageConflict}, 404),
)
def resend_outbound_message(request: ApiRequest, outbound_id: int) -> Reply[OutboundMessageOut]:
    """Queue a failed message again, or an unknown one, which may then arrive twice."""
    caller, permission = request.auth, "take_over_conversation"
    is_queued = actions.resend(caller.user, _find(caller, outbound_id, permission))
    shown = OutboundMessageOut.model_validate(_find(caller, outbound_id, permission))
    if not caller.may(*_READ_OUTBOUND):
        shown = shown.model_copy(update={"text": "", "template": None, "error": ""})
    if is_queued:
        return Reply(202, shown)
    detail = f"Only a failed or unknown message can be sent again; this one is {shown.status}."
    return Reply(
        409, OutboundMessageConflict(**dict(shown), code="not_failed", detail=detail, problems=[])
    )


@router.get(
    "/inbound_messages",
    response=or_errors({200: Page[InboundMessageOut]}),
    url_name="inbound_messages",
)
def list_inbound_messages(
    request: ApiRequest, query: Query[InboxMessageQuery]
) -> Page[InboundMessageOut]:
    """List what the webhooks brought, also what was not understood. Newest first."""
    rows = query.narrow(InboundMessage.objects.defer("payload", "details"))
    rows = request.auth.reach(rows, "view_inboundmessage")
    return query.page(rows, InboundMessageOut.model_validate)


@router.get(
    "/attachments/{attachment_id}",
    response=or_errors({200: None}, 404),
    openapi_extra={"responses": {200: {"content": {"*/*": _BINARY}}}},
    url_name="attachment",
)
def download_attachment(request: ApiRequest, attachment_id: int) -> HttpResponse:
    """Download a file that a message lists in its `attachments`."""
    request.auth.require("view_attachment")
    as_caller = copy(request)
    as_caller.user = request.auth.user
    return serve_attachment(as_caller, attachment_id)


def _find(caller: Caller, pk: int, *permissions: str) -> OutboundMessage:
    return caller.find(OutboundMessage.objects.filter(pk=pk), "outbound message", *permissions)
