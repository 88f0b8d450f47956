"""Follows what staff, or the site, write in a conversation. It belongs to no run's events."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from django.db.models import Max, Min

from ...models import Conversation, Message
from ...runtime.bridge import call_on
from ...runtime.fork import per_process
from ...runtime.loop import on_this_loop
from ...runtime.pools import follower_pool
from ...runtime.watcher import RowWatcher
from ..access.callers import Caller
from ..access.runs import SeenRun
from ..access.threads import recheck_pool
from ..routes.conversations import ConversationOut, own_conversations, read_conversation
from ..routes.messages import as_spoken
from ..streams.events import Frame, explain

_BATCH = 100


@dataclass(frozen=True)
class MessageCursor:
    conversation_id: int
    #: The id of the last message that the listener has.
    after: int


def cursor_in(caller: Caller, pk: int, after: int | None) -> tuple[ConversationOut, MessageCursor]:
    """Return a conversation and a cursor in it. With no `after`, the cursor is at its end."""
    conversation = read_conversation(caller, pk, prefer_own=True)
    if after is None:
        after = Message.objects.filter(conversation=pk).aggregate(last=Max("pk"))["last"] or 0
    return conversation, MessageCursor(pk, after)


def cursor_after(seen: SeenRun) -> MessageCursor | None:
    """Return a cursor just after a run's message, if the conversation is the caller's own."""
    pk = seen.run.conversation_id
    if pk is None or seen.view != "own" or not own_conversations(seen.caller).filter(pk=pk):
        return None
    return MessageCursor(pk, seen.run.messages.aggregate(first=Min("pk"))["first"] or 0)


async def messages_of(caller: Caller, cursor: MessageCursor) -> AsyncGenerator[Frame]:
    """Yield the messages after the cursor, then follow for ever. A fault is the last frame."""
    pk, after = cursor.conversation_id, cursor.after
    has_changed = asyncio.Event()
    try:
        with _watcher().watch(str(pk), on_this_loop(lambda _: has_changed.set())):
            while True:
                has_changed.clear()
                if found := await call_on(follower_pool, _read, pk, after):
                    await call_on(recheck_pool(), _check_again, caller, pk)
                for message in found:
                    yield {"type": "message", "conversation_id": pk, "message": as_spoken(message)}
                    after = message.pk
                if len(found) < _BATCH:
                    await has_changed.wait()
    except Exception as error:
        yield explain(error).as_frame() | {"conversation_id": pk}


def _read(pk: int, after: int) -> list[Message]:
    # They are written under the conversation's lock, so no lower id can commit later.
    news = Message.objects.for_contact().filter(
        conversation=pk, run=None, role=Message.Role.ASSISTANT, pk__gt=after
    )
    return list(news.order_by("pk")[:_BATCH])


def _check_again(caller: Caller, pk: int) -> None:
    """Raise if the caller has lost the conversation."""
    read_conversation(caller.reloaded(), pk, prefer_own=True)


def _read_last_numbers(ids: list[str]) -> dict[str, tuple[None, object]]:
    found = Conversation.objects.filter(pk__in=ids).values_list("pk", "last_number")
    # One that cannot be seen may be in a test's transaction, so it always counts as changed.
    unseen = dict.fromkeys(ids, (None, object()))
    return unseen | {str(pk): (None, number) for pk, number in found}


_watcher = per_process(lambda: RowWatcher("Watching conversations", _read_last_numbers))
