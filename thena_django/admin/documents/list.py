"""Documents: the list, uploading, and each one's page."""

from functools import partial
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Count, F, Func, Max, OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.html import format_html
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from ...audit import documents
from ...memory import MemoryScope
from ...models import Correction, Document, MemoryEntry
from ..generic import display
from ..generic.actions import Action, act_and_report, report
from ..generic.deletion import DeletingAdmin, delete_action
from ..generic.filters import DatasetFilter, TenantFilter
from ..generic.forms import posted
from ..live.changes import ChangeToken
from .corrections import FOLLOW, KEEP, changed_since, shown_corrections
from .forms import ReplaceForm, UploadForm, name_of

_PASSAGES_PER_PAGE = 50
_UPLOAD = "admin/thena_django/document_upload.html"
_LOOKS = {"queued": "queued", "ready": "completed", "failed": "failed"}

DELETE = delete_action(
    _(
        "Deletes each document for good, with its passages and corrections. One that came from "
        "thena_ingest or the site's code comes back if that adds it again."
    )
)


class _DatasetFilter(DatasetFilter):
    def known_values(self, request: HttpRequest, model_admin: Any) -> set[str]:
        rows = model_admin.restrict(request, Document.objects.all())
        return set(rows.values_list("dataset", flat=True).distinct())


class _ShowFilter(admin.SimpleListFilter):
    title = _("status")
    parameter_name = "show"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("conflicts", _("With conflicts")), *Document.Status.choices]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if self.value() == "conflicts":
            return queryset.filter(conflict_count__gt=0)
        return queryset.filter(status=self.value()) if self.value() else queryset


def _count_of(rows: QuerySet[Any]) -> Subquery:
    return Subquery(rows.order_by().values(count=Func(F("pk"), function="COUNT")))


