"""Staff answer in the bot's place."""

from typing import Literal
from uuid import UUID

from ninja import Header, Query, Router
from ninja import Status as Reply
from pydantic import Field

from ... import messaging
from ...messaging.staff import reply_once
from ...models import Conversation, OutboundMessage
from ..auth import ApiRequest
from ..errors import not_found, or_errors
from ..output import Moment, Output, Username
from ..paging import Page, Paging
from ..parsing import Input
from ..steering import ReasonIn
from .conversations import find_conversation

router = Router(tags=["conversations"])

_PERMISSION = "take_over_conversation"
DeliveryStatus = Literal[
    "pending", "sending", "sent", "delivered", "read", "failed", "unknown", "cancelled"
]


class HoldOut(Output):
    id: int = Field(description="The conversation's.")
    held_at: Moment | None = Field(description="Null while the bot answers.")
    held_by: Username
    waiting_since: Moment | None
    changed: bool = Field(False, description="False if it was so already.")


class DeliveryOut(Output):
    id: int
    message_id: int | None = Field(description="Null for a run's reply.")
    run_id: UUID | None
    origin: str = Field(examples=["bot", "fallback", "staff", "site"])
    text: str
    status: DeliveryStatus
    error_code: str
    error: str
    created_at: Moment


class DeliveryQuery(Paging):
    status: DeliveryStatus | None = None


class ReplyIn(Input):
    message: str


class ReplyOut(Output):
    id: int = Field(description="The message's.")
    content: str
    created_at: Moment
    deliveries: list[DeliveryOut] = Field(description="One a part. None outside an inbox.")


_HOLD = or_errors({200: HoldOut}, 404, 413)


@router.post("/conversations/{conversation_id}/take_over", response=_HOLD)
def take_over(
    request: ApiRequest, conversation_id: int, payload: ReasonIn | None = None
) -> HoldOut:
    """Silence the bot at once. A run at work is aborted, and its unsent replies are cancelled."""
    found = find_conversation(request.auth, conversation_id, _PERMISSION)
    reason = (payload.reason if payload else None) or ""
    changed = messaging.take_over(found, by=request.auth.user, reason=reason)
    return _hold(conversation_id, changed)


@router.post("/conversations/{conversation_id}/hand_back", response=_HOLD)
def hand_back(request: ApiRequest, conversation_id: int) -> HoldOut:
    """The bot answers from the contact's next message on."""
    found = find_conversation(request.auth, conversation_id, _PERMISSION)
    changed = messaging.hand_back(found, by=request.auth.user) or bool(found.waiting_since)
    return _hold(conversation_id, changed)


@router.post(
    "/conversations/{conversation_id}/reply",
    response=or_errors({200: ReplyOut, 201: ReplyOut}, 404, 409, 413),
)
def reply(
    request: ApiRequest,
    conversation_id: int,
    payload: ReplyIn,
    key: str = Header("", alias="Idempotency-Key"),  # type: ignore[type-arg]
) -> Reply[ReplyOut]:
    """Take over, and write to the contact. A repeat with the same key is 200 and sends nothing."""
    found = find_conversation(request.auth, conversation_id, _PERMISSION)
    message, is_new = reply_once(found, payload.message, request.auth.user, key)
    parts = [DeliveryOut.model_validate(each) for each in message.deliveries.order_by("pk")]
    shown = ReplyOut(
        id=message.pk, content=message.content, created_at=message.created_at, deliveries=parts
    )
    return Reply(201 if is_new else 200, shown)


@router.get(
    "/conversations/{conversation_id}/deliveries",
    response=or_errors({200: Page[DeliveryOut]}, 404),
    url_name="conversation_deliveries",
)
def list_deliveries(
    request: ApiRequest, conversation_id: int, query: Query[DeliveryQuery]
) -> Page[DeliveryOut]:
    """How each message to the contact fared. Newest first."""
    found = find_conversation(request.auth, conversation_id, "view_conversation")
    wanted = query.model_dump(include={"status"}, exclude_none=True)
    rows = OutboundMessage.objects.filter(conversation=found, **wanted)
    return query.page(rows, DeliveryOut.model_validate)


def _hold(pk: int, changed: bool) -> HoldOut:
    # Not through the policy again: one that goes by `held_by` may hide what was just handed back.
    if (found := Conversation.objects.filter(pk=pk).first()) is None:
        raise not_found("conversation")
    return HoldOut.model_validate(found).model_copy(update={"changed": changed})
