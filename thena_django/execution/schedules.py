"""Starts the runs of `SCHEDULES`, once for each time however many workers there are."""

import logging
from datetime import UTC, datetime
from functools import partial

from ..conf import get_settings
from ..conf.schedules import ScheduleSettings
from ..db.clock import as_aware, as_stored, database_now
from ..db.transactions import give_up_waiting, release_locks_if_frozen, writes
from ..engine.definition.registry import registry
from ..engine.errors import DefinitionError, InvalidInput
from ..models import Schedule
from ..runtime.poller import Poller
from ..runtime.pools import schedule_pool
from .intake.enqueue import accept
from .intake.request import RunOptions, RunRequest, read_request

logger = logging.getLogger("thena_django")

#: With no schedule there is nothing to do until the settings change, as they may in a test.
IDLE_SECONDS = 60
#: For a conversation's lock. The next poll tries again.
LOCK_SECONDS = 2


def schedule_poller() -> Poller:
    return Poller("Starting recurring runs", Scheduler().poll)


class Scheduler:
    """One worker's view of the schedules. Between their times it makes no query."""

    def __init__(self) -> None:
        self._began_at = datetime.now(UTC)
        self._due_at: dict[str, datetime] = {}

    async def poll(self, poller: Poller) -> float | None:
        schedules, now = get_settings().SCHEDULES, datetime.now(UTC)
        failure: Exception | None = None
        for name, schedule in schedules.items():
            if self._due_at.get(name, now) <= now and schedule.WORKFLOW in registry:
                try:
                    serving = partial(serve, name, schedule, self._began_at)
                    self._due_at[name] = await schedule_pool(serving)
                except Exception as error:  # One that keeps failing must not hold up the others.
                    failure = error
        if failure:
            raise failure
        return None if schedules else IDLE_SECONDS


@writes
def serve(name: str, schedule: ScheduleSettings, known_since: datetime) -> datetime:
    """Start the schedule's run if one is due, and return when the next will be.

    Several times that were missed get one run. Those before `known_since` are made up for only if
    the schedule has not changed since it was last served.
    """
    release_locks_if_frozen(get_settings().LEASE_SECONDS)
    give_up_waiting(LOCK_SECONDS)
    terms, same = f"{schedule.CRON} {schedule.zone.key}", Schedule.objects.filter(name=name)
    new = Schedule(name=name, terms=terms, served_until=as_stored(known_since))
    Schedule.objects.bulk_create([new], ignore_conflicts=True)
    row = same.select_for_update().annotate(now=database_now()).get()
    since, now = (as_aware(moment).astimezone(UTC) for moment in (row.served_until, row.now))
    if row.terms != terms:
        since = max(since, known_since)
    if due := schedule.last_between(since, now):
        _start(name, schedule, due, (now - due).total_seconds())
    same.update(terms=terms, served_until=as_stored(until := max(since, now)))
    return schedule.first_after(until)


def request_for(name: str, schedule: ScheduleSettings, due: datetime | None = None) -> RunRequest:
    options = RunOptions(
        data=schedule.DATA, tenant=schedule.TENANT, session_id=schedule.SESSION_ID, from_site=True
    )
    message = schedule.MESSAGE or f"It is time for the recurring run {name!r}."
    return read_request(schedule.WORKFLOW, message, options, due)


def _start(name: str, schedule: ScheduleSettings, due: datetime, delay: float) -> None:
    if schedule.MAX_DELAY_SECONDS and delay > schedule.MAX_DELAY_SECONDS:
        logger.warning("The schedule %r skips %s, which is past its MAX_DELAY_SECONDS.", name, due)
        return
    try:
        accept(request_for(name, schedule, due))
    except (InvalidInput, DefinitionError) as error:
        logger.error("The schedule %r skips %s: %s", name, due, error)