class DocumentAdmin(DeletingAdmin):
    row_actions = (DELETE,)
    is_live = True
    change_list_template = "admin/thena_django/document_list.html"
    list_display = ("document", "place", "size", "state", "updated")
    list_filter = (_ShowFilter, _DatasetFilter, TenantFilter)
    search_fields = ("name",)
    search_help_text = _("Name")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("thena_django.add_document")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("thena_django.change_document")

    def get_queryset(self, request: HttpRequest) -> Any:
        conflicts = Correction.objects.filter(document=OuterRef("pk"), has_conflict=True)
        rows = super().get_queryset(request).defer("upload")
        return rows.annotate(
            passage_count=_count_of(MemoryEntry.objects.of_outer_document()),
            conflict_count=_count_of(conflicts),
        )

    def get_own_urls(self) -> list[URLPattern]:
        route = "<str:object_id>/corrections/<int:pk>/<int:version>/{}/".format
        return [
            self.view_path("<str:object_id>/replace/", self.replace_view, "replace"),
            *(
                self.view_path(route(each.name), partial(self.settle_view, each), each.name)
                for each in (KEEP, FOLLOW)
            ),
            *super().get_own_urls(),
        ]

    def list_token(self, request: HttpRequest) -> ChangeToken:
        rows = self.restrict(request, Document.objects.all())
        busy = rows.exclude(due_at=None).order_by("pk").values_list("status", "percent_embedded")
        totals = rows.aggregate(Count("pk"), Max("updated_at"))
        corrections = Correction.objects.order_by("has_conflict").values_list("has_conflict")
        return ChangeToken((list(busy), totals, list(corrections.annotate(Count("pk")))))

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = UploadForm(
            posted(request), request, files=request.FILES or None, initial=request.GET.dict()
        )
        if not form.is_valid():
            return self.render_page(request, _UPLOAD, gettext("Upload documents"), {"form": form})
        # To send it twice does no harm: each file replaces the document of its name.
        for file in (files := form.cleaned_data["uploads"]):
            name = name_of(file)
            documents.upload(request.user, form.cleaned_data["scope"], name, name, file.read())
        return self._queued(request, len(files), display.admin_url(request, Document, "changelist"))

    def replace_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        if not self.has_change_permission(request):
            raise PermissionDenied
        document = self.get_object(request, object_id)
        form = ReplaceForm(posted(request), request.FILES or None)
        if not form.is_valid():
            title = gettext("Replace %s") % document.name
            return self.render_page(request, _UPLOAD, title, {"form": form, "document": document})
        file, scope = form.cleaned_data["file"], MemoryScope.of(document)
        documents.upload(request.user, scope, document.name, name_of(file), file.read())
        return self._queued(request, 1, display.admin_url(request, Document, "change", document.pk))

    def settle_view(
        self, action: Action, request: HttpRequest, object_id: str, pk: int, version: int
    ) -> HttpResponse:
        if not self.may(request, action):
            raise PermissionDenied
        if request.method != "POST":
            return HttpResponseNotAllowed(["POST"])
        document = self.get_object(request, object_id)
        page = display.admin_url(request, Document, "change", document.pk)
        if (correction := document.corrections.filter(pk=pk).first()) is None:
            return report(request, messages.WARNING, changed_since(), page)
        return act_and_report(action, request, (correction, version), document.name, page)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        self.require_view_permission(request)
        document = self.get_object(request, object_id)
        may_change = self.has_change_permission(request)
        paginator = Paginator(document.passages().defer("vector"), _PASSAGES_PER_PAGE)
        page = paginator.get_page(request.GET.get("p"))
        corrections = document.corrections.filter(entry_id__in=[entry.pk for entry in page])
        back = urlencode({"next": request.get_full_path()})
        may_edit = request.user.has_perm("thena_django.change_memoryentry")

        def edit_url(entry: MemoryEntry) -> str:
            url = display.admin_url(request, MemoryEntry, "change", entry.pk) if may_edit else ""
            return url and f"{url}?{back}"

        context = {
            "document": document,
            "badges": self.badge_of(document),
            "problems": _problems(document),
            "corrections": shown_corrections(request, document, may_change),
            "page": page,
            "passages": [(entry, edit_url(entry)) for entry in page],
            "edited": set(corrections.values_list("entry_id", flat=True)),
            "replace_url": may_change
            and display.admin_url(request, Document, "replace", object_id),
            "buttons": self.buttons(request, document, [DELETE]),
            "socket_url": display.admin_url(request, Document, "list_socket"),
        }
        template = "admin/thena_django/document.html"
        return self.render_page(request, template, document.name, context | (extra_context or {}))

    def _queued(self, request: HttpRequest, count: int, url: str) -> HttpResponse:
        text = ngettext(
            "%(count)s file was uploaded. A worker will read it.",
            "%(count)s files were uploaded. A worker will read them.",
            count,
        )
        messages.success(request, text % {"count": count})
        return HttpResponseRedirect(url if self.has_view_permission(request) else request.path)

    def badge_of(self, row: Any) -> str:
        label = row.get_status_display()
        if row.status == Document.Status.EMBEDDING:
            label = f"{label} {row.percent_embedded}%"
        badge = display.badge(_LOOKS.get(row.status, "running"), label)
        if not (count := row.conflict_count):
            return badge
        conflicts = ngettext("%(count)s conflict", "%(count)s conflicts", count) % {"count": count}
        return format_html("{} {}", badge, display.badge("waiting", conflicts, "alert"))

    @admin.display(description=_("document"))
    def document(self, row: Document) -> str:
        return format_html(
            '<span class="thena-wrap"><bdi>{}</bdi></span> <span class="thena-trouble">{}</span>',
            display.excerpt(row.name),
            display.excerpt(" ".join(_problems(row)), 300),
        )

    @admin.display(description=_("dataset"))
    def place(self, row: Document) -> str:
        return display.two_lines(row.dataset, row.tenant)

    @admin.display(description=_("passages"))
    def size(self, row: Any) -> str:
        text = ngettext("%(count)s passage", "%(count)s passages", row.passage_count)
        return text % {"count": display.count(row.passage_count)}

    @admin.display(description=_("status"))
    def state(self, row: Document) -> str:
        return self.badge_of(row)

    @admin.display(description=_("updated"))
    def updated(self, row: Document) -> str:
        return display.moment(row.updated_at)


def _problems(document: Document) -> list[str]:
    return [display.translated(each["text"], each["coded_text"]) for each in document.problems]
