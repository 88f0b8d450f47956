"""Deleting runs and conversations, which may be in flight and which the admin's log quotes."""

from collections.abc import Callable
from typing import Any

from django.contrib.admin.models import DELETION, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.db.models import ProtectedError, QuerySet, RestrictedError
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext_lazy

from .base import ThenaAdmin
from .verbs import Outcome, Verb, act_on_one


def delete_verb(delete: Callable[[QuerySet[Any]], object], explanation: Any) -> Verb:
    def perform(row: Any, reason: str, user: Any) -> Outcome:
        try:
            deleted = delete(type(row).objects.filter(pk=row.pk))
        except (ProtectedError, RestrictedError):
            return Outcome(False, _("Not deleted: other records of this site depend on it."))
        return (
            Outcome(True, _("Deleted.")) if deleted else Outcome(False, _("It no longer exists."))
        )

    return Verb(
        name="delete",
        permission="delete",
        label=gettext_lazy("Delete"),
        # Without a context, Django's own translation would win, whatever the rows' gender.
        action_label=pgettext_lazy("list action", "Delete selected %(verbose_name_plural)s"),
        icon="bin",
        explanation=explanation,
        perform=perform,
        look="danger",
        confirms=True,
    )


class DeletingAdmin(ThenaAdmin):
    """An admin with a `delete_verb` among its verbs, in place of Django's own deletion."""

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm(f"{self.opts.app_label}.delete_{self.opts.model_name}")

    def delete_view(
        self, request: HttpRequest, object_id: str, extra_context: Any = None
    ) -> HttpResponse:
        verb = next(verb for verb in self.verbs if verb.name == "delete")
        return act_on_one(self, verb, request, object_id)

    def log_verb(self, request: HttpRequest, verb: Verb, row: Any, reason: str) -> None:
        if verb.name != "delete":
            super().log_verb(request, verb, row, reason)
            return
        # Who deleted it stays on record. Whom it was about does not.
        user: Any = request.user
        LogEntry.objects.create(
            user_id=user.pk,
            content_type=ContentType.objects.get_for_model(row),
            object_id=str(row.pk),
            object_repr=f"{self.opts.verbose_name} {row.pk}",
            action_flag=DELETION,
        )
