"""`THENA["SCHEDULES"]`: runs that recur by a cron expression."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from django.conf import settings
from pydantic import Field, PositiveFloat, field_validator

from .section import Section

MAX_NAME_LENGTH = 100
ScheduleName = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]


class ScheduleSettings(Section):
    WORKFLOW: str
    CRON: str = Field(max_length=200)
    #: By default the site's.
    TIME_ZONE: str = ""
    MESSAGE: str = ""
    DATA: dict[str, Any] = Field(default={}, repr=False)
    TENANT: str = ""
    SESSION_ID: str = ""
    #: A time that no worker saw for longer than this is skipped. With None it is made up for.
    MAX_DELAY_SECONDS: PositiveFloat | None = None

    @field_validator("CRON")
    @classmethod
    def _can_come(cls, expression: str) -> str:
        try:
            next(CronSim(expression, datetime.now(UTC)))
        except CronSimError as error:
            raise ValueError(
                f"{error} in {expression!r}. Write minute, hour, day, month and weekday, "
                "as in '30 8 * * MON-FRI'."
            ) from None
        except StopIteration:
            raise ValueError(f"{expression!r} never comes.") from None
        return expression

    @field_validator("TIME_ZONE")
    @classmethod
    def _is_known(cls, name: str) -> str:
        try:
            return name and ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError(
                f"There is no time zone {name!r}. Write one such as 'America/Sao_Paulo'."
            ) from None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.TIME_ZONE or settings.TIME_ZONE)

    def first_after(self, moment: datetime) -> datetime:
        times = (each.astimezone(UTC) for each in CronSim(self.CRON, moment.astimezone(self.zone)))
        # In the second pass of an hour that the clocks repeat, it offers the first pass's time.
        return next(each for each in times if each > moment)

    def last_between(self, since: datetime, until: datetime) -> datetime | None:
        """Its latest time that is after `since` and not after `until`."""
        if (last := self.first_after(since)) > until:
            return None
        # Forwards, so that it agrees with `first_after` where the clocks change; but from near the
        # end, as workers may have been away for months.
        for span in (timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)):
            if last < (near := self.first_after(until - span)) <= until:
                last = near
                break
        while last < (following := self.first_after(last)) <= until:
            last = following
        return last
