"""Texts that staff often send: their list, their form, and what the reply box offers."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import IntegrityError
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ....audit import teamwork
from ....conf import get_settings
from ....models import Conversation, SavedReply
from ....models.access import is_restricted, visible_to
from ...generic import display
from ...generic.choices import known_tenants, label_tenants
from ...generic.deletion import DeletingAdmin, delete_action
from ...generic.filters import TenantFilter
from ...generic.forms import AlreadySubmitted, LinesField, VersionedForm, acting_once, posted

_MAX_OFFERED = 200
_NAME = "{name}"


def saved_replies_context(request: HttpRequest, conversation: Conversation) -> dict[str, Any]:
    rows = SavedReply.objects.filter(tenant=conversation.tenant).order_by("shortcut")
    return {
        "saved_replies": [
            (str(each), each.text.replace(_NAME, conversation.contact_name))
            for each in rows[:_MAX_OFFERED]
        ],
        "saved_replies_url": display.page_url(request, SavedReply),
    }


class _ShortcutField(forms.SlugField):
    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").removeprefix("/").lower()


class SavedReplyForm(VersionedForm):
    tenant = forms.ChoiceField(label=_("Tenant"), required=False)
    shortcut = _ShortcutField(
        label=_("Shortcut"),
        allow_unicode=True,
        max_length=50,
        help_text=_("Type / and this word in the reply box."),
    )

    def __init__(self, request: HttpRequest, saved: SavedReply | None) -> None:
        initial = {"shortcut": saved.shortcut, "text": saved.text} if saved else {}
        super().__init__(posted(request), initial=initial)
        fields: Any = self.fields
        fields["text"] = LinesField(
            label=_("Text"),
            max_length=get_settings().MAX_MESSAGE_LENGTH,
            help_text=_("%s becomes the contact's name.") % _NAME,
            widget=forms.Textarea({"rows": 5, "dir": "auto"}),
        )
        if saved:
            del fields["tenant"]
        else:
            tenants = _tenants_of(request)
            fields["tenant"].choices = label_tenants(tenants)
            fields["tenant"].required = "" not in tenants  # Or "" would pass as no choice at all.


def _tenants_of(request: HttpRequest) -> set[str]:
    if not is_restricted(request.user):
        return known_tenants(request)
    conversations = visible_to(request.user, Conversation.objects.order_by())
    return set(conversations.values_list("tenant", flat=True).distinct())


class SavedReplyAdmin(DeletingAdmin):
    row_actions = (delete_action(_("Deletes each saved reply. What was sent with it stays.")),)
    ordering = ["shortcut", "pk"]
    list_display = ("name", "note", "tenant")
    list_filter = (TenantFilter,)
    search_fields = ("shortcut", "text")
    search_help_text = _("Shortcut or text")
    #: For someone who may not edit.
    readonly_fields = fields = ("shortcut", "text", "tenant")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("thena_django.add_savedreply")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("thena_django.change_savedreply")

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = SavedReplyForm(request, None)
        if form.is_valid():
            values = {name: form.cleaned_data[name] for name in self.readonly_fields}
            try:
                with acting_once(request):
                    teamwork.add_saved_reply(request.user, **values)
            except AlreadySubmitted:
                return self._done(request, gettext("This form had been sent already."))
            except IntegrityError:
                form.add_error("shortcut", gettext("Another saved reply has this shortcut."))
            else:
                return self._done(request, gettext("The reply was saved."))
        return self._render(request, gettext("Add a saved reply"), form)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        try:
            saved = self.get_object(request, object_id)
        except Http404:
            if request.method != "POST":
                raise
            return self._offer_to_add_again(request)
        if not self.has_change_permission(request):
            return super().change_view(request, object_id, form_url, extra_context)
        form = SavedReplyForm(request, saved)
        if form.is_valid():
            if not form.changes:
                return self._done(request, gettext("Nothing was changed."))
            try:
                if teamwork.edit_saved_reply(request.user, saved, **form.changes):
                    return self._done(request, gettext("The reply was saved."))
            except IntegrityError:
                form.add_error("shortcut", gettext("Another saved reply has this shortcut."))
            else:  # It has changed since it was read just above.
                return self.change_view(request, object_id, form_url, extra_context)
        may_delete = self.has_delete_permission(request)
        delete_url = may_delete and display.admin_url(request, SavedReply, "delete", saved.pk)
        title = gettext("Edit a saved reply")
        response = self._render(request, title, form, saved=saved, delete_url=delete_url)
        response.status_code = 409 if form.has_conflict else 200
        return response

    def _offer_to_add_again(self, request: HttpRequest) -> HttpResponse:
        """Answer the edit of a reply that is gone, and keep what was typed."""
        form = SavedReplyForm(request, None)
        form.is_stale = False
        may_add = self.has_add_permission(request)
        add_url = may_add and display.admin_url(request, SavedReply, "add")
        title = gettext("Edit a saved reply")
        response = self._render(request, title, form, is_gone=True, add_url=add_url)
        response.status_code = 404
        return response

    def _render(self, request: HttpRequest, title: str, form: Any, **more: Any) -> HttpResponse:
        template = "admin/thena_django/saved_reply.html"
        return self.render_page(request, template, title, {"form": form, **more})

    def _done(self, request: HttpRequest, text: str) -> HttpResponse:
        messages.success(request, text)
        return HttpResponseRedirect(display.page_url(request, SavedReply) or request.path)

    @admin.display(description=_("shortcut"))
    def name(self, saved: SavedReply) -> str:
        return format_html('<span class="thena-wrap"><bdi>{}</bdi></span>', saved)

    @admin.display(description=_("text"))
    def note(self, saved: SavedReply) -> str:
        text = display.excerpt(saved.text)
        return format_html('<span class="thena-wrap"><bdi>{}</bdi></span>', text)
