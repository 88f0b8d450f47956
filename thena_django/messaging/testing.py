"""For testing a site's inbox with no worker and no service."""

from collections.abc import Awaitable, Callable
from typing import Any
from uuid import uuid4

from asgiref.sync import async_to_sync

from ..db.clock import database_now
from ..models import InboundMessage, OutboundMessage
from ..outbox import deliver as delivering
from ..runtime.bridge import database_call
from ..testing import run_queued
from ..transports.events import Contact, Incoming
from ..transports.inboxes import get_inbox
from .contacts import takeover
from .inbound import media, route, start_run
from .inbound.store import store_events

__all__ = ["aprocess_messages", "process_messages", "receive_text"]

_BATCH = 100


def receive_text(
    inbox: str,
    text: str,
    *,
    phone_number: str = "",
    user_id: str = "",
    contact_name: str = "",
    business_id: str | None = None,
) -> None:
    """Store a message as if the service's webhook had brought it."""
    if not (phone_number or user_id):
        raise TypeError("receive_text() needs a phone_number or a user_id.")
    source = get_inbox(inbox)
    event = Incoming(
        id=f"test.{uuid4().hex}",
        business_id=business_id or source.transport.default_business_id or "",
        contact=Contact(phone_number=phone_number, user_id=user_id, name=contact_name),
        text=text,
    )
    store_events(source, [event])


def process_messages(*, deliver: bool = False) -> list[OutboundMessage]:
    """Do a worker's job, without waiting for a burst to end, and return what was sent.

    No service is called: files are not fetched, and messages count as sent. With `deliver`, the
    transports are used, so give them the `base_url` of a stand-in. A send that has to be tried
    again is tried by the next call.
    """
    takeover.release_idle()
    waiting = InboundMessage.objects.unfinished()
    waiting.update(due_at=database_now())
    OutboundMessage.objects.filter(status=OutboundMessage.Status.PENDING).update(
        due_at=database_now()
    )
    while route.route_next():
        pass
    while rows := media.claim(_BATCH):
        for row in rows:
            media.store_result(row, _wait_for(media.fetch, row) if deliver else media.Fetched())
        waiting.filter(
            status=InboundMessage.Status.FETCHING, pk__in=[row.pk for row in rows]
        ).update(due_at=database_now())
    waiting.filter(status=InboundMessage.Status.READY).update(due_at=database_now())
    for typing in start_run.answer(start_run.due_conversations()):
        if deliver:
            _wait_for(typing.show)
    run_queued()
    return _deliver(deliver)


async def aprocess_messages(*, deliver: bool = False) -> list[OutboundMessage]:
    """The async twin of `process_messages`."""
    return await database_call(process_messages, deliver=deliver)


def _deliver(is_real: bool) -> list[OutboundMessage]:
    tried: list[int] = []
    while delivering.is_any_due():
        for row in delivering.claim(_BATCH):
            outcome = _wait_for(delivering.attempt, row) if is_real else f"test.{row.reference}"
            delivering.record_outcome(row, outcome)
            tried.append(row.pk)
    sent = OutboundMessage.objects.filter(pk__in=tried, status=OutboundMessage.Status.SENT)
    return list(sent.select_related("conversation").order_by("pk"))


def _wait_for(function: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
    return async_to_sync(function, force_new_loop=True)(*arguments)
