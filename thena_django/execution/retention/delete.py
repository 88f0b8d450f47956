"""Deletes runs and conversations whole, with their admin log entries, and prunes old ones."""

from collections import Counter
from datetime import datetime
from typing import Any

from django.apps import apps
from django.db import models
from django.db.models import Exists, OuterRef, Q, QuerySet

from ...db.django_internals import Cascade
from ...db.transactions import writes
from ...models import (
    Attachment,
    Conversation,
    InboundMessage,
    MemoryEntry,
    Message,
    OutboundMessage,
    Run,
)
from ...models.contact_id import lock_contact_ids
from ..changes import announce_erased
from ..files.remove import remove_after_commit

#: Rows deleted, by the model's label.
Deleted = Counter[str]
BATCH = 500


@writes
def delete_conversations(conversations: QuerySet[Conversation]) -> Deleted:
    lock_contact_ids(wait=True)  # Routing puts a message in a conversation without its lock.
    # Asked again: a query that waited for a lock saw the other tables as they were before.
    still = conversations.filter(pk__in=_lock(conversations))
    ids = list(still.values_list("pk", flat=True))
    deleted = delete_runs(Run.objects.filter(conversation_id__in=ids))
    return deleted + delete_by_id(Conversation, ids)


@writes
def delete_runs(runs: QuerySet[Run]) -> Deleted:
    # The lock waits out a write in flight; the journal's next one finds no row.
    ids = _lock(runs)
    if cut := list(runs.filter(finished_at=None).values_list("pk", flat=True)):
        announce_erased(cut)
    return delete_by_id(Run, ids)


def _lock(rows: QuerySet[Any]) -> list[Any]:
    """Lock the rows, and return the ids that still match: one may have changed first."""
    locked = rows.order_by("pk").select_for_update(no_key=True, of=["self"])
    return [row.pk for row in locked.select_related(None).only("pk")]


def delete_by_id(model: type[models.Model], ids: list[Any]) -> Deleted:
    deleted: Deleted = Counter()
    for start in range(0, len(ids), BATCH):
        rows = model._default_manager.filter(pk__in=ids[start : start + BATCH]).only("pk")
        cascade = Cascade(rows)
        remove_after_commit([pk for kind, pks in cascade.ids() if kind is Attachment for pk in pks])
        deleted += _delete_log_entries(cascade)
        deleted += Counter(cascade.delete())
    return deleted


def _delete_log_entries(cascade: Cascade) -> Deleted:
    """Delete the admin's log entries about these rows.

    The log quotes names and reasons, and would outlive them.
    """
    deleted: Deleted = Counter()
    if not apps.is_installed("django.contrib.admin"):
        return deleted
    entries = apps.get_model("admin", "LogEntry").objects
    for model, ids in cascade.ids():
        about = entries.filter(
            content_type__app_label=model._meta.app_label,
            content_type__model=model._meta.model_name,
        )
        if about.exists():
            deleted += Counter(about.filter(object_id__in=[str(pk) for pk in ids]).delete()[1])
    return deleted


def old_runs(before: datetime) -> QuerySet[Run]:
    return Run.objects.filter(~_is_unsent(run=OuterRef("pk")), finished_at__lt=before)


def idle_conversations(before: datetime) -> QuerySet[Conversation]:
    """Conversations silent since `before`, with nothing unfinished, scheduled or remembered."""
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
    """Old rows that belong to no run: staff's messages, unused inbound items, expired facts."""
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
