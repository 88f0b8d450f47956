"""Whether queued runs have a worker to take them."""

from dataclasses import dataclass

from django.db.models import Count, Min
from django.utils import timezone

from ...models import Worker
from .. import queue


@dataclass(frozen=True)
class Health:
    #: Workers that are alive and not leaving.
    workers: int
    #: Runs that are due and not claimed.
    queued: int
    oldest_queued_seconds: float
    #: Workflows with a due run that no live worker knows.
    unserved_workflows: list[str]

    @property
    def is_ok(self) -> bool:
        return self.workers > 0 and not self.unserved_workflows


def check_health() -> Health:
    known = list(Worker.objects.alive().filter(is_draining=False).values_list("workflows"))
    served = {name for (workflows,) in known for name in workflows}
    due = list(queue.due().values("workflow").annotate(count=Count("pk"), since=Min("due_at")))
    now = timezone.now()
    return Health(
        workers=len(known),
        queued=sum(row["count"] for row in due),
        oldest_queued_seconds=max([0.0, *((now - row["since"]).total_seconds() for row in due)]),
        unserved_workflows=sorted({row["workflow"] for row in due} - served),
    )
