"""The page on which staff change a call's arguments, and approve it so."""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from ...engine.errors import InvalidArguments, InvalidInput, UnknownApproval, UnknownRun
from ...execution.approvals.edits import find_tool
from ..generic.actions import ActionAdmin, Outcome, report, return_url
from ..generic.display import translated
from ..generic.forms import posted
from .actions import APPROVE, approve
from .cards import card_of, shown
from .form import ArgumentsForm


def edit_view(model_admin: ActionAdmin, request: HttpRequest, object_id: str) -> HttpResponse:
    if not model_admin.may(request, APPROVE):
        raise PermissionDenied
    approval = model_admin.get_object(request, object_id)
    if not approval.may_be_decided_by(request.user):
        raise PermissionDenied
    back = return_url(request, model_admin)

    def leave(outcome: Outcome) -> HttpResponse:
        level = messages.SUCCESS if outcome.is_done else messages.WARNING
        about = approval.run.contact_label or approval.run
        return report(request, level, f"{about}, {approval.tool}: {outcome.text}", back)

    if not approval.is_pending:
        return leave(
            Outcome(False, _("Nothing changed: it had been settled (%s).") % approval.label)
        )
    if (tool := find_tool(approval)) is None:
        return leave(
            Outcome(False, _("This site no longer has that tool, so it cannot be edited."))
        )
    form = ArgumentsForm(posted(request), tool, shown(approval.arguments))
    if form.is_valid():
        try:
            return leave(approve(approval, request.user, form.changes))
        except InvalidArguments as error:
            form.add_problems(error)
        except InvalidInput as error:
            form.add_error(None, translated(error))
        except (UnknownRun, UnknownApproval):
            return leave(Outcome(False, _("It no longer exists.")))
    context = {"card": card_of(request, approval), "form": form, "back_url": back}
    title = _("Edit and approve")
    return model_admin.render_page(request, "admin/thena_django/approval_edit.html", title, context)
