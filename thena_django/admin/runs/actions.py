"""Abort, Stop, Wake, Retry and Delete."""

from typing import Any

from django.db.models import Exists, OuterRef, Q
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from ...audit import actions
from ...models import Message, Run, Status, Wait
from ..generic.actions import Action, Outcome
from ..generic.deletion import delete_action


def _abort(run: Run, reason: str, user: Any) -> Outcome:
    if actions.abort(user, run, reason):
        return Outcome(True, _("Aborted."))
    return _too_late(run)


def _stop(run: Run, reason: str, user: Any) -> Outcome:
    if not actions.stop(user, run, reason):
        return _too_late(run)
    run.refresh_from_db(fields=["status"])
    return Outcome(True, _("Stopped.") if run.is_finished else _("It will stop after this turn."))


def _retry(run: Run, reason: str, user: Any) -> Outcome:
    if actions.retry(user, run):
        return Outcome(True, _("Queued again. It goes on from its last good position."))
    return Outcome(False, _("Nothing changed: only a failed run can be retried."))


def _wake(run: Run, reason: str, user: Any) -> Outcome:
    if actions.wake(user, run):
        return Outcome(True, _("Woken. It goes on now."))
    return Outcome(False, _("Nothing changed: it is neither sleeping nor waiting for an event."))


def moved_on(runs: list[Run]) -> list[Run]:
    """Return the failed runs after which something was said that is not of these runs."""
    ids, same = [run.pk for run in runs], Q(conversation=OuterRef("conversation"))
    later_runs = Run.objects.filter(same, number__gt=OuterRef("number")).exclude(pk__in=ids)
    # By staff, or the site.
    said = Message.objects.for_contact().filter(same, run=None, exchange__gt=OuterRef("exchange"))
    has_more = Exists(later_runs.exclude(exchange=None, run_at__isnull=False)) | Exists(said)
    failed = Run.objects.filter(has_more, pk__in=ids, status=Status.FAILED)
    found = set(failed.values_list("pk", flat=True))
    return [run for run in runs if run.pk in found]


def _warn_of_moved_on(request: HttpRequest, runs: list[Run]) -> str:
    if not (found := moved_on(runs)):
        return ""
    return render_to_string("admin/thena_django/parts/moved_on.html", {"runs": found}, request)


def _too_late(run: Run) -> Outcome:
    run.refresh_from_db(fields=["status", "abort_requested_at"])
    if run.is_finished:
        return Outcome(False, _("Nothing changed: it had ended (%s).") % run.get_status_display())
    if run.abort_requested_at:
        return Outcome(False, _("Nothing changed: it is already being aborted."))
    return Outcome(False, _("Nothing changed: it is already stopping."))


_FOR_THE_RECORD = gettext_lazy("It is kept with the run. The contact does not see it.")

ABORT = Action(
    name="abort",
    permission="abort",
    label=gettext_lazy("Abort"),
    list_label=gettext_lazy("Abort selected %(verbose_name_plural)s"),
    icon="ban",
    explanation=gettext_lazy(
        "Cuts the run at once, even mid-sentence. What tools have done is not undone."
    ),
    perform=_abort,
    applies_to=Q(finished_at=None),
    reason_help=_FOR_THE_RECORD,
    look="danger",
)
STOP = Action(
    name="stop",
    permission="stop",
    label=gettext_lazy("Stop"),
    list_label=gettext_lazy("Stop selected %(verbose_name_plural)s"),
    icon="square",
    explanation=gettext_lazy(
        "Lets the turn in flight finish, keeps its output and skips the rest."
    ),
    perform=_stop,
    applies_to=Q(finished_at=None),
    reason_help=_FOR_THE_RECORD,
)
WAKE = Action(
    name="wake",
    permission="wake",
    label=gettext_lazy("Wake"),
    list_label=gettext_lazy("Wake selected %(verbose_name_plural)s"),
    icon="wait",
    explanation=gettext_lazy(
        "Ends its sleep now. A wait for an event ends as if its time were up, without the event."
    ),
    perform=_wake,
    applies_to=Q(Exists(Wait.objects.pending().filter(run=OuterRef("pk")))),
)
RETRY = Action(
    name="retry",
    permission="retry",
    label=gettext_lazy("Retry"),
    list_label=gettext_lazy("Retry selected %(verbose_name_plural)s"),
    icon="retry",
    explanation=gettext_lazy(
        "Goes on from the last good position. Finished calls are not repeated."
    ),
    perform=_retry,
    applies_to=Q(status=Status.FAILED),
    order=("created_at", "number"),
    caveat=_warn_of_moved_on,
)
DELETE = delete_action(
    gettext_lazy(
        "Deletes each run with its messages, steps, approvals and memory, for good. "
        "A run in flight is cut."
    ),
)


def actions_for(run: Run) -> list[Action]:
    """Return the actions that would change this run."""
    if run.is_finished:
        return [RETRY] if run.status == Status.FAILED else []
    if run.abort_requested_at:
        return []
    if run.stop_requested_at:
        return [ABORT]
    return [WAKE, STOP, ABORT] if run.pending_waits else [STOP, ABORT]
