"""What staff do among themselves in a conversation. Neither the contact nor the bot learns of it.

Each function takes a Conversation or a session id.
"""

from typing import Any

from django.contrib.auth import get_user_model

from ..db.transactions import writes
from ..engine.errors import InvalidInput
from ..execution.intake.request import read_message
from ..models import Conversation, PrivateNote
from ..runtime.bridge import database_call
from .contacts.takeover import lock_conversation


@writes
def assign(session_id: Conversation | str, to: Any, *, tenant: str | None = None) -> bool:
    """Assign the conversation to a user, or with None to nobody. False means that it was so."""
    if to is not None and (not isinstance(to, get_user_model()) or to._state.adding):
        raise InvalidInput(f"to must be a saved user or None, not {to!r}.")
    conversation = lock_conversation(session_id, tenant)
    if is_news := conversation.assigned_to_id != (to and to.pk):
        conversation.change(assigned_to=to)
    return bool(is_news)


@writes
def add_private_note(
    session_id: Conversation | str, text: str, *, by: Any = None, tenant: str | None = None
) -> PrivateNote:
    """Leave a note that only staff see."""
    text = read_message(text)
    return lock_conversation(session_id, tenant).private_notes.create(text=text, author=by)


async def aassign(session_id: Conversation | str, to: Any, *, tenant: str | None = None) -> bool:
    """The async twin of `assign`."""
    return await database_call(assign, session_id, to, tenant=tenant)


async def aadd_private_note(
    session_id: Conversation | str, text: str, *, by: Any = None, tenant: str | None = None
) -> PrivateNote:
    """The async twin of `add_private_note`."""
    return await database_call(add_private_note, session_id, text, by=by, tenant=tenant)
