"""Deletes runs and conversations whole, with their admin log entries, and prunes old ones."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from typing import Any

from django.apps import apps
from django.db import models
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from ...db.django_internals import Cascade
from ...db.transactions import writes
from ...models import (
    Attachment,
    ChatCounter,
    ContactId,
    Conversation,
    ConversationState,
    EvalCase,
    Event,
    InboundMessage,
    MemoryEntry,
    Message,
    Notice,
    NoticeDelivery,
    OutboundMessage,
    Presence,
    PrivateNote,
    Replay,
    Run,
    Submission,
)
from ...models.contact_columns import NAMES_NOBODY, canonical_phone
from ...models.messaging.contact_id import lock_contact_ids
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
    phones = ContactId.objects.filter(kind=ContactId.Kind.PHONE)
    owned = phones.filter(conversation__in=ids, retired_at=None).values("value")
    former = phones.filter(value__in=owned, retired_at__isnull=False).exclude(conversation__in=ids)
    mark_passed_on(list(former.values_list("conversation", "value")))
    deleted = delete_runs(Run.objects.filter(conversation_id__in=ids))
    deleted += delete_loose_rows(events_of(ids))
    deleted += delete_cases(cases_of(ids))
    return deleted + delete_by_id(Conversation, ids)


def events_of(conversation_ids: Collection[int]) -> QuerySet[Event]:
    """The events that were sent to these conversations and that no run has taken."""
    conversations = Conversation.objects.filter(pk__in=conversation_ids)
    return Event.objects.filter(in_sessions_of(conversations), run=None)


def cases_of(conversation_ids: Collection[int]) -> QuerySet[EvalCase]:
    """The test cases that were kept from these conversations, whether or not their runs remain."""
    conversations = Conversation.objects.filter(pk__in=conversation_ids)
    return EvalCase.objects.filter(in_sessions_of(conversations))


def in_sessions_of(conversations: QuerySet[Conversation]) -> Q:
    """Match the rows that have the tenant and the session id of one of these."""
    same = conversations.filter(tenant=OuterRef("tenant"), session_id=OuterRef("session_id"))
    return Q(Exists(same), session_id__in=conversations.values("session_id"))


def mark_passed_on(pairs: Collection[tuple[int, str]]) -> None:
    """Record, for each conversation and phone, that the phone has passed to someone else.

    Once that person's rows are gone nothing else says so, and erasing the phone would take these.
    """
    for pk, phone in set(pairs):
        mark = {"kind": ContactId.Kind.PASSED_ON, "value": canonical_phone(phone)}
        if not ContactId.objects.filter(conversation_id=pk, **mark).exists():
            ContactId.objects.create(conversation_id=pk, retired_at=timezone.now(), **mark)


@writes
def delete_runs(runs: QuerySet[Run], *, keep_cases: bool = False) -> Deleted:
    # The lock waits out a write in flight; the journal's next one finds no row.
    ids = _lock(runs)
    if cut := list(runs.filter(finished_at=None).values_list("pk", flat=True)):
        announce_erased(cut)
    cases = EvalCase.objects.filter(run__in=runs)
    if keep_cases:
        cases.update(run=None)
    else:
        _lock(cases)  # As in `delete_cases`.
    return delete_by_id(Run, ids)


@writes
def delete_cases(cases: QuerySet[EvalCase]) -> Deleted:
    # The lock waits out a replay that is being started on them.
    return delete_by_id(EvalCase, _lock(cases))


@writes
def delete_replays(replays: QuerySet[Replay]) -> Deleted:
    # A worker locks a replay before its results, and so must this.
    return delete_by_id(Replay, _lock(replays))


def _lock(rows: QuerySet[Any]) -> list[Any]:
    """Lock the rows, and return the ids that still match: one may have changed first."""
    locked = rows.order_by("pk").select_for_update(no_key=True, of=["self"])
    return [row.pk for row in locked.select_related(None).only("pk")]


def delete_by_id(model: type[models.Model], ids: list[Any]) -> Deleted:
    deleted: Deleted = Counter()
    for cascade in _cascades(model, ids):
        remove_after_commit([pk for kind, pks in cascade.ids() if kind is Attachment for pk in pks])
        for entries in _log_entries(cascade):
            deleted += Counter(entries.delete()[1])
        deleted += Counter(cascade.delete())
    return deleted


def list_cascade(
    roots: Mapping[type[models.Model], list[Any]], *, within_app: bool = False
) -> dict[type[models.Model], set[Any]]:
    """Return the ids, by model, of all that `delete_by_id` would take with these rows.

    Raises ProtectedError or RestrictedError where it would. `within_app` leaves out the site's own
    tables, and so whatever they protect.
    """
    found: dict[type[models.Model], set[Any]] = defaultdict(set)
    for root, root_ids in roots.items():
        for cascade in _cascades(root, root_ids, within_app):
            for model, ids in cascade.ids():
                found[model].update(ids)
            for entries in _log_entries(cascade):
                found[entries.model].update(entries.values_list("pk", flat=True))
    return {model: ids for model, ids in found.items() if ids}


def _cascades(
    model: type[models.Model], ids: list[Any], within_app: bool = False
) -> Iterator[Cascade]:
    for start in range(0, len(ids), BATCH):
        rows = model._default_manager.filter(pk__in=ids[start : start + BATCH]).only("pk")
        yield Cascade(rows, within_app=within_app)


def _log_entries(cascade: Cascade) -> Iterator[QuerySet[Any]]:
    """Yield the admin's log entries about these rows.

    The log quotes names and reasons, and would outlive them.
    """
    if not apps.is_installed("django.contrib.admin"):
        return
    entries = apps.get_model("admin", "LogEntry").objects
    for model, ids in cascade.ids():
        about = entries.filter(
            content_type__app_label=model._meta.app_label,
            content_type__model=model._meta.model_name,
        )
        if about.exists():
            yield about.filter(object_id__in=[str(pk) for pk in ids])


def old_runs(before: datetime) -> QuerySet[Run]:
    is_told = ~_is_untold(notice__run=OuterRef("pk"))
    return Run.objects.filter(~_is_unsent(run=OuterRef("pk")), is_told, finished_at__lt=before)


def idle_conversations(before: datetime, *, keep_cases: bool = False) -> QuerySet[Conversation]:
    """Conversations silent since `before`, with nothing unfinished, scheduled or remembered."""
    kept = _kept_runs(before)
    same_session = {name: OuterRef(name) for name in ("tenant", "session_id")}
    conversations = Conversation.objects.all()
    if keep_cases:  # `erase` needs the conversation's ids and phones to find its cases.
        with_cases = conversations.filter(Exists(EvalCase.objects.filter(**same_session)))
        conversations = conversations.exclude(pk__in=with_cases).exclude(
            Exists(with_cases.filter(continued_in=OuterRef("pk")))
        )
    return conversations.filter(
        ~Exists(kept.filter(conversation=OuterRef("pk"))),
        ~Exists(kept.filter(conversation__continued_in=OuterRef("pk"))),
        ~Exists(InboundMessage.objects.unfinished().filter(conversation=OuterRef("pk"))),
        ~_is_unsent(conversation=OuterRef("pk")),
        ~Exists(PrivateNote.objects.filter(conversation=OuterRef("pk"), created_at__gte=before)),
        ~_is_untold(notice__conversation=OuterRef("pk")),
        ~Exists(MemoryEntry.objects.unexpired().filter(conversation=OuterRef("pk"))),
        ~Exists(Event.objects.kept().filter(**same_session)),
        last_active_at__lt=before,
    )


def old_loose_rows(before: datetime) -> list[QuerySet[Any]]:
    """Old rows that belong to no run: staff's messages and notes, unused items, expired facts."""
    return [
        Message.objects.filter(
            ~_is_unsent(message=OuterRef("pk")), run=None, created_at__lt=before
        ),
        InboundMessage.objects.filter(message=None, due_at=None, received_at__lt=before),
        MemoryEntry.objects.expired(),
        # Facts may keep an idle conversation, and its state must not outlast its messages.
        ConversationState.objects.filter(
            ~Exists(_kept_runs(before).filter(conversation=OuterRef("pk"))),
            conversation__last_active_at__lt=before,
        ),
        Event.objects.filter(taken_at=None, expires_at__lt=timezone.now(), created_at__lt=before),
        PrivateNote.objects.filter(created_at__lt=before),
        Presence.objects.filter(expires_at__lt=before),
        Notice.objects.filter(~_is_untold(notice=OuterRef("pk")), run=None, created_at__lt=before),
        Submission.objects.filter(created_at__lt=before),
        ChatCounter.objects.filter(expires_at__lt=before),
    ]


def old_replays(before: datetime) -> QuerySet[Replay]:
    return Replay.objects.filter(finished_at__lt=before)


def old_cases(before: datetime) -> QuerySet[EvalCase]:
    """Old test cases that name a person and have no run to go with: imported, or once spared."""
    return EvalCase.objects.filter(~NAMES_NOBODY, run=None, created_at__lt=before)


@writes
def delete_loose_rows(rows: QuerySet[Any]) -> Deleted:
    return delete_by_id(rows.model, list(rows.values_list("pk", flat=True)))


def _kept_runs(before: datetime) -> QuerySet[Run]:
    return Run.objects.filter(Q(finished_at=None) | Q(finished_at__gte=before))


def _is_untold(**whose: OuterRef) -> Exists:
    return Exists(NoticeDelivery.objects.unfinished().filter(**whose))


def _is_unsent(**whose: OuterRef) -> Exists:
    return Exists(OutboundMessage.objects.unfinished().filter(**whose))
