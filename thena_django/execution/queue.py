"""The queue of runs: claiming them, and renewing and recovering their leases."""

import random
from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from ..db.clock import database_now
from ..db.compiled import Update, compiled_query
from ..db.transactions import release_locks_if_frozen, writes
from ..engine.wording import Code, encode
from ..models.conversation import Conversation
from ..models.message import Message
from ..models.run import Run
from ..models.status import Status
from .record import keep_crashes
from .transitions import end_unleased, requeue

#: Deaths in a row that end a run although none was charged to a tool, step or hook of its own.
#: Middleware may be the cause, or a history that no memory holds.
MAX_LOST_WORKERS = 10
#: From so many on, its attempts are spread out, to part it from the runs that died beside it.
SPREAD_AFTER = 4


def unfinished() -> QuerySet[Run]:
    return Run.objects.filter(finished_at=None)


def due() -> QuerySet[Run]:
    return unfinished().filter(status=Status.QUEUED, due_at__lte=database_now())


def queued_in(conversations: Any) -> QuerySet[Run]:
    """The runs that a new message would wait for. A scheduled one counts only once it is due.

    One that is waiting and has no exchange has left the line.
    """
    is_due = Q(run_at=None) | Q(due_at__lte=database_now())
    counts = Q(exchange__isnull=False) | is_due & ~Q(status=Status.WAITING)
    queued = unfinished().filter(counts, conversation__in=conversations)
    return queued.order_by(F("exchange").asc(nulls_last=True), "due_at", "number")


def claimable() -> QuerySet[Run]:
    """Due runs that have begun already, or are first in the queue of a free conversation."""
    ahead = unfinished().filter(
        Q(exchange__isnull=False)
        | Q(due_at__lt=OuterRef("due_at"))
        | Q(due_at=OuterRef("due_at"), number__lt=OuterRef("number")),
        Q(exchange__isnull=False) | ~Q(status=Status.WAITING),
        conversation=OuterRef("conversation"),
    )
    return due().filter(Q(exchange__isnull=False) | ~Exists(ahead))


@writes
def resume(run_id: UUID, worker: str, lease: float) -> bool:
    """Claim this one run, if it has begun and is queued to go on."""
    queued = due().filter(pk=run_id, exchange__isnull=False).select_for_update(no_key=True)
    return any(take(list(queued.values("id", "conversation_id", "exchange")), worker, lease))


def take(found: list[Any], worker: str, lease: float) -> tuple[list[UUID], list[UUID]]:
    """Move locked runs to "running", and return those that resume and those that take a place."""
    resumed = [row["id"] for row in found if row["exchange"]]
    new = {row["id"]: row["conversation_id"] for row in found if not row["exchange"]}
    free = [row["id"] for row in _lock_conversations(ids=list(filter(None, new.values())))]
    begun = [pk for pk, conversation in new.items() if conversation is None or conversation in free]
    _take_numbers(ids=free)
    _take_leases(lease, ids=resumed + begun, worker=worker)
    _join_history(run_ids=begun)
    return resumed, begun


@compiled_query
def _lock_conversations(*, ids: Any) -> Any:
    rows = Conversation.objects.filter(pk__in=ids)
    return rows.select_for_update(skip_locked=True, no_key=True).values("id")


@compiled_query
def _take_numbers(*, ids: Any) -> Update:
    return Update(Conversation.objects.filter(pk__in=ids), last_number=F("last_number") + 1)


@compiled_query
def _take_leases(lease: float, *, ids: Any, worker: Any) -> Update:
    number = Conversation.objects.filter(pk=OuterRef("conversation_id")).values("last_number")
    return Update(
        Run.objects.filter(pk__in=ids),
        status=Status.RUNNING,
        exchange=Coalesce("exchange", Subquery(number), F("left_exchange") + 1),
        started_at=Coalesce("started_at", database_now()),
        worker=worker,
        epoch=F("epoch") + 1,
        claims_since_progress=F("claims_since_progress") + 1,
        revision=F("revision") + 1,
        lease_expires_at=database_now(lease),
    )


@compiled_query
def _join_history(*, run_ids: Any) -> Update:
    run = Run.objects.filter(pk=OuterRef("run_id"))
    # What a run said before it waited stays where it is.
    is_open = Q(exchange=None) | Q(exchange__gt=Subquery(run.values("left_exchange")))
    messages = Message.objects.filter(is_open, run_id__in=run_ids)
    return Update(messages, exchange=Subquery(run.values("exchange")))


def leased_to(worker: str) -> QuerySet[Run]:
    return unfinished().filter(status=Status.RUNNING, worker=worker)


@writes
def renew(worker: str, run_ids: Collection[UUID], lease: float) -> None:
    """Extend leases. A locked row is passed over, so that one run cannot hold up the rest."""
    release_locks_if_frozen(lease)
    _extend(lease, ids=[row["id"] for row in _lock_own(ids=list(run_ids), worker=worker)])


@compiled_query
def _lock_own(*, ids: Any, worker: Any) -> Any:
    mine = leased_to(worker).filter(pk__in=ids)
    return mine.select_for_update(skip_locked=True, no_key=True).values("id")


@compiled_query
def _extend(lease: float, *, ids: Any) -> Update:
    return Update(Run.objects.filter(pk__in=ids), lease_expires_at=database_now(lease))


def abandoned() -> QuerySet[Run]:
    return unfinished().filter(status=Status.RUNNING, lease_expires_at__lt=database_now())


@writes
def recover_abandoned(lease: float) -> list[Run]:
    """Take back the runs whose lease ran out, and return them as they now are."""
    release_locks_if_frozen(lease)
    runs = list(abandoned().select_for_update(skip_locked=True, no_key=True)[:200])
    keep_crashes(runs, lease)
    for run in runs:
        if run.abort_requested_at:
            end_unleased(run, Status.ABORTED)
        elif run.claims_since_progress >= MAX_LOST_WORKERS:
            lost = Code.LOST_WORKERS(times=MAX_LOST_WORKERS, worker=run.worker)
            error = Code.RAISED(name="CannotResume", text=lost)
            end_unleased(run, Status.FAILED, error=error, coded_reason=encode(error))
        elif run.claims_since_progress >= SPREAD_AFTER:
            requeue(run, due_at=database_now(random.uniform(0, lease)))
        else:
            requeue(run)
    return runs
