"""What a sleeping run waits for, in words."""

from django.utils.html import format_html
from django.utils.translation import gettext as _

from ...models import Run, Wait
from ..generic.display import excerpt, moment


def describe_waits(run: Run) -> list[str]:
    return [_describe(wait) for wait in run.pending_waits]


def _describe(wait: Wait) -> str:
    if not wait.event_name:
        return format_html(_("Sleeps until {time}"), time=moment(wait.due_at))
    event = format_html("<bdi>{}</bdi>", excerpt(wait.event_name, 80))
    if wait.due_at is None:
        return format_html(_("Waits for “{event}”"), event=event)
    return format_html(_("Waits for “{event}” until {time}"), event=event, time=moment(wait.due_at))
