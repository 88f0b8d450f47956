"""Memory: contacts' facts, datasets, and the notes that runs keep."""

from typing import Any
from urllib.parse import urlencode

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils import timezone
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ..audit import actions
from ..engine.errors import InvalidInput
from ..memory import Hit, search
from ..memory.access import may_write
from ..memory.entries import StaleEntry
from ..models import Document, MemoryEntry, Run
from ..models.access import visible_to
from .generic import display
from .generic.actions import return_url
from .generic.deletion import DeletingAdmin, delete_action
from .generic.display import translated
from .generic.filters import DatasetFilter, MemoryKindFilter, TenantFilter
from .generic.forms import AlreadySubmitted, acting_once, posted
from .memory_forms import EntryForm, NewEntryForm, SearchForm

_HITS = 20
_FORM = "admin/thena_django/memory_entry.html"

DELETE = delete_action(
    _("Deletes each entry for good. Past messages and steps that quote it stay as they are."),
)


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
        form = NewEntryForm(posted(request), request, initial=request.GET.dict())
        if form.is_valid():
            try:
                with acting_once(request):
                    self._add(request, form.cleaned_data)
            except AlreadySubmitted:
                return self._done(request, gettext("This form had been sent already."))
            except InvalidInput as error:
                form.add_error(None, translated(error))
            else:
                return self._done(request, gettext("The entry was added."))
        return self.render_page(request, _FORM, gettext("Add a memory entry"), {"form": form})

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        try:
            entry = self.get_object(request, object_id)
        except Http404:
            if request.method != "POST":
                raise
            return self._offer_to_add_again(request)
        if not self.has_change_permission(request, entry):
            return super().change_view(request, object_id, form_url, extra_context)
        form = EntryForm(posted(request), entry)
        if form.is_valid():
            try:
                return self._done(request, self._edit(request, entry, form.changes))
            except (StaleEntry, MemoryEntry.DoesNotExist):  # Since it was read just above.
                return self.change_view(request, object_id, form_url, extra_context)
            except InvalidInput as error:
                form.add_error(None, translated(error))
        context = {"form": form} | self._about(request, entry)
        response = self.render_page(request, _FORM, gettext("Edit a memory entry"), context)
        response.status_code = 409 if form.has_conflict else 200
        return response

    def search_view(self, request: HttpRequest) -> HttpResponse:
        self.require_view_permission(request)
        form = SearchForm(
            request.GET if "q" in request.GET else None, request, initial=request.GET.dict()
        )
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
        same = Q(key=key) if key else Q(key="", text=text, file="", row=None)
        if scope.entries().filter(same).exists():
            raise InvalidInput(gettext("There is such an entry already. Edit that one."))
        actions.add_memory(
            request.user, scope, text, key, source=values["source"], expires=values["expires"]
        )

    def _edit(self, request: HttpRequest, entry: MemoryEntry, changes: dict[str, Any]) -> str:
        if not changes:
            return gettext("Nothing was changed.")
        actions.edit_unchanged_memory(request.user, entry, **changes)
        return gettext("The entry was saved.")

    def _offer_to_add_again(self, request: HttpRequest) -> HttpResponse:
        """Answer the edit of an entry that is gone, and keep what was typed."""
        typed = request.POST.dict()
        form = NewEntryForm(None, request, initial=typed)
        for name, known in form.known.items():  # It may have been its dataset's last entry.
            if typed.get(name) not in known:
                form.initial[f"new_{name}"] = typed.get(name)
        context = {
            "form": form,
            "is_gone": True,
            "add_url": self.has_add_permission(request)
            and display.admin_url(request, MemoryEntry, "add"),
        }
        response = self.render_page(request, _FORM, gettext("Edit a memory entry"), context)
        response.status_code = 404
        return response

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
        named = Document.objects.filter(tenant=entry.tenant, dataset=entry.dataset, name=entry.file)
        document = entry.file and self.restrict(request, named).values_list("pk", flat=True).first()
        return {
            "entry": entry,
            "document_url": document and display.page_url(request, Document, document),
            "scope": scope,
            "search_url": f"{display.admin_url(request, MemoryEntry, 'search')}?{urlencode(scope)}",
            "writer_url": is_kept and display.page_url(request, Run, writer),
            "delete_url": self.has_delete_permission(request)
            and display.admin_url(request, MemoryEntry, "delete", entry.pk),
        }

    def _done(self, request: HttpRequest, text: str) -> HttpResponse:
        messages.success(request, text)
        listed = return_url(request, self)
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
