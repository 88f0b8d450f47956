"""Making and revoking API keys."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth import get_permission_codename, get_user_model
from django.core.exceptions import ObjectDoesNotExist, PermissionDenied
from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.debug import sensitive_variables

from ..audit import actions
from ..models import ApiKey
from .generic import display
from .generic.actions import Action, Outcome
from .generic.forms import AlreadySubmitted, acting_once, posted
from .generic.model_admin import ThenaAdmin


def _revoke(key: ApiKey, reason: str, user: Any) -> Outcome:
    if actions.revoke(user, key):
        return Outcome(True, gettext("Revoked."))
    return Outcome(False, gettext("Nothing changed: it had been revoked."))


REVOKE = Action(
    name="revoke",
    permission="revoke",
    label=_("Revoke"),
    list_label=_("Revoke selected %(verbose_name_plural)s"),
    icon="ban",
    explanation=_("The key stops working at once, and cannot be brought back."),
    perform=_revoke,
    applies_to=Q(revoked_at=None),
    look="danger",
    confirms=True,
)


def manages_users(user: Any) -> bool:
    """Return whether the user may change users, and so make keys for them.

    A key acts as its user, so making one for another is as much as setting their password.
    """
    opts = get_user_model()._meta
    return bool(user.has_perm(f"{opts.app_label}.{get_permission_codename('change', opts)}"))


class NewKeyForm(forms.Form):
    name = forms.CharField(
        label=_("Name"), max_length=100, help_text=_("What will use it, such as “Booking site”.")
    )
    user = forms.CharField(
        label=_("User"), help_text=_("The username. The key has this user's permissions.")
    )

    def __init__(self, data: Any, maker: Any) -> None:
        super().__init__(data, initial={"user": maker.get_username()})
        self.fields["user"].disabled = not manages_users(maker)

    def clean_user(self) -> Any:
        try:
            user = get_user_model()._default_manager.get_by_natural_key(self.cleaned_data["user"])
        except ObjectDoesNotExist:
            raise forms.ValidationError(gettext("No user has that username.")) from None
        if not user.is_active:
            raise forms.ValidationError(
                gettext("That user is inactive, so the key would not work.")
            )
        return user


class ApiKeyAdmin(ThenaAdmin):
    row_actions = (REVOKE,)
    list_display = ("key", "state", "user", "created", "last_used")
    list_select_related = ("user",)
    search_fields = ("name", "hint")
    search_help_text = _("Name, or the start of the key")
    fields = ("name", "hint", "user", "state", "created_at", "last_used_at", "revoked_at")
    readonly_fields = fields

    def restrict(self, request: HttpRequest, rows: QuerySet[ApiKey]) -> QuerySet[ApiKey]:
        return rows if manages_users(request.user) else rows.filter(user=request.user.pk)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("thena_django.add_apikey")

    def has_revoke_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("thena_django.change_apikey")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # Django asks this before it deletes a user who has keys.
        return request.user.has_perm("thena_django.delete_apikey")

    def get_list_display(self, request: HttpRequest) -> Any:
        return self.columns_with_buttons(request, lambda k: [] if k.revoked_at else [REVOKE])

    def describe(self, row: ApiKey) -> str:
        return f"{row.name} ({row.hint}…)" if row.name else str(row)

    def badge_of(self, row: ApiKey) -> str:
        return self.state(row)

    @sensitive_variables("secret", "context")
    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = NewKeyForm(posted(request), request.user)
        context: dict[str, Any] = {"form": form}
        if form.is_valid():
            try:
                with acting_once(request), transaction.atomic():
                    row, secret = ApiKey.objects.issue(**form.cleaned_data)
                    self.log_addition(request, row, [{"added": {}}])
            except AlreadySubmitted:
                return self._report_repeat(request)
            # In this response only: a message would put it in a cookie or the session.
            context = {"key": row, "secret": secret}
        return self.render_page(
            request, "admin/thena_django/new_key.html", gettext("New API key"), context
        )

    def _report_repeat(self, request: HttpRequest) -> HttpResponse:
        text = gettext(
            "That key was made already, and cannot be shown again. If you did not copy it, "
            "revoke it and make another."
        )
        messages.warning(request, text)
        listed = display.page_url(request, ApiKey)
        return HttpResponseRedirect(listed or request.path)

    @admin.display(description=_("key"))
    def key(self, key: ApiKey) -> str:
        hint = format_html("<code>{}…</code>", key.hint)
        return display.two_lines(key.name or gettext("No name"), hint)

    @admin.display(description=_("status"))
    def state(self, key: ApiKey) -> str:
        if key.revoked_at:
            return display.badge("cancelled", gettext("Revoked"))
        return display.badge("completed", gettext("Active"))

    @admin.display(description=_("created"))
    def created(self, key: ApiKey) -> str:
        return display.moment(key.created_at)

    @admin.display(description=_("last used"))
    def last_used(self, key: ApiKey) -> str:
        return display.moment(key.last_used_at) if key.last_used_at else gettext("Never")
