from django.db.models import QuerySet
from ninja import Query, Router
from ninja import Status as Reply
from pydantic import Field

from ...audit import actions
from ...models import Conversation
from ...models.access import visible_to
from ..access.auth import ApiRequest
from ..access.callers import Caller
from ..errors import not_found, or_errors
from ..output import Moment, Output, Username
from ..pagination import ContactQuery, Page

router = Router(tags=["conversations"])


class ConversationOut(Output):
    """A conversation. For an ordinary user, the fields from `tenant` on are null."""

    id: int
    session_id: str
    created_at: Moment
    last_active_at: Moment
    is_held: bool = Field(description="Staff have it, and the bot is silent.")
    tenant: str | None = None
    phone_number: str | None = None
    contact_name: str | None = None
    inbox: str | None = None
    held_at: Moment | None = Field(default=None, description="Since then the bot is silent.")
    held_by: Username = None
    hold_reason: str | None = None
    waiting_since: Moment | None = Field(
        default=None, description="The contact waits for a person."
    )
    continued_in_id: int | None = Field(
        default=None, description="The conversation with the same person in which it goes on."
    )


class ConversationQuery(ContactQuery):
    waiting: bool | None = Field(None, description="For staff: the contact waits for a person.")
    held: bool | None = Field(None, description="For staff: the bot is silent.")

    def by_takeover(self, rows: QuerySet[Conversation]) -> QuerySet[Conversation]:
        if self.waiting or self.held:
            rows = rows.filter(is_playground=False)
        asked = {"waiting_since__isnull": self.waiting, "held_at__isnull": self.held}
        return rows.filter(**{name: not yes for name, yes in asked.items() if yes is not None})


@router.get(
    "/conversations", response=or_errors({200: Page[ConversationOut]}), url_name="conversations"
)
def list_conversations(
    request: ApiRequest, query: Query[ConversationQuery]
) -> Page[ConversationOut]:
    """List conversations, newest first. An ordinary user gets their own."""
    caller = request.auth
    if caller.may("view_conversation") and not query.mine:
        rows = query.narrow(visible_to(caller.user, Conversation.objects.all()))
        return query.page(
            query.by_takeover(rows).select_related("held_by"), ConversationOut.model_validate
        )
    own = query.narrow(own_conversations(caller), caller.session_prefix)
    return query.page(own, lambda conversation: _as_own(caller, conversation))


@router.get(
    "/conversations/{conversation_id}",
    response=or_errors({200: ConversationOut}, 404),
    url_name="conversation",
)
def get_conversation(request: ApiRequest, conversation_id: int) -> ConversationOut:
    return read_conversation(request.auth, conversation_id)


@router.delete(
    "/conversations/{conversation_id}",
    response=or_errors({204: None}, 404, 409),
    url_name="conversation",
)
def delete_conversation(request: ApiRequest, conversation_id: int) -> Reply[None]:
    """Delete the conversation with all its runs. One that is in flight is cut."""
    request.auth.require("delete_run")
    found = find_conversation(request.auth, conversation_id, "delete_conversation")
    actions.delete(request.auth.user, found)
    return Reply(204, None)


def read_conversation(caller: Caller, pk: int, *, prefer_own: bool = False) -> ConversationOut:
    """Return a conversation as the caller may see it.

    With `prefer_own`, staff see one of their own as an ordinary user would.
    """
    is_own = prefer_own and own_conversations(caller).filter(pk=pk).exists()
    if not is_own and (found := as_staff(caller, pk, "view_conversation")):
        return ConversationOut.model_validate(found)
    return _as_own(caller, find_own(caller, pk))


def find_conversation(caller: Caller, pk: int, *permissions: str) -> Conversation:
    """Return a conversation, for a route that needs one of `permissions`."""
    return caller.find(Conversation.objects.filter(pk=pk), "conversation", *permissions)


def as_staff(caller: Caller, pk: int, *permissions: str) -> Conversation | None:
    if not caller.may(*permissions):
        return None
    return visible_to(caller.user, Conversation.objects.filter(pk=pk)).first()


def own_conversations(caller: Caller) -> QuerySet[Conversation]:
    # `user` alone would not do: it is only the latest writer, in a session that others may share.
    return Conversation.objects.filter(
        user=caller.user, session_id__startswith=caller.session_prefix
    )


def find_own(caller: Caller, pk: int) -> Conversation:
    if (found := own_conversations(caller).filter(pk=pk).first()) is None:
        raise not_found("conversation")
    return found


def _as_own(caller: Caller, conversation: Conversation) -> ConversationOut:
    return ConversationOut(
        id=conversation.pk,
        session_id=caller.label_of(conversation.session_id),
        created_at=conversation.created_at,
        last_active_at=conversation.last_active_at,
        is_held=conversation.is_held,
    )
