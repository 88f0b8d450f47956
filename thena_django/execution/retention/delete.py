"""Deletes runs and conversations whole: fenced, and with their admin log entries."""

from collections import Counter
from functools import partial
from typing import Any

from django.apps import apps
from django.db import models
from django.db.models import QuerySet
from django.db.models.deletion import Collector

from ...db.transactions import writes
from ...models import Attachment, Conversation, Run
from ...models.contact_id import lock_contact_ids
from ...runtime.channel_layer import CHANGES, CONTROL, WAKE
from ...runtime.notify import after_commit, announce
from ...runtime.watcher import ERASED
from ..files.remove import remove_after_commit

#: Rows deleted, by the model's label.
Deleted = Counter[str]
BATCH = 500
ERASED_REASON = "The run was erased."


@writes
def delete_conversations(conversations: QuerySet[Conversation]) -> Deleted:
    lock_contact_ids(wait=True)  # Sorting puts a message in a conversation without its lock.
    # Asked again: a query that waited for a lock saw the other tables as they were before.
    still = conversations.filter(pk__in=_lock(conversations))
    ids = list(still.values_list("pk", flat=True))
    deleted = delete_runs(Run.objects.filter(conversation_id__in=ids))
    return deleted + delete_by_id(Conversation, ids)


@writes
def delete_runs(runs: QuerySet[Run]) -> Deleted:
    # The lock waits out a write in flight; the journal's next one finds no row.
    ids = _lock(runs)
    if cut := [str(pk) for pk in runs.filter(finished_at=None).values_list("pk", flat=True)]:
        after_commit(partial(_announce_erased, cut))
    return delete_by_id(Run, ids)


def _lock(rows: QuerySet[Any]) -> list[Any]:
    """The rows that still match once they are locked: one may be retried or written to first."""
    locked = rows.order_by("pk").select_for_update(no_key=True, of=["self"])
    return [row.pk for row in locked.select_related(None).only("pk")]


def delete_by_id(model: type[models.Model], ids: list[Any]) -> Deleted:
    deleted: Deleted = Counter()
    for start in range(0, len(ids), BATCH):
        rows = model._default_manager.filter(pk__in=ids[start : start + BATCH]).only("pk")
        collector = Collector(using=rows.db, origin=rows)
        collector.collect(list(rows))
        remove_after_commit([row.pk for row in collector.data.get(Attachment, ())])
        deleted += _delete_log_entries(collector)
        deleted += Counter(collector.delete()[1])
    return deleted


def _delete_log_entries(collector: Collector) -> Deleted:
    """The admin's log quotes names and reasons, and outlives the rows that it is about."""
    deleted: Deleted = Counter()
    if not apps.is_installed("django.contrib.admin"):
        return deleted
    entries = apps.get_model("admin", "LogEntry").objects
    loaded = [(model, [row.pk for row in rows]) for model, rows in collector.data.items()]
    unloaded = [(rows.model, rows.values_list("pk", flat=True)) for rows in collector.fast_deletes]
    for model, ids in loaded + unloaded:
        about = entries.filter(
            content_type__app_label=model._meta.app_label,
            content_type__model=model._meta.model_name,
        )
        if about.exists():
            deleted += Counter(about.filter(object_id__in=[str(pk) for pk in ids]).delete()[1])
    return deleted


def _announce_erased(run_ids: list[str]) -> None:
    announce(CONTROL, {pk: {"abort": True, "reason": ERASED_REASON} for pk in run_ids})
    announce(CHANGES, dict.fromkeys(run_ids, ERASED))
    announce(WAKE, {})
