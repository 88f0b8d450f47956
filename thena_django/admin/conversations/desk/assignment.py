"""Whose job a conversation is."""

from contextlib import suppress
from typing import Any

from django.contrib import admin, messages
from django.contrib.auth import get_user_model
from django.core.exceptions import FieldDoesNotExist, FieldError, PermissionDenied
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ....audit import teamwork
from ....db.transactions import writes
from ....models import Conversation
from ....models.access import visible_to
from ...generic import display
from ...generic.actions import Action, Outcome, button, report
from ...generic.model_admin import ThenaAdmin
from ..takeover import locked, may_take_over

#: The query parameter of the inbox and of the list of conversations.
PARAMETER = "assigned"
CHOICES = [("me", _("Mine")), ("nobody", _("Unassigned"))]
_TO_ANSWER = ("thena_django.view_conversation", "thena_django.take_over_conversation")


def assigned(choice: str | None, user: Any) -> Q:
    """Build the filter for one of `CHOICES`. Anything else lets every conversation through."""
    nobody = Q(assigned_to=None)
    # Or the contacts of someone who has left would be in nobody's tab.
    with suppress(FieldDoesNotExist):  # A site's own user model may compute it.
        nobody |= Q(**{f"assigned_to__{user._meta.get_field('is_active').name}": False})
    return {"me": Q(assigned_to=user.pk), "nobody": nobody}.get(choice or "", Q())


class AssigneeFilter(admin.SimpleListFilter):
    title = _("assigned to")
    parameter_name = PARAMETER

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return CHOICES

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(assigned(self.value(), request.user))


def _assign(conversation: Conversation, by: Any, to: Any) -> Outcome:
    former = conversation.assigned_to
    if not teamwork.assign(by, conversation, to):
        return Outcome(False, gettext("Nothing changed: it was so already."))
    if to is None:
        return Outcome(True, gettext("It is no longer assigned to %s.") % former)
    if former:
        text = gettext("Assigned to %(user)s, in place of %(former)s.")
        return Outcome(True, text % {"user": to, "former": former})
    return Outcome(True, gettext("Assigned to %s.") % to)


ASSIGN_TO_ME = Action(
    name="assign_to_me",
    permission="take_over",
    label=_("Assign to me"),
    list_label=_("Assign selected %(verbose_name_plural)s to me"),
    icon="plus",
    explanation=_("It is listed under Mine in your inbox. This does not silence the bot."),
    perform=locked(lambda conversation, user: _assign(conversation, user, user)),
)
UNASSIGN = Action(
    name="unassign",
    permission="take_over",
    label=_("Unassign"),
    list_label=_("Unassign selected %(verbose_name_plural)s"),
    icon="dash",
    explanation=_("It is listed under Unassigned, for anyone to pick up."),
    perform=locked(lambda conversation, user: _assign(conversation, user, None)),
    applies_to=Q(assigned_to__isnull=False),
)


def assignment_context(request: HttpRequest, conversation: Conversation) -> dict[str, Any]:
    if not may_take_over(request):
        return {}
    action = UNASSIGN if conversation.assigned_to_id == request.user.pk else ASSIGN_TO_ME
    return {
        "assign_button": button(request, action, conversation, str(conversation)),
        "assign_url": display.admin_url(request, Conversation, "assign", conversation.pk),
    }


def assign_view(model_admin: ThenaAdmin, request: HttpRequest, object_id: str) -> HttpResponse:
    """Choose a colleague. It has a page of its own, as it asks the policy about each of them."""
    if not (may_take_over(request) and model_admin.has_view_permission(request)):
        raise PermissionDenied
    conversation = model_admin.get_object(request, object_id)
    colleagues, problem = _colleagues(conversation), ""
    page = display.admin_url(request, Conversation, "change", conversation.pk)
    if request.method == "POST":
        outcome = _assign_as_chosen(request, conversation, colleagues)
        if outcome.is_done:
            # A policy that goes by the assignee may hide it from now on.
            is_kept = model_admin.get_queryset(request).filter(pk=conversation.pk).exists()
            page = page if is_kept else display.page_url(request, Conversation)
            return report(request, messages.SUCCESS, f"{conversation}: {outcome.text}", page)
        conversation, problem = model_admin.get_object(request, object_id), outcome.text
    context = {"colleagues": colleagues.items(), "problem": problem, "back_url": page}
    context |= {"current": _key_of(conversation)}
    title = gettext("Assign %s") % conversation
    return model_admin.render_page(request, "admin/thena_django/assign.html", title, context)


@writes
def _assign_as_chosen(
    request: HttpRequest, row: Conversation, colleagues: dict[str, Any]
) -> Outcome:
    if (chosen := request.POST.get("to")) not in ("", *colleagues):
        return Outcome(False, gettext("Choose someone who may answer this conversation."))

    def perform(conversation: Conversation, user: Any) -> Outcome:
        if _key_of(conversation) not in (request.POST.get("current"), chosen):
            text = gettext("Not saved: it was assigned otherwise after you opened this page.")
            return Outcome(False, text)
        return _assign(conversation, user, colleagues.get(chosen or ""))

    return locked(perform)(row, "", request.user)


def _key_of(conversation: Conversation) -> str:
    return "" if conversation.assigned_to_id is None else str(conversation.assigned_to_id)


def _colleagues(conversation: Conversation) -> dict[str, Any]:
    """Return, by their ids, the members of staff who may open and answer the conversation."""
    users = get_user_model()._default_manager.all()
    with suppress(FieldError):  # A site's own user model may compute it.
        users = users.filter(is_staff=True)
    itself = Conversation.objects.filter(pk=conversation.pk)
    staff = (user for user in users.iterator() if user.is_active and user.is_staff)
    able = [u for u in staff if u.has_perms(_TO_ANSWER) and visible_to(u, itself).exists()]
    return {str(user.pk): user for user in sorted(able, key=lambda user: str(user).casefold())}
