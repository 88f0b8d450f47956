"""Approve and Reject, and the buttons that a user is offered for a request."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import Q
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.safestring import SafeString
from django.utils.translation import gettext, pgettext
from django.utils.translation import gettext_lazy as _

from ...audit import actions
from ...execution.approvals.edits import editable_names, find_tool
from ...models import Approval
from ..generic import display
from ..generic.actions import Action, Outcome, buttons
from ..generic.icons import icon

PENDING = Q(status=Approval.Status.PENDING)


def approve(approval: Approval, user: Any, changes: dict[str, Any] | None = None) -> Outcome:
    done = gettext("Approved with changes.") if changes else gettext("Approved.")
    return _decide(approval, partial(actions.approve, user, approval, changes), done)


def _reject(approval: Approval, reason: str, user: Any) -> Outcome:
    return _decide(approval, partial(actions.reject, user, approval, reason), gettext("Rejected."))


def _decide(approval: Approval, act: Callable[[], bool], done: str) -> Outcome:
    try:
        if act():
            return Outcome(True, done)
    except PermissionDenied:  # Said of the row, so that the others of a selection go on.
        return Outcome(False, permission_needed(approval))
    approval.refresh_from_db(fields=["status", "reason"])
    return Outcome(False, gettext("Nothing changed: it had been settled (%s).") % approval.label)


def permission_needed(approval: Approval) -> str:
    return gettext("Deciding this takes the permission %s.") % approval.permission


APPROVE = Action(
    name="approve",
    permission="decide",
    label=_("Approve"),
    list_label=_("Approve selected %(verbose_name_plural)s"),
    icon="tick",
    explanation=_("The tool is called with these arguments, and the run goes on."),
    perform=lambda approval, reason, user: approve(approval, user),
    applies_to=PENDING,
    look="primary",
)
REJECT = Action(
    name="reject",
    permission="decide",
    label=_("Reject"),
    list_label=_("Reject selected %(verbose_name_plural)s"),
    icon="cross",
    explanation=_("The tool is not called. The run goes on, and the model is told why."),
    perform=_reject,
    applies_to=PENDING,
    reason_help=_("The model reads it, and may pass it on to the contact."),
)


def decision_buttons(
    request: HttpRequest, approval: Approval, about: str, form: str = ""
) -> SafeString:
    """Render the buttons of a pending request, if this user may decide it."""
    may_decide = request.user.has_perm("thena_django.decide_approval")
    if not (approval.is_pending and may_decide and approval.may_be_decided_by(request.user)):
        return SafeString()
    found = buttons(request, (APPROVE, REJECT), approval, about, form)
    url = display.admin_url(request, Approval, "edit", approval.pk)
    if not (url and (tool := find_tool(approval)) and editable_names(tool)):
        return found
    label = pgettext("verb", "Edit")
    return format_html(
        '{}<a class="thena-button" href="{}?{}" data-key="edit" aria-label="{}: {}">{}{}</a>',
        *(found, url, urlencode({"next": request.get_full_path()})),
        *(label, about, icon("function"), label),
    )
