"""Staff answer in the bot's place."""

from ninja import Header, Router
from ninja import Status as Reply
from pydantic import Field

from ...audit import actions
from ...models import Conversation
from ..access.auth import ApiRequest
from ..control_run import ReasonIn
from ..errors import not_found, or_errors
from ..output import Moment, Output, Username
from ..parser import Input
from .conversations import find_conversation
from .inboxes import OutboundMessageOut
from .messages import MessageOut

router = Router(tags=["conversations"])

_PERMISSION = "take_over_conversation"


class HoldOut(Output):
    """The part of a conversation that says who answers."""

    id: int
    is_held: bool
    held_at: Moment | None = Field(description="Null while the bot answers.")
    held_by: Username
    waiting_since: Moment | None
    changed: bool = Field(False, description="False if it was so already.")


class SeenIn(Input):
    last_seen: int | None = Field(
        None,
        ge=0,
        lt=2**63,
        description="The id of the latest message that its sender had read. "
        "If the contact has written since, they go on waiting.",
    )


class ReplyIn(SeenIn):
    message: str


class ReplyOut(MessageOut):
    outbound_messages: list[OutboundMessageOut] = Field(
        description="One for each part. Empty outside an inbox."
    )


_RESPONSES = or_errors({200: HoldOut}, 404, 413)


@router.post("/conversations/{conversation_id}/take_over", response=_RESPONSES)
def take_over_conversation(
    request: ApiRequest, conversation_id: int, payload: ReasonIn | None = None
) -> HoldOut:
    """Silence the bot at once. A run at work is aborted, and its unsent replies are cancelled."""
    found = find_conversation(request.auth, conversation_id, _PERMISSION)
    reason = (payload.reason if payload else None) or ""
    changed = actions.take_over(request.auth.user, found, reason)
    return _takeover_state(conversation_id, changed)


@router.post("/conversations/{conversation_id}/hand_back", response=_RESPONSES)
def hand_back_conversation(request: ApiRequest, conversation_id: int) -> HoldOut:
    """Hand the conversation back. The bot answers from the contact's next message on."""
    found = find_conversation(request.auth, conversation_id, _PERMISSION)
    changed = actions.hand_back(request.auth.user, found)
    return _takeover_state(conversation_id, changed)


@router.post("/conversations/{conversation_id}/mark_done", response=_RESPONSES)
def mark_conversation_done(
    request: ApiRequest, conversation_id: int, payload: SeenIn | None = None
) -> HoldOut:
    """End the contact's wait without a reply. Whoever had the conversation keeps it."""
    found = find_conversation(request.auth, conversation_id, _PERMISSION)
    changed = actions.mark_done(request.auth.user, found, payload.last_seen if payload else None)
    return _takeover_state(conversation_id, changed)


@router.post(
    "/conversations/{conversation_id}/reply",
    response=or_errors({200: ReplyOut, 201: ReplyOut}, 404, 409, 413),
)
def reply_in_conversation(
    request: ApiRequest,
    conversation_id: int,
    payload: ReplyIn,
    key: str = Header("", alias="Idempotency-Key"),  # type: ignore[type-arg]
) -> Reply[ReplyOut]:
    """Take over, and write to the contact. A repeat with the same key is 200 and sends nothing."""
    found = find_conversation(request.auth, conversation_id, _PERMISSION)
    message, is_new = actions.reply(
        request.auth.user, found, payload.message, key, payload.last_seen
    )
    parts = [OutboundMessageOut.model_validate(each) for each in message.deliveries.order_by("pk")]
    shown = ReplyOut(**dict(MessageOut.model_validate(message)), outbound_messages=parts)
    return Reply(201 if is_new else 200, shown)


def _takeover_state(pk: int, changed: bool) -> HoldOut:
    # Not through the policy again: one that goes by `held_by` may hide what was just handed back.
    if (found := Conversation.objects.filter(pk=pk).first()) is None:
        raise not_found("conversation")
    return HoldOut.model_validate(found).model_copy(update={"changed": changed})
