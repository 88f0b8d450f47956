"""Gathers due deliveries into batches, each of one destination and kind, and records their fate.

A batch is leased while it is sent, so after a crash it goes again, under the same id.
"""

import logging
import random
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID, uuid4

from django.db.models import Max

from ..conf import get_settings
from ..conf.notices import DestinationSettings
from ..db.clock import database_now
from ..db.transactions import release_locks_if_frozen, take_advisory_lock, writes
from ..models import Notice, NoticeDelivery
from ..models.desk.notice_delivery import NoticeDeliveryQuerySet
from .kinds import Kind, kind_named

logger = logging.getLogger("thena_django")

#: A message lists so many notices, and counts the rest.
MAX_LISTED = 50
MAX_GATHERED = 20_000
PATIENCE_SECONDS = 30
#: Between attempts: a little over three days in all.
RETRY_SECONDS = (5, 30, 120, 600, 1_800, *(hours * 3_600 for hours in (2, 5, 10, 14, 20, 24)))
_LOCK = int.from_bytes(b"thena.no")


@dataclass(frozen=True, kw_only=True)
class Batch:
    id: UUID
    name: str
    destination: DestinationSettings
    kind: Kind
    attempt: int
    count: int
    listed: list[Notice]


@dataclass(frozen=True)
class Failure:
    error: str
    #: What the receiver asked for.
    retry_after: float = 0
    is_final: bool = False


def claim(room: Mapping[str, int]) -> list[Batch]:
    """Lease up to so many batches for each destination."""
    has_room = [name for name, limit in room.items() if limit > 0]
    is_any_due = NoticeDelivery.objects.due().filter(destination__in=has_room).exists()
    return _claim(room) if is_any_due else []


@writes
def _claim(room: Mapping[str, int]) -> list[Batch]:
    release_locks_if_frozen(get_settings().LEASE_SECONDS)
    # Two processes that gathered at once would make two messages of one storm.
    if not take_advisory_lock(_LOCK, wait=False):
        return []
    claimed: list[Batch] = []
    for name, limit in room.items():
        due = NoticeDelivery.objects.due().filter(destination=name)
        full = len(claimed) + limit
        while len(claimed) < full and (first := due.order_by("due_at").first()):
            if batch := _lease(first, due.filter(kind=first.kind, batch=first.batch)):
                claimed.append(batch)
    return claimed


def _lease(first: NoticeDelivery, rows: NoticeDeliveryQuerySet) -> Batch | None:
    """Lease a batch of these rows, or else leave them no longer due."""
    destination, kind = get_settings().NOTICES[first.destination], kind_named(first.kind)
    if destination.EMAIL and kind.settled:
        settled = Notice.objects.filter(kind.settled(), pk__in=rows.values("notice"))
        rows.filter(notice__in=settled).skip()
    if (batch_id := first.batch or _gather(first, rows, destination, kind)) is None:
        return None
    members = NoticeDelivery.objects.unfinished().filter(batch=batch_id)
    if not (count := members.start_sending(PATIENCE_SECONDS * 2)):
        return None
    notices = Notice.objects.filter(pk__in=members.values("notice")).order_by("pk")
    if destination.INCLUDE_TEXT:
        notices = notices.select_related("conversation", "run")
    return Batch(
        id=batch_id,
        name=first.destination,
        destination=destination,
        kind=kind,
        attempt=first.attempts + 1,
        count=count,
        listed=list(notices[:MAX_LISTED]),
    )


def _gather(
    first: NoticeDelivery,
    rows: NoticeDeliveryQuerySet,
    destination: DestinationSettings,
    kind: Kind,
) -> UUID | None:
    """Put the rows in a new batch, or put them off if the last of their kind is too recent."""
    is_feed = kind.is_routine and not destination.EMAIL
    if pause := 0 if is_feed else destination.GATHER_SECONDS:
        recent = NoticeDelivery.objects.filter(
            destination=first.destination, kind=first.kind, batched_at__gt=database_now(-pause)
        )
        if last := recent.aggregate(last=Max("batched_at"))["last"]:
            rows.update(due_at=last + timedelta(seconds=pause))
            return None
    chosen = rows.order_by("due_at", "pk").values("pk")[: MAX_LISTED if is_feed else MAX_GATHERED]
    NoticeDelivery.objects.filter(pk__in=chosen).put_in_batch(batch_id := uuid4())
    return batch_id


@writes
def record_outcome(batch: Batch, failure: Failure | None) -> None:
    members = NoticeDelivery.objects.unfinished().filter(batch=batch.id)
    if failure is None:
        members.mark_delivered()
        return
    this_attempt = members.filter(attempts=batch.attempt)
    if is_final := failure.is_final or batch.attempt > len(RETRY_SECONDS):
        this_attempt.fail(failure.error)
    else:
        wait = RETRY_SECONDS[batch.attempt - 1] * random.uniform(1, 1.25)
        this_attempt.retry(failure.error, max(wait, min(failure.retry_after, RETRY_SECONDS[-1])))
    logger.log(
        logging.ERROR if is_final else logging.WARNING,
        "A notice (%s) did not reach %r, and is %s. %s",
        *(batch.kind.name, batch.name, "given up" if is_final else "tried again", failure.error),
    )
