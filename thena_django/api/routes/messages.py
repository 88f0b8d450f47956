from typing import Any, Literal
from uuid import UUID

from django.db.models import BigIntegerField, F, Prefetch
from django.db.models.functions import Coalesce
from ninja import Query, Router
from pydantic import Field, model_validator

from ...conf.functions import get_mask
from ...engine.support.secrets import mask_named_secrets
from ...engine.support.values import to_json
from ...models import Attachment, InboundMessage, Message
from ...models.access import visible_to
from ...models.message import MessageQuerySet
from ..access.auth import ApiRequest
from ..access.runs import CitationOut, find_run, is_in_policy
from ..errors import or_errors
from ..output import Moment, Output, Username
from ..pagination import Page, Paging
from .conversations import as_staff, find_own

router = Router(tags=["messages"])

_TOOLS = ("view_run", "view_message")
_SPOKEN = ("id", "run_id", "role", "content", "created_at", "choices")
#: Puts a message whose run has not started after every exchange, in the order of arrival.
_PLACE = Coalesce("exchange", F("pk") + 2**32, output_field=BigIntegerField())


class ToolCallOut(Output):
    id: str
    name: str
    arguments: Any


class AttachmentOut(Output):
    id: int
    kind: str = Field(examples=["image", "voice note", "document"])
    content_type: str = Field(description="Of a contact's file, as the sender declared it.")
    filename: str
    size: int = Field(description="In bytes.")


class ChoiceOut(Output):
    id: str
    title: str
    description: str


class ChoicesOut(Output):
    kind: str = Field(examples=["buttons", "menu"])
    label: str = Field(description="Of the button that opens a menu. It may be empty.")
    options: list[ChoiceOut]


class MessageOut(Output):
    """A message.

    For an ordinary user, the fields from `name` on are null, but for their own files.
    """

    id: int
    run_id: UUID | None
    role: str = Field(examples=["user", "assistant", "tool"])
    content: str
    is_partial: bool = Field(description="An abort, a failure or a token limit cut it short.")
    is_from_staff: bool = Field(description="A person wrote it, in the bot's place.")
    created_at: Moment
    choices: ChoicesOut | None = Field(None, description="What it offers to choose from.")
    citations: list[CitationOut] | None = Field(None, description="The sources that it cites.")
    name: str | None = Field(None, description="The agent or tool that wrote it.")
    author: Username = Field(None, description="The member of staff who wrote or caused it.")
    attachments: list[AttachmentOut] | None = None
    tool_calls: list[ToolCallOut] | None = None
    tool_call_id: str | None = None
    lane: str | None = Field(None, description="Empty, or the sub-workflow whose history has it.")
    is_error: bool | None = None
    is_internal: bool | None = None
    is_injected: bool | None = None
    is_hidden: bool | None = None
    is_refused: bool | None = Field(
        None, description="The model's content filter refused it, so later runs leave it out."
    )
    reasoning: str | None = Field(
        None, description="What the model thought first. Only for a caller who sees tool calls."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_row(cls, message: Any) -> Any:
        """Read a message's fields, masking tool calls and results as the admin does."""
        if not isinstance(message, Message):
            return message
        mask, is_result = get_mask(), message.role == Message.Role.TOOL
        return vars(message) | {
            "content": mask(message.content) if is_result else message.content,
            "tool_calls": [
                call | {"arguments": mask_named_secrets(to_json(call["arguments"], mask))}
                for call in message.tool_calls
            ],
            "is_from_staff": message.is_from_staff,
            "is_partial": message.is_partial or message.is_cut,
            "reasoning": mask(message.reasoning_text) or None,
            "author": message.author,
            "choices": message.choices,
            "citations": message.citations or None,
            "attachments": [
                *_files_of(message),
                *(file for source in message.sources.all() for file in source.attachments.all()),
            ],
        }


def as_spoken(message: Message) -> MessageOut:
    """Return the message as an ordinary user sees it."""
    shown = {name: getattr(message, name) for name in _SPOKEN}
    return MessageOut(
        **shown,
        citations=[CitationOut(**each) for each in message.citations] or None,
        is_partial=message.is_partial or message.is_cut,
        is_from_staff=message.is_from_staff,
        attachments=[AttachmentOut.model_validate(file) for file in _files_of(message)] or None,
    )


def _files_of(message: Message) -> list[Attachment]:
    files = message.attachments.all() if message.has_files else ()
    return sorted(files, key=lambda file: file.number)


def _without_reasoning(message: Message) -> MessageOut:
    return MessageOut.model_validate(message).model_copy(update={"reasoning": None})


def _without_calls(message: Message) -> MessageOut:
    return _without_reasoning(message).model_copy(update={"tool_calls": None})


class MessageQuery(Paging):
    order: Literal["oldest", "newest"] = Field("oldest", description="Which come first.")
    for_contact: bool = Field(False, description="For staff: only what the contact saw.")

    def for_staff(self, messages: MessageQuerySet, *, shows_tools: bool) -> Page[MessageOut]:
        if self.for_contact or not shows_tools:
            messages = messages.for_contact()
        sources = InboundMessage.objects.only("message").order_by("pk")
        rows = messages.select_related("author").prefetch_related(
            Prefetch("sources", sources), "sources__attachments", "attachments"
        )
        with_calls = _without_reasoning if self.for_contact else MessageOut.model_validate
        show = with_calls if shows_tools else _without_calls
        return self.page(rows.annotate(place=_PLACE), show, self._keys())

    def for_user(self, messages: MessageQuerySet) -> Page[MessageOut]:
        rows = messages.for_contact().prefetch_related("attachments")
        return self.page(rows.annotate(place=_PLACE), as_spoken, self._keys())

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
    """List a conversation's messages. An ordinary user gets what they said and were told."""
    caller, messages = request.auth, Message.objects.filter(conversation_id=conversation_id)
    if as_staff(caller, conversation_id, "view_message", "view_conversation"):
        return query.for_staff(visible_to(caller.user, messages), shows_tools=caller.may(*_TOOLS))
    find_own(caller, conversation_id)
    return query.for_user(messages)


@router.get("/runs/{run_id}/messages", response=_RESPONSES, url_name="run_messages")
def list_run_messages(
    request: ApiRequest, run_id: UUID, query: Query[MessageQuery]
) -> Page[MessageOut]:
    """List a run's messages. Tool calls and their results need `view_run` or `view_message`."""
    caller, messages = request.auth, Message.objects.filter(run_id=run_id)
    if caller.may(*_TOOLS) and is_in_policy(caller, run_id):
        return query.for_staff(messages, shows_tools=True)
    find_run(caller, run_id)
    return query.for_user(messages)
