"""Looks for what only time brings about: an expiring approval, or a worker that is gone.

No transaction marks the moment. Each is raised once, however many processes look.
"""

from django.db.models import CharField, Exists, OuterRef, QuerySet, Value
from django.db.models.functions import Cast, Concat

from ..conf import get_settings
from ..db.clock import as_aware, database_now
from ..db.transactions import release_locks_if_frozen, writes
from ..models import Approval, InboundMessage, Notice, OutboundMessage, Run, Status, Worker
from . import kinds
from .events import approval_event
from .store import Event, is_wanted, raise_once

_AT_ONCE = 200


def pending_approvals() -> QuerySet[Approval]:
    return Approval.objects.filter(status=Approval.Status.PENDING, run__is_playground=False)


def expiring_approvals() -> QuerySet[Approval]:
    settings = get_settings()
    warning = min(settings.APPROVAL_WARNING_SECONDS, settings.APPROVAL_SECONDS / 2)
    return pending_approvals().filter(
        expires_at__gt=database_now(), expires_at__lte=database_now(warning)
    )


def stuck_workers() -> QuerySet[Worker]:
    return Worker.objects.alive().filter(is_healthy=False)


def unattended_work() -> str:
    """Name a piece of work that has waited a lease's time with no worker alive, or return ""."""
    if Worker.objects.alive().exists():
        return ""
    long_ago = database_now(-get_settings().LEASE_SECONDS)
    queued = Run.objects.filter(finished_at=None, status=Status.QUEUED, is_playground=False)
    for rows in (queued, InboundMessage.objects.all(), OutboundMessage.objects.all()):
        if oldest := rows.filter(due_at__lt=long_ago).order_by("due_at").only("pk").first():
            return f"{oldest._meta.model_name}:{oldest.pk}"
    return ""


def watch_approvals() -> None:
    if not is_wanted(kind := kinds.APPROVAL_EXPIRING):
        return
    key = Concat(Value(f"{kind.name}:"), Cast(OuterRef("pk"), CharField()))
    untold = expiring_approvals().exclude(Exists(Notice.objects.filter(key=key)))
    if ids := list(untold.values_list("pk", flat=True)[:_AT_ONCE]):
        _warn_of_expiry(ids)


@writes
def _warn_of_expiry(ids: list[int]) -> None:
    release_locks_if_frozen(get_settings().LEASE_SECONDS)
    # With the run's lock, so that an erasure sees the notice or has come first.
    rows = expiring_approvals().filter(pk__in=ids).select_related("run")
    for approval in rows.select_for_update(skip_locked=True, no_key=True, of=["run"]):
        event = approval_event(kinds.APPROVAL_EXPIRING, approval.run, approval)
        raise_once(f"{event.kind.name}:{approval.pk}", event)


def watch_workers() -> None:
    note_deaths(Worker.objects.dead())
    for worker in stuck_workers() if is_wanted(kinds.WORKER_STUCK) else ():
        event = Event(kinds.WORKER_STUCK, details={"worker": worker.name})
        _raise_unless_told(str(worker.pk), event)
    if is_wanted(kinds.WORKER_MISSING) and (work := unattended_work()):
        _raise_unless_told(work, Event(kinds.WORKER_MISSING))


def note_deaths(workers: QuerySet[Worker]) -> None:
    for worker in workers if is_wanted(kinds.WORKER_DIED) else ():
        heartbeat = as_aware(worker.heartbeat_at)
        details = {"worker": worker.name, "last_heartbeat": heartbeat.isoformat()}
        event = Event(kinds.WORKER_DIED, details=details)
        _raise_unless_told(f"{worker.pk}:{heartbeat.timestamp()}", event)


def _raise_unless_told(occasion: str, event: Event) -> None:
    # Read first: it is found at every look, and on SQLite a transaction takes the write lock.
    if not Notice.objects.filter(key=(key := f"{event.kind.name}:{occasion}")).exists():
        writes(raise_once)(key, event)
