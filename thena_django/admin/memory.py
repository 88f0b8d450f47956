"""Memory: contacts' facts, datasets, and the notes that runs keep."""

from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.forms import Form
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils import timezone
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ..audit import actions
from ..conf import get_settings
from ..engine.errors import InvalidInput
from ..memory import Hit, MemoryScope, search
from ..memory.access import may_write
from ..models import MemoryEntry, Run
from ..models.access import visible_to
from ..models.contact_columns import MAX_LENGTH
from .generic import display
from .generic.deletion import DeletingAdmin, delete_action
from .generic.display import translated
from .generic.filters import DatasetFilter, MemoryKindFilter, TenantFilter

_HITS = 20
_FORM = "admin/thena_django/memory_entry.html"

DELETE = delete_action(
    _("Deletes each entry for good. Past messages and steps that quote it stay as they are."),
)


def _optional(label: Any, help_text: Any = "") -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=False, max_length=MAX_LENGTH)


class _Text(forms.CharField):
    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class ScopeForm(forms.Form):
    tenant = _optional(_("Tenant"))
    dataset = _optional(_("Dataset"), _("For shared knowledge."))
    session_id = _optional(_("Session"), _("For a contact's facts."))

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if not self.errors:
            try:
                scope = {name: values[name] for name in ScopeForm.base_fields}
                values["scope"] = MemoryScope(**scope)
            except InvalidInput as error:
                raise forms.ValidationError(translated(error)) from None
        return values


class EntryForm(forms.Form):
    text = _Text(label=_("Text"), widget=forms.Textarea({"rows": 5, "dir": "auto"}))
    key = _optional(_("Key"), _("An agent can replace or forget the entry by it."))
    source = forms.CharField(label=_("Source"), required=False)
    expires = forms.DateTimeField(
        label=_("Expires"),
        required=False,
        help_text=_("Empty means never."),
        widget=forms.DateTimeInput({"type": "datetime-local", "step": 1}, "%Y-%m-%dT%H:%M:%S"),
    )


class NewEntryForm(ScopeForm, EntryForm):
    pass


def _modes() -> list[tuple[str, str]]:
    by_keyword = [("keyword", gettext("Keywords"))]
    if get_settings().EMBEDDER is None:
        return by_keyword
    return [("combined", gettext("Combined")), *by_keyword, ("vector", gettext("Meaning"))]


class SearchForm(ScopeForm):
    q = forms.CharField(label=_("Query"))
    mode = forms.ChoiceField(label=_("By"), choices=_modes, required=False)


