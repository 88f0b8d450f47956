"""Deleting runs and conversations, which may be in flight and which the admin's log quotes."""

from typing import Any

from django.db.models import ProtectedError, RestrictedError
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext_lazy

from ...audit import actions
from .actions import Action, Outcome, act_on_one
from .model_admin import ThenaAdmin


def delete_action(explanation: Any, **options: Any) -> Action:
    def perform(row: Any, reason: str, user: Any) -> Outcome:
        try:
            deleted = actions.delete(user, row)
        except (ProtectedError, RestrictedError):
            return Outcome(False, _("Not deleted: other records of this site depend on it."))
        return (
            Outcome(True, _("Deleted.")) if deleted else Outcome(False, _("It no longer exists."))
        )

    return Action(
        name="delete",
        permission="delete",
        label=gettext_lazy("Delete"),
        # Without a context, Django's own translation would win, whatever the rows' gender.
        list_label=pgettext_lazy("list action", "Delete selected %(verbose_name_plural)s"),
        icon="bin",
        explanation=explanation,
        perform=perform,
        look="danger",
        confirms=True,
        **options,
    )


class DeletingAdmin(ThenaAdmin):
    """An admin with a `delete_action` in `row_actions`, in place of Django's own deletion."""

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm(f"{self.opts.app_label}.delete_{self.opts.model_name}")

    def delete_view(
        self, request: HttpRequest, object_id: str, extra_context: Any = None
    ) -> HttpResponse:
        action = next(action for action in self.row_actions if action.name == "delete")
        return act_on_one(self, action, request, object_id)
