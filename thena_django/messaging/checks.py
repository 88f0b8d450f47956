"""System checks for `THENA["INBOXES"]`."""

from collections.abc import Iterator
from typing import Any

from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.urls import NoReverseMatch, reverse

from ..conf import get_settings
from ..engine.errors import DefinitionError, InvalidInput
from ..execution.intake.request import read_request
from ..execution.outages.circuits import outage_wait
from ..transports.inboxes import Inbox, get_inbox, inbox_names


@checks.register("thena_django")
def check_inboxes(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        names = inbox_names()
    except ImproperlyConfigured:
        return []  # The check of the settings as a whole reports this.
    return [problem for name in names for problem in _problems_of(name)]


@checks.register("thena_django", deploy=True)
def check_outage_wait(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        inboxes = get_settings().INBOXES
    except ImproperlyConfigured:
        return []
    return [
        checks.Warning(
            f"The inbox {name!r} does not wait out an outage of its model: each message that "
            "arrives during one gets an apology, and no answer.",
            hint="Set THENA['OUTAGE_WAIT_SECONDS'] = 900, or the same key of the inbox.",
            id="thena_django.W202",
        )
        for name, inbox in inboxes.items()
        if not all(
            outage_wait(workflow or inbox.WORKFLOW, name)
            for workflow in [None, *(number.WORKFLOW for number in inbox.NUMBERS.values())]
        )
    ]


def _problems_of(name: str) -> Iterator[checks.CheckMessage]:
    key = f"THENA['INBOXES'][{name!r}]"
    try:
        inbox = get_inbox(name)
    except ImproperlyConfigured as error:
        yield checks.Error(str(error), id="thena_django.E201")
        return
    for problem in inbox.transport.check():
        yield checks.Error(
            f"{key}['OPTIONS']: {problem}",
            hint="Without its secrets an inbox refuses every webhook and can send nothing.",
            id="thena_django.E202",
        )
    for problem in dict.fromkeys(_workflow_problems(inbox)):
        yield checks.Error(f"{key} cannot start its workflow. {problem}", id="thena_django.E203")
    for problem in inbox.transcriber.check() if inbox.transcriber else ():
        yield checks.Error(f"{key}['TRANSCRIBER']['OPTIONS']: {problem}", id="thena_django.E204")
    try:
        reverse("thena_django:webhook", args=[name])
    except (NoReverseMatch, AttributeError):  # The latter when there is no ROOT_URLCONF.
        yield checks.Warning(
            f"The inbox {name!r} has no webhook URL, so no message can reach it.",
            hint='Add path("thena/", include("thena_django.urls")) to urlpatterns.',
            id="thena_django.W201",
        )


def _workflow_problems(inbox: Inbox) -> Iterator[str]:
    for settings in (inbox.settings, *map(inbox.for_number, inbox.settings.NUMBERS)):
        try:
            read_request(settings.WORKFLOW, "?", {"data": settings.DATA})
        except InvalidInput as error:
            yield str(error)
        except DefinitionError:
            continue  # The check of the workflows reports this.
