"""What an agent calls to ask for a person."""

from contextlib import suppress
from functools import partial

from django.conf import settings
from django.db import transaction
from django.dispatch import Signal, receiver
from django.utils.translation import gettext, override

from ..db.transactions import writes
from ..engine.ambient import current_name, current_phone, current_session, current_tenant
from ..engine.definition.tool import tool
from ..engine.errors import ToolError
from ..engine.messages import ToolCall
from ..engine.replaying import is_replay
from ..engine.state.context import Context
from ..engine.state.scope import current_scope
from ..engine.state.unanswered import note_unanswered
from ..engine.wording import translate
from ..execution.account import contact_refused
from ..execution.control import describe_reason
from ..models import Conversation, MissingAnswer, Run
from ..models.contact_columns import phone_key
from ..outbox.waiting import start_waiting
from ..runtime.bridge import database_call
from .contacts.takeover import UnknownConversation, lock_conversation, silence_bot

#: Arguments: `conversation` and `reason`. Sent once the hand-off is stored, with `Conversation`
#: as the sender. It is not sent when staff take over of their own accord.
handed_off = Signal()


def hand_off(reason: str = "") -> bool:
    """Give the current conversation to staff. The run at work may finish its goodbye.

    False means that they had it already.
    """
    is_new = _hand_off(reason)
    # Even if they had it: this may be the same call again, after a crash that lost the note.
    note_unanswered(MissingAnswer.Cause.HAND_OFF.value, describe_reason(reason))
    return is_new


def _hand_off(reason: str) -> bool:
    is_new = is_replay() or _store_hand_off(reason)
    if scope := current_scope.get():
        scope.run.observations.hand_offs.append(scope.tool_call_id or "")
    return is_new


@writes
def _store_hand_off(reason: str) -> bool:
    contact = {"phone_number": current_phone(), "contact_name": current_name()}
    conversation, _ = Conversation.objects.select_for_update(no_key=True).get_or_create(
        session_id=current_session(required=True),
        tenant=current_tenant(),
        defaults=contact | {"phone_key": phone_key(current_phone())},
    )
    if conversation.continued_in_id:
        conversation = lock_conversation(conversation)
    return _give_to_staff(conversation, reason)


@receiver(contact_refused)
@writes
def _hand_off_at_ceiling(run: Run, reason: str, **kwargs: object) -> None:
    # Not by `hand_off`, which would bring back a conversation that was erased meanwhile.
    with suppress(UnknownConversation):
        conversation = lock_conversation(Conversation(pk=run.conversation_id))
        with override(settings.LANGUAGE_CODE):
            reason = translate(reason, gettext, str)
        _give_to_staff(conversation, reason)


def _give_to_staff(conversation: Conversation, reason: str) -> bool:
    if conversation.is_held:
        return False
    silence_bot(conversation)
    reason = describe_reason(reason)
    conversation.change(hold_reason=reason)
    start_waiting(conversation)
    transaction.on_commit(
        partial(handed_off.send_robust, Conversation, conversation=conversation, reason=reason)
    )
    return True


async def ahand_off(reason: str = "") -> bool:
    """The async twin of `hand_off`."""
    return await database_call(hand_off, reason)


def hand_off_expired(ctx: Context, call: ToolCall) -> str:
    """An `ApprovalPolicy.on_expiry` that gives the conversation to staff."""
    if not current_session():
        return ""
    _hand_off(gettext("Nobody decided in time on a call of %s.") % call.name)
    return "Staff now have the conversation. Tell the user that they will answer here."


@tool(idempotent=True)
def transfer_to_human(reason: str) -> str:
    """Hand this conversation to a member of staff, who will answer in this same chat.

    Use it when the user asks for a person, or needs something that you cannot do.

    Args:
        reason: What the user needs, in a sentence, for the member of staff.
    """
    if not (current_session() or is_replay()):  # An imported conversation has no session.
        raise ToolError("This is not a conversation that staff can join.")
    hand_off(reason)
    return "Done. Tell the user briefly that a member of staff will answer here, and no more."
