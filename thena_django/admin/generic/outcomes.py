"""What became of a step that gave no result: refused, never begun, or cut while it worked."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import Q
from django.utils.html import format_html
from django.utils.translation import gettext as _

from ...models import Approval, Status, Step
from .display import excerpt, moment, translated

#: A run's id and the id of one of its tool calls.
CallKey = tuple[UUID | None, str]

_REFUSED = (Approval.Status.REJECTED, Approval.Status.EXPIRED, Approval.Status.CANCELLED)
_CUT = (Step.Status.ABORTED, Step.Status.CANCELLED)


@dataclass(frozen=True)
class Explanation:
    #: The status whose colour it takes, and its icon.
    look: str
    shape: str
    label: str
    note: str = ""
    late_result: str | None = None


def explain_calls(calls: Collection[CallKey]) -> dict[CallKey, Explanation | None]:
    """Explain these tool calls, in two queries at most."""
    steps = Step.objects.filter(_among(calls)).defer("input", "output", "meta", "failed_attempts")
    by_call: dict[CallKey, Step] = {(step.run_id, step.call_id): step for step in steps}
    refusals = find_refusals(calls)
    return {call: explain(by_call.get(call), refusals.get(call)) for call in calls}


def find_refusals(calls: Collection[CallKey]) -> dict[CallKey, Approval]:
    refused = Approval.objects.filter(_among(calls), status__in=_REFUSED)
    return {(each.run_id, each.call_id): each for each in refused.select_related("decided_by")}


def _among(calls: Collection[CallKey]) -> Q:
    return Q(run__in={run for run, _ in calls if run}, call_id__in={call for _, call in calls})


def explain(step: Step | None, refusal: Approval | None) -> Explanation | None:
    """Return None if the step's own status and error say it all."""
    if refusal:
        return _refused(refusal)
    # Rows from before there were outcomes have only their status.
    if step is None or not (step.outcome or step.status in _CUT):
        return None
    label = step.get_outcome_display() or step.get_status_display()
    if step.kind not in (Step.Kind.TOOL, Step.Kind.FUNCTION):
        return Explanation(Status.WAITING, "alert", label) if step.outcome else None
    if step.outcome == Step.Outcome.OVER_BUDGET:
        return _not_made(_("The budget for tool calls was spent."))
    if step.outcome == Step.Outcome.NO_THREAD:
        return _not_made(_("Every thread for tools was stuck, so it never began."))
    is_uncounted = step.kind == Step.Kind.TOOL and not step.tool_calls
    if step.outcome == Step.Outcome.NOT_MADE or is_uncounted:
        return never_began()
    if not (late := step.late_result):
        note = _("It had begun, so it may have taken effect. Check before repeating it.")
        return Explanation(Status.WAITING, "alert", label, note)
    if late["is_error"]:
        note = _("It ended with an error at {}, perhaps after taking effect. The run was not told.")
    else:
        note = _("It finished all the same, at {}. The run did not get its result.")
    at = moment(datetime.fromisoformat(late["ended_at"]))
    return Explanation(Status.WAITING, "alert", label, format_html(note, at), late["text"])


def never_began() -> Explanation:
    return _not_made(_("It never began, so it had no effect."))


def _not_made(why: str) -> Explanation:
    return Explanation("cancelled", "cancelled", _("Not made"), why)


def _refused(approval: Approval) -> Explanation:
    why = excerpt(translated(approval.reason, approval.coded_reason), 300)
    if approval.status != Approval.Status.REJECTED or approval.is_withdrawn:
        return _not_made(why or _("The run ended before anyone decided."))
    if approval.decided_by:
        who = _("Rejected by %s") % approval.decided_by
        why = f"{who}: {why}" if why else who
    return Explanation(Status.ABORTED, "cross", approval.get_status_display(), why)
