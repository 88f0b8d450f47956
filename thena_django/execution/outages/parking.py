"""Parks runs and lets them go. A parked run is queued, and falls due when its patience ends."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import F, QuerySet
from django.db.models.functions import Coalesce, Greatest, Least

from ...db.clock import database_now
from ...engine.errors import ProviderDown
from ...engine.support.values import clean_text
from ...engine.wording import Code, with_code
from ...models import Run, Status

#: A run that failed by itself tries again after a quarter of its wait so far, within these bounds.
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 1, 10


@dataclass(frozen=True)
class Parking:
    """The outage that an attempt ended on."""

    down: ProviderDown
    patience: float
    #: When the run was first parked, if this is the same outage.
    since: datetime | None

    def columns(self, now: datetime) -> dict[str, Any]:
        down, since, pause = self.down, self.since or now, 0.0
        if down.retry_after is not None:
            pause = (now - since).total_seconds() / 4
            pause = max(down.retry_after, min(max(pause, MIN_RETRY_SECONDS), MAX_RETRY_SECONDS))
        reason = Code.PROVIDER_DOWN(model=clean_text(down.model), error=clean_text(down.problem))
        return with_code("queue_reason", reason) | {
            "parked_on": down.key,
            "parked_at": since,
            "probe_at": now + timedelta(seconds=min(pause, self.patience)),
            "due_at": since + timedelta(seconds=self.patience),
        }


def touched_by_outages() -> QuerySet[Run]:
    """The runs that are parked, and those that were let go and whose attempt has not ended."""
    return Run.objects.filter(finished_at=None, parked_at__isnull=False)


def parked() -> QuerySet[Run]:
    return touched_by_outages().filter(status=Status.QUEUED, due_at__gt=database_now())


def release(runs: QuerySet[Run]) -> list[Run]:
    """Give parked runs their place in the queue again, and return them. A locked one stays."""
    locked = list(runs.select_for_update(skip_locked=True, no_key=True).only("status"))
    first_due = Greatest("created_at", Coalesce("run_at", "created_at"))
    Run.objects.filter(pk__in=[run.pk for run in locked]).update(
        due_at=Least(first_due, database_now()), revision=F("revision") + 1
    )
    return locked
