"""The background job that probes a provider that is down, and lets runs go when it is back."""

import logging
from datetime import timedelta
from functools import partial

from django.db.models import F

from ...conf import get_settings
from ...db.clock import database_now
from ...db.transactions import release_locks_if_frozen, writes
from ...engine.support.values import clean_text
from ...models import ProviderOutage, Status
from ...notices.events import note_outage
from ...runtime.poller import IDLE_POLLS, Poller
from ...runtime.pools import outage_pool
from ..changes import announce_queued
from .circuits import Circuits, Report
from .parking import parked, release, touched_by_outages

logger = logging.getLogger("thena_django")

#: Probes are a quarter of the outage's age apart, within these bounds.
MIN_PROBE_SECONDS, MAX_PROBE_SECONDS = 1.0, 5.0
#: A provider that hangs makes each probe last.
MAX_PROBES = 3
#: Once it is back, twice as many runs go at each step.
STEP_SECONDS = 0.5
MAX_RELEASE = 1_000
#: A row outlives its last failure and its last parked run by this long.
LINGER_SECONDS = 60


def outage_poller(circuits: Circuits) -> Poller:
    poller = Poller("Probing providers", partial(_poll, circuits), rest=STEP_SECONDS / 2)
    circuits.on_news = poller.wake
    return poller


async def _poll(circuits: Circuits, poller: Poller) -> float:
    circuits.watched = await outage_pool(partial(_tend, circuits.take_reports()))
    return STEP_SECONDS / 2 if circuits.watched else get_settings().POLL_SECONDS * IDLE_POLLS


def _tend(reports: dict[str, Report]) -> set[str]:
    """Take the next step in each outage, and return their keys."""
    rows = ProviderOutage.objects.all()
    is_due = dict.fromkeys(rows.values_list("key", flat=True), False)
    if is_due:
        due = rows.filter(release_at__lte=database_now()).values_list("key", flat=True)
        is_due |= dict.fromkeys(due, True)
    # From the runs too: the worker that parked them may have died before its report.
    keys = set(parked().values_list("parked_on", flat=True).distinct())
    keys |= {key for key, report in reports.items() if report.has_failed} | set(is_due)
    for key in keys:
        if is_due.get(key, True) or key in reports:
            _step(key, reports.get(key, Report()))
    return keys


@writes
def _step(key: str, report: Report) -> None:
    release_locks_if_frozen(get_settings().LEASE_SECONDS)
    same = ProviderOutage.objects.filter(key=key)
    outage = same.select_for_update().annotate(now=database_now()).first()
    if outage is None:
        return _begin(key, report)
    now, waiting = outage.now, parked().filter(parked_on=key)
    was_down = outage.is_down
    _apply_report(outage, report)
    if outage.is_down != was_down:
        note_outage(outage)
    if report.has_failed or waiting.exists():
        outage.noticed_at = now
    elif now - outage.noticed_at > timedelta(seconds=LINGER_SECONDS):
        outage.delete()
        return None
    if outage.release_at <= now or (report.has_succeeded and outage.release_size == 1):
        pause = (_probe if outage.is_down else _release_more)(outage)
        outage.release_at = now + timedelta(seconds=pause)
    return outage.save()


def _begin(key: str, report: Report) -> None:
    now = database_now()
    reasons = parked().filter(parked_on=key).values_list("coded_queue_reason", flat=True)
    model = report.model or ((reason := reasons.first()) and reason["params"]["model"]) or ""
    columns = {
        "model": clean_text(model),
        "started_at": now,
        "noticed_at": now,
        "release_at": database_now(MIN_PROBE_SECONDS),
        "is_down": not report.has_succeeded,
    }
    row, is_new = ProviderOutage.objects.get_or_create(key=key, defaults=columns)
    if is_new and row.is_down:
        note_outage(row)
        logger.warning("Calls to the model %r are failing.", row.model)


def _apply_report(outage: ProviderOutage, report: Report) -> None:
    outage.model = clean_text(report.model) or outage.model
    if report.has_succeeded:
        if outage.is_down:
            logger.info("The model %r answers again.", outage.model)
        outage.is_down = False
    elif report.has_failed:
        outage.is_down = True
    if report.has_failed:  # Beside successes, it says that runs went too fast.
        outage.release_size = 1 if outage.is_down else max(2, outage.release_size // 4)


def _probe(outage: ProviderOutage) -> float:
    """Let one run try, and return the seconds until the next may.

    The runs take turns: one request may draw an error from a provider that is well.
    """
    # Not those that were let go and are still queued: no worker may be serving their workflow.
    trying = touched_by_outages().filter(parked_on=outage.key, status=Status.RUNNING)
    if trying[:MAX_PROBES].count() < MAX_PROBES:
        ready = parked().filter(parked_on=outage.key, probe_at__lte=database_now())
        announce_queued(release(ready.order_by("probe_at")[:1]))
    age = (outage.noticed_at - outage.started_at).total_seconds()
    return min(max(age / 4, MIN_PROBE_SECONDS), MAX_PROBE_SECONDS)


def _release_more(outage: ProviderOutage) -> float:
    ready = parked().filter(parked_on=outage.key, probe_at__lte=database_now())
    first = ready.order_by("-priority", F("is_awaited").desc(), "created_at")
    outage.release_size = max(2, outage.release_size)
    announce_queued(released := release(first[: outage.release_size]))
    if len(released) == outage.release_size:
        outage.release_size = min(outage.release_size * 2, MAX_RELEASE)
    return STEP_SECONDS