class MemoryEntryAdmin(DeletingAdmin):
    row_actions = (DELETE,)
    change_list_template = "admin/thena_django/memory_list.html"
    list_display = ("note", "contact", "label", "updated", "expires")
    list_filter = (MemoryKindFilter, DatasetFilter, "bucket", TenantFilter)
    linked_lookups = ("run", "conversation")
    search_fields = ("text", "key", "source")
    search_help_text = _("Text, key or source")
    #: For a run's note, and for someone who may not edit.
    fields = (
        *("text", "bucket", "run", "conversation", "dataset", "key", "source", "tenant"),
        *("created_at", "expires_at"),
    )
    readonly_fields = fields

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("thena_django.add_memoryentry")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        is_a_runs_own = obj is not None and obj.run_id is not None
        return not is_a_runs_own and request.user.has_perm("thena_django.change_memoryentry")

    def get_queryset(self, request: HttpRequest) -> QuerySet[MemoryEntry]:
        rows = super().get_queryset(request).select_related("run", "conversation")
        return rows.defer("vector", "run__data", "run__position", "run__output", "run__traceback")

    def get_own_urls(self) -> list[URLPattern]:
        return [self.view_path("search/", self.search_view, "search"), *super().get_own_urls()]

    def describe(self, row: MemoryEntry) -> str:
        return display.excerpt(row.text)

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = NewEntryForm(_posted(request), initial=request.GET.dict())
        if form.is_valid():
            try:
                self._add(request, form.cleaned_data)
            except InvalidInput as error:
                form.add_error(None, translated(error))
            else:
                return self._done(request, gettext("The entry was added."))
        return self.render_page(request, _FORM, gettext("Add a memory entry"), {"form": form})

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        entry = self.get_object(request, object_id)
        if not self.has_change_permission(request, entry):
            return super().change_view(request, object_id, form_url, extra_context)
        stored = {"text": entry.text, "key": entry.key, "source": entry.source}
        form = EntryForm(_posted(request), initial=stored | {"expires": entry.expires_at})
        if form.is_valid():
            try:
                return self._done(request, self._edit(request, entry, form))
            except InvalidInput as error:
                form.add_error(None, translated(error))
        context = {"form": form} | self._about(request, entry)
        return self.render_page(request, _FORM, gettext("Edit a memory entry"), context)

    def search_view(self, request: HttpRequest) -> HttpResponse:
        self.require_view_permission(request)
        form = SearchForm(request.GET if "q" in request.GET else None, initial=request.GET.dict())
        hits = self._search(request, form.cleaned_data) if form.is_valid() else []
        found = [(hit, display.admin_url(request, MemoryEntry, "change", hit.id)) for hit in hits]
        template, context = "admin/thena_django/memory_search.html", {"form": form, "hits": found}
        return self.render_page(request, template, gettext("Try a search"), context)

    def _add(self, request: HttpRequest, values: dict[str, Any]) -> None:
        scope, text, key = values["scope"], values["text"], values["key"]
        if not may_write(request.user, scope):
            raise InvalidInput(
                gettext("There is no such conversation or tenant within your reach.")
            )
        # `add_entry` would replace it, which takes another permission.
        if scope.entries().filter(Q(key=key) if key else Q(key="", text=text, file="")).exists():
            raise InvalidInput(gettext("There is such an entry already. Edit that one."))
        actions.add_memory(
            request.user, scope, text, key, source=values["source"], expires=values["expires"]
        )

    def _edit(self, request: HttpRequest, entry: MemoryEntry, form: Form) -> str:
        if not (changes := {name: form.cleaned_data[name] for name in form.changed_data}):
            return gettext("Nothing was changed.")
        try:
            actions.edit_memory(request.user, entry, **changes)
        except MemoryEntry.DoesNotExist:
            raise Http404(gettext("It no longer exists.")) from None
        return gettext("The entry was saved.")

    def _search(self, request: HttpRequest, values: dict[str, Any]) -> list[Hit]:
        if not (entries := self.restrict(request, values["scope"].entries())).exists():
            return []
        hits = search(values["scope"], values["q"], _HITS, mode=values["mode"] or "combined")
        seen = set(entries.filter(pk__in=[hit.id for hit in hits]).values_list("pk", flat=True))
        return [hit for hit in hits if hit.id in seen]

    def _about(self, request: HttpRequest, entry: MemoryEntry) -> dict[str, Any]:
        session_id = entry.conversation.session_id if entry.conversation else ""
        scope = {"tenant": entry.tenant, "dataset": entry.dataset, "session_id": session_id}
        writer = entry.written_by_run
        is_kept = writer and visible_to(request.user, Run.objects.filter(pk=writer)).exists()
        return {
            "entry": entry,
            "search_url": f"{display.admin_url(request, MemoryEntry, 'search')}?{urlencode(scope)}",
            "writer_url": is_kept and display.page_url(request, Run, writer),
            "delete_url": self.has_delete_permission(request)
            and display.admin_url(request, MemoryEntry, "delete", entry.pk),
        }

    def _done(self, request: HttpRequest, text: str) -> HttpResponse:
        messages.success(request, text)
        listed = display.admin_url(request, MemoryEntry, "changelist")
        return HttpResponseRedirect(listed if self.has_view_permission(request) else request.path)

    @admin.display(description=_("text"))
    def note(self, entry: MemoryEntry) -> str:
        text = display.excerpt(entry.text) or "–"
        return format_html('<span class="thena-wrap"><bdi>{}</bdi></span>', text)

    @admin.display(description=_("belongs to"))
    def contact(self, entry: MemoryEntry) -> str:
        if entry.run:
            return display.two_lines(entry.run.contact_label or entry.run, _("A run's note"))
        if entry.conversation:
            return display.two_lines(entry.conversation, _("Fact"))
        return display.two_lines(entry.dataset, _("Dataset"))

    @admin.display(description=_("key and source"))
    def label(self, entry: MemoryEntry) -> str:
        return display.two_lines(display.excerpt(entry.key, 30), display.excerpt(entry.source, 30))

    @admin.display(description=_("updated"))
    def updated(self, entry: MemoryEntry) -> str:
        return display.moment(entry.updated_at)

    @admin.display(description=_("expires"))
    def expires(self, entry: MemoryEntry) -> str:
        if entry.expires_at and entry.expires_at <= timezone.now():
            return display.badge("queued", _("Expired"))
        return display.moment(entry.expires_at)


def _posted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None
