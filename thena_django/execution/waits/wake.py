"""Wakes waiting runs: when their time is up, when their event comes, or when someone asks."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.db.models import QuerySet, Subquery

from ...conf import get_settings
from ...db.clock import database_now
from ...db.compiled import compiled_query
from ...db.transactions import release_locks_if_frozen, writes
from ...models import Conversation, Event, Run, Status, Wait
from ...runtime.poller import Poller
from ...runtime.pools import wait_pool
from .. import transitions
from ..changes import announce_change
from .store import end_waits, sessions_of

#: Runs, or events, in one transaction.
BATCH = 100


@writes
def wake_early(run_id: UUID) -> bool:
    """End the run's sleeps, and its waits for events as if their time were up."""
    run = transitions.lock_run(run_id)
    if not (run.status == Status.WAITING and run.waits.pending().exists()):
        return False
    end_waits(run)  # An event that has come must not be passed over.
    run.waits.pending().update(outcome=Wait.Outcome.WOKEN)
    transitions.requeue(run)
    announce_change(run)
    return True


def offer(event: Event, runs: Iterable[Run]) -> UUID | None:
    """Offer the event to locked runs in turn, and return the id of the one that took it."""
    taker = Event.objects.filter(pk=event.pk, taken_at__isnull=False).values_list("run", flat=True)
    for run in runs:
        if _wake_if_over(run):
            announce_change(run)
            if run_id := taker.first():
                return run_id
    return None


def addressees(event: Event) -> QuerySet[Run]:
    """The unfinished runs that may take the event, the oldest first."""
    runs = Run.objects.filter(finished_at=None).order_by("pk")
    if not event.session_id:
        return runs.filter(pk=str(event.run_id))
    sessions = sessions_of(event.tenant, event.session_id)
    found = Conversation.objects.filter(tenant=event.tenant, session_id__in=sessions)
    return runs.filter(conversation__in=list(found.values_list("pk", flat=True)))


def wait_poller() -> Poller:
    async def poll(poller: Poller) -> float | None:
        return 0 if await wait_pool(wake_due) else None

    return Poller("Waking runs", poll)


def wake_due() -> bool:
    """Wake some of the runs whose wait is over. True means that there may be more."""
    # Read first: on SQLite a write takes the one lock, which an idle poll should not.
    return bool(_any_work()) and any([_match_events(), _wake_due()])


def _due() -> QuerySet[Wait]:
    return Wait.objects.pending().filter(due_at__lte=database_now()).order_by("due_at")


def _unmatched() -> QuerySet[Event]:
    return Event.objects.filter(matched_at=None).order_by("pk")


@compiled_query
def _any_work() -> Any:
    """One statement, of two ordered probes: with no order a planner might read a whole table."""
    due = Wait.objects.filter(pk=Subquery(_due().values("pk")[:1]))
    unmatched = Event.objects.filter(pk=Subquery(_unmatched().values("pk")[:1]))
    return due.values("id").union(unmatched.values("id"), all=True)


@writes
def _wake_due() -> bool:
    release_locks_if_frozen(get_settings().LEASE_SECONDS)
    due = _due().select_related("run").defer("run__data", "run__position")
    locked = due.select_for_update(skip_locked=True, no_key=True, of=["run"])[:BATCH]
    runs = {wait.run.pk: wait.run for wait in locked}.values()
    for run in runs:
        if run.status != Status.WAITING:  # A worker of an earlier release has moved it on.
            run.waits.pending().delete()
    announce_change(*(woken := [run for run in runs if _wake_if_over(run)]))
    return bool(woken)


@writes
def _match_events() -> bool:
    """Look once more for the wait of each new event.

    An event and its wait that are stored at the same moment do not see each other. With the runs'
    locks, a wait is either committed and found here, or stored later and finds the event itself.
    """
    release_locks_if_frozen(get_settings().LEASE_SECONDS)
    matched = []
    for event_id in _unmatched().values_list("pk", flat=True)[:BATCH]:
        same = _unmatched().filter(pk=event_id).defer("payload")
        if (event := same.select_for_update(skip_locked=True, no_key=True).first()) is None:
            continue
        runs = addressees(event)
        locked = list(runs.select_for_update(skip_locked=True, no_key=True).defer("data"))
        if offer(event, locked) or not runs.exclude(pk__in=[run.pk for run in locked]).exists():
            matched.append(event.pk)
    return bool(Event.objects.filter(pk__in=matched).update(matched_at=database_now()))


def _wake_if_over(run: Run) -> bool:
    if is_over := run.status == Status.WAITING and end_waits(run):
        transitions.requeue(run)
    return is_over
