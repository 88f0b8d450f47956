"""What staff do in a conversation. Permissions are for the caller to check.

Each function takes a Conversation or a session id. `by` is the user who acts, for the record.
"""

import hashlib
import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from ..db.transactions import writes
from ..engine.errors import IdempotencyConflict
from ..execution.control import describe_reason
from ..execution.intake.request import read_message
from ..models import Conversation, Message, OutboundMessage
from ..models.message import STAFF
from ..outbox import waiting
from ..outbox.enqueue import Origin
from ..runtime.bridge import call_on, control_call, database_call
from ..runtime.notify import wake_on_commit
from ..runtime.pools import caller_pool, upload_pool
from ..runtime.topics import OUTBOUND
from ..transports.content import Template
from ..transports.inboxes import get_inbox
from .compose import Attachable, compose
from .contacts.takeover import lock_conversation
from .inbound.takeover import after_reply, put_staff_in_charge


@writes
def take_over(
    session_id: Conversation | str, *, by: Any = None, reason: str = "", tenant: str | None = None
) -> bool:
    """Silence the bot at once, even in mid-answer. False means that `by` had it already."""
    conversation = lock_conversation(session_id, tenant)
    is_news = not conversation.taken_over_at or bool(by and conversation.held_by_id != by.pk)
    put_staff_in_charge(conversation, by=by)
    if by and is_news:
        conversation.change(assigned_to_id=by.pk)
    if reason:
        conversation.change(hold_reason=describe_reason(reason))
    return is_news


@writes
def reply(
    session_id: Conversation | str,
    text: str,
    *,
    by: Any = None,
    tenant: str | None = None,
    last_seen: int | None = None,
    attachments: Sequence[Attachable] = (),
    template: Template | None = None,
) -> Message:
    """Take over, and write to the contact. In an inbox, its `deliveries` tell how it fares.

    `last_seen` is the id of the latest message that its writer had read. If the contact has
    written since, they go on waiting.
    """
    conversation = lock_conversation(session_id, tenant)
    transport = get_inbox(conversation.inbox).transport if conversation.inbox else None
    draft = compose(transport, text, attachments, template)
    has_unread = put_staff_in_charge(conversation, by=by)
    message = draft.post(conversation, Origin.STAFF, name=STAFF, author=by)
    after_reply(conversation, is_stale=has_unread or has_written_since(conversation, last_seen))
    return message


@writes
def reply_once(
    conversation: Conversation,
    text: str,
    by: Any,
    key: str,
    last_seen: int | None = None,
    **content: Any,
) -> tuple[Message, bool]:
    """Reply, and also return whether it is new: a user's `key` is never sent twice."""
    conversation = lock_conversation(conversation)
    digest = digest_of_key("reply", conversation, by, key) if key else None
    if digest and (first := Message.objects.filter(idempotency_key=digest).first()):
        if first.content != read_message(text, may_be_empty=bool(content)):
            raise IdempotencyConflict("That Idempotency-Key was used for another message.")
        return first, False
    message = reply(conversation, text, by=by, last_seen=last_seen, **content)
    Message.objects.filter(pk=message.pk).update(idempotency_key=digest)
    return message, True


def digest_of_key(action: str, conversation: Conversation, by: Any, key: str) -> str:
    identity = json.dumps([action, conversation.pk, str(by.pk), key])
    return hashlib.sha256(identity.encode()).hexdigest()


def has_written_since(conversation: Conversation, last_seen: int | None) -> bool:
    """Return whether the contact has a message after the one with that id, if one is given."""
    said = conversation.messages.all().for_contact().filter(role=Message.Role.USER)
    return last_seen is not None and said.filter(pk__gt=last_seen).exists()


@writes
def hand_back(session_id: Conversation | str, *, by: Any = None, tenant: str | None = None) -> bool:
    """Give the conversation back to the bot, which answers from the contact's next message on.

    A contact whom nobody has answered waits until then. False means that the bot had it already.
    """
    conversation = lock_conversation(session_id, tenant)
    if was_held := conversation.is_held:
        waiting.adopt_wait(conversation)
        conversation.change(is_left_to_bot=True)
        conversation.release(by)
    return was_held


@writes
def mark_done(
    session_id: Conversation | str, *, tenant: str | None = None, last_seen: int | None = None
) -> bool:
    """End the contact's wait without a reply.

    False means that they were not waiting, or have written after the message `last_seen`.
    """
    conversation = lock_conversation(session_id, tenant)
    if conversation.waiting_since is None or has_written_since(conversation, last_seen):
        return False
    waiting.end_wait(conversation)
    return True


@writes
def resend(outbound: OutboundMessage) -> bool:
    """Queue a failed message again, or an unknown one, which may then arrive twice."""
    same = OutboundMessage.objects.with_problem().filter(pk=outbound.pk)
    # It is now staff's wish, so their takeover must not cancel it.
    same.filter(conversation__taken_over_at__isnull=False).update(survives_takeover=True)
    wake_on_commit(OUTBOUND)
    return bool(same.resend())


async def atake_over(
    session_id: Conversation | str, *, by: Any = None, reason: str = "", tenant: str | None = None
) -> bool:
    """The async twin of `take_over`."""
    return await control_call(take_over, session_id, by=by, reason=reason, tenant=tenant)


async def areply(
    session_id: Conversation | str,
    text: str,
    *,
    by: Any = None,
    tenant: str | None = None,
    last_seen: int | None = None,
    attachments: Sequence[Attachable] = (),
    template: Template | None = None,
) -> Message:
    """The async twin of `reply`."""
    pool = upload_pool if attachments or template else caller_pool
    send = partial(reply, by=by, tenant=tenant, last_seen=last_seen)
    return await call_on(pool, send, session_id, text, attachments=attachments, template=template)


async def ahand_back(
    session_id: Conversation | str, *, by: Any = None, tenant: str | None = None
) -> bool:
    """The async twin of `hand_back`."""
    return await control_call(hand_back, session_id, by=by, tenant=tenant)


async def amark_done(
    session_id: Conversation | str, *, tenant: str | None = None, last_seen: int | None = None
) -> bool:
    """The async twin of `mark_done`."""
    return await database_call(mark_done, session_id, tenant=tenant, last_seen=last_seen)


async def aresend(outbound: OutboundMessage) -> bool:
    """The async twin of `resend`."""
    return await database_call(resend, outbound)
