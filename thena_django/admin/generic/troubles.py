"""What is delaying contacts' answers, as the dashboard and the inbox tell it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Min, QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from ...execution import queue
from ...execution.outages.parking import parked
from ...execution.worker.health import late_sends, outages
from ...models import OutboundMessage, ProviderOutage, Run, Worker
from ...models.access import is_restricted, visible_to
from . import display

#: A due run that is older shows that the workers are not keeping up.
LONG_WAIT = timedelta(minutes=1)


@dataclass(frozen=True)
class Trouble:
    key: str
    text: str
    #: The list that shows more, or "".
    url: str
    #: The status whose colour it takes.
    look: str = "waiting"


def troubles(request: HttpRequest) -> list[Trouble]:
    """Return those that touch what this user may reach."""
    kinds = (_outages, _stuck_workers, _long_wait, _late_sends)
    return [trouble for kind in kinds for trouble in kind(request)]


def troubles_state(request: HttpRequest) -> list[str]:
    return [trouble.text for trouble in troubles(request)]


def _list_url(request: HttpRequest, model: Any, query: str) -> str:
    return (url := display.page_url(request, model)) and f"{url}?{query}"


def visible_outages(user: Any) -> QuerySet[ProviderOutage]:
    if is_restricted(user) and not user.has_perm("thena_django.view_worker"):
        # The provider may be another tenant's own.
        return outages().filter(key__in=visible_to(user, parked()).values("parked_on"))
    return outages()


def _outages(request: HttpRequest) -> Iterator[Trouble]:
    for outage in visible_outages(request.user):
        text = _("The model %(model)s has been failing for %(time)s.")
        names = {"model": outage.model, "time": _minutes(timezone.now() - outage.started_at)}
        yield Trouble(outage.key, text % names, "", "failed")
    if number := visible_to(request.user, parked()).count():
        text = ngettext(
            "%s run is parked, and goes on when its model is back.",
            "%s runs are parked, and go on when their model is back.",
            number,
        )
        url = _list_url(request, Run, "status=parked")
        yield Trouble("parked", text % display.count(number), url)


def _stuck_workers(request: HttpRequest) -> Iterator[Trouble]:
    workers = list(Worker.objects.alive().values_list("is_healthy", "stuck_threads"))
    url = display.page_url(request, Worker)
    if number := sum(not is_healthy for is_healthy, _threads in workers):
        text = ngettext(
            "%s worker is stuck: it has run out of threads, or its event loop is blocked.",
            "%s workers are stuck: they have run out of threads, or their event loop is blocked.",
            number,
        )
        yield Trouble("workers", text % display.count(number), url, "failed")
    if number := sum(threads for _is_healthy, threads in workers):
        text = ngettext(
            "%s thread is stuck in a call that has not returned.",
            "%s threads are stuck in calls that have not returned.",
            number,
        )
        yield Trouble("threads", text % display.count(number), url)


def _long_wait(request: HttpRequest) -> Iterator[Trouble]:
    due = visible_to(request.user, queue.due())
    if age := _age(due.filter(due_at__lt=timezone.now() - LONG_WAIT), "due_at"):
        text = _("The oldest queued run has been due for %s.") % _minutes(age)
        yield Trouble("queue", text, _list_url(request, Run, "status=queued"))


def _late_sends(request: HttpRequest) -> Iterator[Trouble]:
    late = visible_to(request.user, late_sends())
    if age := _age(late, "created_at"):
        text = ngettext(
            "%(count)s message has not left yet, after %(time)s.",
            "%(count)s messages have not left yet, the oldest after %(time)s.",
            number := late.count(),
        )
        names = {"count": display.count(number), "time": _minutes(age)}
        yield Trouble("sends", text % names, _list_url(request, OutboundMessage, "problem=late"))


def _age(rows: QuerySet[Any], column: str) -> timedelta | None:
    since = rows.aggregate(since=Min(column))["since"]
    return timezone.now() - since if since else None


def _minutes(age: timedelta) -> str:
    """To the minute, so that an open page is not fetched again each second."""
    minutes = int(age.total_seconds() // 60)
    return display.duration(minutes * 60) if minutes else _("less than a minute")
