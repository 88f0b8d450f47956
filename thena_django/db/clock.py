"""Time as the database tells it, so that workers whose clocks differ still agree."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db import connection, models
from django.db.models.expressions import Combinable, RawSQL
from django.db.models.functions import Now
from django.utils import timezone

from .django_internals import as_sqlite_time


@dataclass(frozen=True)
class _SQLiteNow:
    """The present time as a query parameter for SQLite, whose own clock ignores USE_TZ.

    The time is read when the statement runs, so that a compiled query does not keep an old one.
    """

    offset: timedelta

    def __conform__(self, protocol: object) -> str:
        return as_sqlite_time(timezone.now() + self.offset)


def database_now(plus_seconds: float = 0) -> Combinable:
    offset = timedelta(seconds=plus_seconds)
    if connection.vendor == "sqlite":
        return RawSQL("%s", [_SQLiteNow(offset)], models.DateTimeField())
    return Now() + offset if offset else Now()


def as_stored(moment: datetime) -> datetime:
    """`moment` as this site stores times: aware or naive, by USE_TZ."""
    if settings.USE_TZ:
        return as_aware(moment)
    if timezone.is_naive(moment):
        return moment
    return timezone.make_naive(moment, timezone.get_default_timezone())


def as_aware(moment: datetime) -> datetime:
    if timezone.is_aware(moment):
        return moment
    return timezone.make_aware(moment, timezone.get_default_timezone())
