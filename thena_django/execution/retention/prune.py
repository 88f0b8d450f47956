"""What is old enough to delete."""

from datetime import datetime
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from ...db.transactions import writes
from ...models import Conversation, InboundMessage, MemoryEntry, Message, OutboundMessage, Run
from .delete import Deleted, delete_by_id


def old_runs(before: datetime) -> QuerySet[Run]:
    return Run.objects.filter(~_is_unsent(run=OuterRef("pk")), finished_at__lt=before)


def idle_conversations(before: datetime) -> QuerySet[Conversation]:
    """Those with no message since `before`, and nothing unfinished, scheduled or remembered."""
    kept = Run.objects.filter(Q(finished_at=None) | Q(finished_at__gte=before))
    return Conversation.objects.filter(
        ~Exists(kept.filter(conversation=OuterRef("pk"))),
        ~Exists(kept.filter(conversation__continued_in=OuterRef("pk"))),
        ~Exists(InboundMessage.objects.unfinished().filter(conversation=OuterRef("pk"))),
        ~_is_unsent(conversation=OuterRef("pk")),
        ~Exists(MemoryEntry.objects.unexpired().filter(conversation=OuterRef("pk"))),
        last_active_at__lt=before,
    )


def old_loose_rows(before: datetime) -> list[QuerySet[Any]]:
    """What goes with no run: messages to and from staff, items that became none, expired facts."""
    return [
        Message.objects.filter(
            ~_is_unsent(message=OuterRef("pk")), run=None, created_at__lt=before
        ),
        InboundMessage.objects.filter(message=None, due_at=None, received_at__lt=before),
        MemoryEntry.objects.expired(),
    ]


@writes
def delete_loose_rows(rows: QuerySet[Any]) -> Deleted:
    return delete_by_id(rows.model, list(rows.values_list("pk", flat=True)))


def _is_unsent(**whose: OuterRef) -> Exists:
    return Exists(OutboundMessage.objects.unfinished().filter(**whose))
