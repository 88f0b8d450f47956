"""Tells a contact, once, that their answer is waiting for a provider."""

import logging
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q, Subquery
from django.utils import timezone

from ..db.compiled import compiled_query
from ..engine.support.secrets import locate_error
from ..models import Conversation, InboundMessage, Message, OutboundMessage, Run
from ..transports.inboxes import get_inbox, inbox_names
from . import enqueue
from .enqueue import Origin

logger = logging.getLogger("thena_django")

#: A contact who has had no answer since one notice gets no other for this long.
QUIET_TIME = timedelta(hours=1)


def queue_outage_notices(runs: Sequence[Run]) -> None:
    """Tell the contacts whom these parked runs keep waiting, in the caller's transaction."""
    if not (runs := [run for run in runs if run.session_id.partition(":")[0] in inbox_names()]):
        return
    # Where the site began the run, the contact waits only if they have written behind it.
    in_line = Run.objects.filter(
        Exists(InboundMessage.objects.filter(message__run=OuterRef("pk"))),
        Q(left_exchange=0) | Q(exchange__isnull=False),
        conversation__in=[run.conversation_id for run in runs],
        finished_at=None,
    )
    awaited = set(in_line.values_list("conversation", flat=True))
    runs = [run for run in runs if run.conversation_id in awaited]
    conversations = Conversation.objects.in_bulk([run.conversation_id for run in runs])
    for run in runs:
        conversation = conversations[run.conversation_id]
        if not (conversation.is_held or conversation.continued_in_id or _was_told(conversation)):
            _queue_notice(run, conversation)


def notify_behind_parked_runs(conversation_ids: Sequence[int]) -> None:
    """Tell the contacts who have just written, if a parked run is ahead of their message."""
    if ids := [
        row["parked"] for row in _parked_in(conversations=conversation_ids) if row["parked"]
    ]:
        queue_outage_notices(list(Run.objects.filter(pk__in=ids)))


@compiled_query
def _parked_in(*, conversations: Any) -> Any:
    # From each conversation: given a list of them, SQLite would read every unfinished run.
    begun = Run.objects.filter(
        conversation=OuterRef("pk"), finished_at=None, exchange__isnull=False
    )
    parked = Subquery(begun.exclude(parked_on="").values("pk"))
    rows = Conversation.objects.filter(pk__in=conversations).annotate(parked=parked)
    return rows.values("parked")


def _was_told(conversation: Conversation) -> bool:
    said = conversation.outbound_messages.exclude(origin__in=[Origin.FALLBACK, Origin.SITE])
    last = said.order_by("pk").last()
    is_notice = last is not None and last.origin == Origin.NOTICE
    return bool(last and is_notice and timezone.now() - last.created_at < QUIET_TIME)


def _queue_notice(run: Run, conversation: Conversation) -> None:
    try:
        inbox = get_inbox(conversation.inbox).for_number(conversation.business_id)
        text = str(inbox.OUTAGE_REPLY)
        parts: list[OutboundMessage] = enqueue.parts_of(conversation, Origin.NOTICE, text)
    except Exception as error:  # A fault of the transport's must not fail the run.
        extra = {"run_id": str(run.pk)}
        logger.error("Run %s has no notice: %s", run.pk, locate_error(error), extra=extra)
        return
    if parts:
        message = _record(run, text)
        for part in parts:
            part.message = message
        enqueue.enqueue(parts)


def _record(run: Run, text: str) -> Message:
    """Store the notice for staff to see, between the question and the answer. No model reads it."""
    places = Message.objects.filter(run_id=run.pk).values_list("sequence", flat=True)
    return Message.objects.create(
        conversation_id=run.conversation_id,
        exchange=run.exchange,
        sequence=f"{max(places)}.0",
        role=Message.Role.ASSISTANT,
        content=text,
        is_hidden=True,
    )
