"""Stores a run's waits, and ends them. The caller holds the run's lock, and waits for no other."""

from collections.abc import Sequence
from datetime import datetime

from django.db.models import Q

from ...db.clock import as_stored, database_now
from ...engine.waits import PendingWait
from ...models import Conversation, Event, Run, Wait


def store_waits(run: Run, waits: Sequence[PendingWait], now: datetime) -> bool:
    """Store what the run now waits for. True means that one of them is over already."""
    if not waits:
        return False
    # The position that is stored with this holds whatever the earlier ones gave.
    Wait.objects.filter(run_id=run.pk).delete()
    rows = Wait.objects.bulk_create(
        Wait(
            run_id=run.pk,
            key=wait.key,
            event_name=wait.event,
            due_at=wait.until and as_stored(wait.until),
        )
        for wait in waits
    )
    may_be_over = any(row.event_name or (row.due_at and row.due_at <= now) for row in rows)
    if is_over := may_be_over and end_waits(run):
        Wait.objects.pending().filter(run_id=run.pk).delete()
    return is_over


def end_waits(run: Run) -> bool:
    """End the run's waits whose event has come or whose time is up. Return whether any did.

    An event wins even if it is late: the run has not yet acted on its absence.
    """
    pending = Wait.objects.pending().filter(run_id=run.pk)
    taken = [_take_event(run, wait) for wait in pending.exclude(event_name="").order_by("pk")]
    overdue = pending.filter(due_at__lte=database_now()).update(outcome=Wait.Outcome.TIME)
    return any(taken) or bool(overdue)


def sessions_of(tenant: str, session_id: str) -> list[str]:
    """Return the session's id, and those of the conversations that were joined with its own."""
    own = Conversation.objects.filter(tenant=tenant, session_id=session_id)
    ids = [pk for pair in own.values_list("pk", "continued_in") for pk in pair if pk]
    joined = Conversation.objects.filter(Q(pk__in=ids) | Q(continued_in__in=ids), tenant=tenant)
    return list({session_id, *joined.values_list("session_id", flat=True)})


def _take_event(run: Run, wait: Wait) -> bool:
    is_for_run = Q(run=run.pk)
    if run.session_id:
        is_for_run |= Q(session_id__in=sessions_of(run.tenant, run.session_id), tenant=run.tenant)
    kept = Event.objects.kept().filter(is_for_run, name=wait.event_name).order_by("pk")
    # Whoever has one locked is giving it to a run, and will come to this one if need be.
    if (event := kept.select_for_update(skip_locked=True, no_key=True).only("pk").first()) is None:
        return False
    now = database_now()
    Event.objects.filter(pk=event.pk).update(run=run.pk, taken_at=now, matched_at=now)
    Wait.objects.filter(pk=wait.pk).update(outcome=Wait.Outcome.EVENT, event=event)
    return True
