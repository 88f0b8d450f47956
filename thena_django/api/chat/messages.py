"""Follows what reaches a contact unasked: from staff, the site, or a run that nobody follows."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Container
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Exists, F, Max, Min, OuterRef, Q, Subquery

from ...models import Conversation, Message, Run, Status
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


async def messages_of(
    caller: Caller, cursor: MessageCursor, followed: Container[UUID] = ()
) -> AsyncGenerator[Frame]:
    """Yield the messages after the cursor, then follow for ever. A fault is the last frame.

    The answers of the `followed` runs are left out, as their events bring them.
    """
    pk, after = cursor.conversation_id, cursor.after
    # An answer is stored before its run lets it go, so a later message may overtake it.
    answers: set[int] = set()
    has_changed = asyncio.Event()
    try:
        with _watcher().watch(str(pk), on_this_loop(lambda _: has_changed.set())):
            while True:
                has_changed.clear()
                if found := await call_on(follower_pool, _read, cursor, after, answers):
                    await call_on(recheck_pool(), _check_again, caller, pk)
                for message in found:
                    if message.run_id is None:
                        after = message.pk
                    else:
                        answers.add(message.pk)
                    if message.run_id not in followed:
                        shown = as_spoken(message)
                        yield {"type": "message", "conversation_id": pk, "message": shown}
                if len(found) < _BATCH:
                    await has_changed.wait()
    except Exception as error:
        yield explain(error).as_frame() | {"conversation_id": pk}


def _read(cursor: MessageCursor, after: int, answers: Collection[int]) -> list[Message]:
    # Those of no run are written under the conversation's lock, so no lower id can commit later.
    is_news = Q(run=None, pk__gt=after) | _is_unasked_answer() & ~Q(pk__in=answers)
    news = Message.objects.for_contact().filter(
        is_news, conversation=cursor.conversation_id, role=Message.Role.ASSISTANT
    )
    news = news.filter(pk__gt=cursor.after).prefetch_related("attachments")
    return list(news.order_by("pk")[:_BATCH])


def _is_unasked_answer() -> Q:
    """Build the filter for the answers and confirmations of a site's run, or one that waited."""
    earlier = Message.objects.filter(run=OuterRef("run"), exchange__lt=OuterRef("exchange"))
    is_unasked = Q(run__from_site=True) | Q(run__run_at__isnull=False) | Q(Exists(earlier))
    has_ended = Q(run__status__in=(Status.COMPLETED, Status.STOPPED))
    has_left = Q(exchange__lte=F("run__left_exchange"))
    return is_unasked & (has_ended | has_left | Q(is_confirmation=True))


def _check_again(caller: Caller, pk: int) -> None:
    """Raise if the caller has lost the conversation."""
    read_conversation(caller.reloaded(), pk, prefer_own=True)


def _read_last_numbers(ids: list[str]) -> dict[str, tuple[None, object]]:
    # An exchange takes a number when it begins, and none when it ends.
    at_work = Run.objects.filter(
        conversation=OuterRef("pk"), finished_at=None, exchange__isnull=False
    )
    rows = Conversation.objects.filter(pk__in=ids)
    found = rows.values_list("pk", "last_number", Subquery(at_work.values("exchange")))
    # One that cannot be seen may be in a test's transaction, so it always counts as changed.
    unseen = dict.fromkeys(ids, (None, object()))
    return unseen | {str(pk): (None, numbers) for pk, *numbers in found}


_watcher = per_process(lambda: RowWatcher("Watching conversations", _read_last_numbers))
