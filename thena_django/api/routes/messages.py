from typing import Any, Literal
from uuid import UUID

from django.db.models import BigIntegerField, F
from django.db.models.functions import Coalesce
from ninja import Query, Router
from pydantic import Field

from ...models import Message
from ...models.access import visible_to
from ...models.message import MessageQuerySet
from ..auth import ApiRequest
from ..errors import or_errors
from ..output import Moment, Output
from ..paging import Page, Paging
from ..run_access import find_run, is_in_policy
from .conversations import as_staff, find_own

router = Router(tags=["messages"])

_SPOKEN = ("id", "run_id", "role", "content", "is_partial", "created_at")
#: Puts a message whose run has not started after every exchange, in the order of arrival.
_PLACE = Coalesce("exchange", F("pk") + 2**32, output_field=BigIntegerField())


class ToolCallOut(Output):
    id: str
    name: str
    arguments: Any


class MessageOut(Output):
    """For an ordinary user, the fields from `name` on are null."""

    id: int
    run_id: UUID | None
    role: str = Field(examples=["user", "assistant", "tool"])
    content: str
    is_partial: bool = Field(description="An abort or a failure cut it short.")
    created_at: Moment
    name: str | None = Field(None, description="The agent or tool that wrote it.")
    tool_calls: list[ToolCallOut] | None = None
    tool_call_id: str | None = None
    lane: str | None = Field(None, description="Empty, or the sub-workflow whose history has it.")
    is_error: bool | None = None
    is_internal: bool | None = None
    is_injected: bool | None = None
    is_hidden: bool | None = None


class MessageQuery(Paging):
    order: Literal["oldest", "newest"] = Field("oldest", description="Which come first.")
    for_contact: bool = Field(False, description="For staff: only what the contact saw.")

    def in_full(self, messages: MessageQuerySet) -> Page[MessageOut]:
        if self.for_contact:
            messages = messages.for_contact()
        return self.page(messages.annotate(place=_PLACE), MessageOut.model_validate, self._keys())

    def as_spoken(self, messages: MessageQuerySet) -> Page[MessageOut]:
        def show(message: Message) -> MessageOut:
            return MessageOut(**{name: getattr(message, name) for name in _SPOKEN})

        return self.page(messages.for_contact().annotate(place=_PLACE), show, self._keys())

    def _keys(self) -> list[str]:
        sign = "-" if self.order == "newest" else ""
        return [sign + key for key in ("place", "sequence", "pk")]


_RESPONSES = or_errors({200: Page[MessageOut]}, 404)


@router.get(
    "/conversations/{conversation_id}/messages",
    response=_RESPONSES,
    url_name="conversation_messages",
)
def list_conversation_messages(
    request: ApiRequest, conversation_id: int, query: Query[MessageQuery]
) -> Page[MessageOut]:
    """As the conversation went. An ordinary user gets what they said and were told."""
    caller, messages = request.auth, Message.objects.filter(conversation_id=conversation_id)
    if as_staff(caller, conversation_id, "view_message"):
        return query.in_full(visible_to(caller.user, messages))
    if as_staff(caller, conversation_id, "view_conversation"):
        return query.as_spoken(visible_to(caller.user, messages))
    find_own(caller, conversation_id)
    return query.as_spoken(messages)


@router.get("/runs/{run_id}/messages", response=_RESPONSES, url_name="run_messages")
def list_run_messages(
    request: ApiRequest, run_id: UUID, query: Query[MessageQuery]
) -> Page[MessageOut]:
    """The run's transcript. Tool calls and their results need `view_message`."""
    caller, messages = request.auth, Message.objects.filter(run_id=run_id)
    if caller.may("view_message") and is_in_policy(caller, run_id):
        return query.in_full(messages)
    find_run(caller, run_id)
    return query.as_spoken(messages)
