"""The spans of time that the dashboard and the run list offer."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from ...db.clock import as_aware

_TIME = pgettext_lazy("format of a chart's times", "H:i")
_DAY = pgettext_lazy("format of a chart's days", "j M")
_BOTH = pgettext_lazy("format of a time this year", "j M, H:i")


@dataclass(frozen=True)
class Period:
    label: Any
    step: timedelta
    steps: int
    #: Date formats, for the axis and for naming one bar.
    axis_format: Any
    bar_format: Any

    @property
    def length(self) -> timedelta:
        return self.step * self.steps

    def starts(self) -> list[datetime]:
        """Where each bar begins, at round times of the viewer's day. The last one is under way."""
        now = timezone.localtime(as_aware(timezone.now()))
        midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
        last = midnight + (now - midnight) // self.step * self.step
        if self.step <= timedelta(hours=1):  # By the real clock, across a change to summer time.
            last = last.replace(fold=now.fold).astimezone(UTC)
        return [timezone.localtime(last - self.step * n) for n in reversed(range(self.steps))]


PERIODS = {
    "hour": Period(_("Last hour"), timedelta(minutes=2), 30, _TIME, _TIME),
    "day": Period(_("Last 24 hours"), timedelta(hours=1), 24, _TIME, _BOTH),
    "week": Period(_("Last 7 days"), timedelta(hours=6), 28, _DAY, _BOTH),
    "month": Period(_("Last 30 days"), timedelta(days=1), 30, _DAY, _DAY),
}
