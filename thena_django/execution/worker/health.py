"""What is keeping contacts from their answers, if anything is."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Min, QuerySet
from django.utils import timezone

from ...models import OutboundMessage, ProviderOutage, Worker
from .. import queue
from ..outages.parking import parked

#: A send that is older has failed a few times, or waits behind one that has.
LATE_SEND = timedelta(seconds=30)


@dataclass(frozen=True)
class DownProvider:
    model: str
    since: datetime
    parked: int


@dataclass(frozen=True)
class Health:
    #: Workers that are alive and not leaving.
    workers: int
    #: Runs that are due and not claimed.
    queued: int
    oldest_queued_seconds: float
    #: Workflows with a due run that no live worker knows.
    unserved_workflows: list[str]
    providers_down: list[DownProvider]
    parked: int
    stuck_threads: int
    #: The names of live workers that have run out of threads, or whose event loop is blocked.
    unhealthy_workers: list[str]
    late_sends: int
    oldest_unsent_seconds: float

    @property
    def is_ok(self) -> bool:
        """Whether the workers are well. Restarting one would not bring a provider back."""
        return self.workers > 0 and not (self.unserved_workflows or self.unhealthy_workers)


def check_health() -> Health:
    workers = list(Worker.objects.alive().filter(is_draining=False).order_by("name"))
    served = {name for worker in workers for name in worker.workflows}
    due = list(queue.due().values("workflow").annotate(count=Count("pk"), since=Min("due_at")))
    parked_on = dict(parked().values_list("parked_on").annotate(Count("pk")))
    late = late_sends().aggregate(count=Count("pk"), since=Min("created_at"))
    return Health(
        workers=len(workers),
        queued=sum(row["count"] for row in due),
        oldest_queued_seconds=_age(min((row["since"] for row in due), default=None)),
        unserved_workflows=sorted({row["workflow"] for row in due} - served),
        providers_down=[
            DownProvider(outage.model, outage.started_at, parked_on.get(outage.key, 0))
            for outage in outages()
        ],
        parked=sum(parked_on.values()),
        stuck_threads=sum(worker.stuck_threads for worker in workers),
        unhealthy_workers=[worker.name for worker in workers if not worker.is_healthy],
        late_sends=late["count"],
        oldest_unsent_seconds=_age(late["since"]),
    )


def outages() -> QuerySet[ProviderOutage]:
    return ProviderOutage.objects.filter(is_down=True).order_by("started_at")


def late_sends() -> QuerySet[OutboundMessage]:
    return OutboundMessage.objects.unfinished().filter(created_at__lt=timezone.now() - LATE_SEND)


def _age(moment: datetime | None) -> float:
    return max(0.0, (timezone.now() - moment).total_seconds()) if moment else 0.0
