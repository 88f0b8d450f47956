"""The list of test cases, and a case's page."""

from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from ....audit import evals
from ....evals.cases.expectations import describe, read_expectations
from ....evals.replay.recording import Recording, from_json
from ....models import EvalCase, Replay, Run
from ...generic import display
from ...generic.deletion import DeletingAdmin, delete_action
from ...generic.filters import TenantFilter, WorkflowFilter
from ...generic.forms import posted
from ..excerpts import excerpts_of_cases
from ..permissions import may_replay_cases
from ..replays.start import replay_selected
from ..sides import read_side
from .files import EXPORT_PERMISSIONS, ImportForm, export
from .form import CaseForm

_HISTORY_SHOWN = 40


class EvalCaseAdmin(DeletingAdmin):
    row_actions = (delete_action(_("Deletes each test case and its results. Its run stays.")),)
    actions = [replay_selected, "export_selected"]
    change_list_template = "admin/thena_django/evals/case_list.html"
    list_display = ("text", "note", "flow", "created")
    list_filter = (WorkflowFilter, TenantFilter)
    search_fields = ("name",)
    search_help_text = _("Name")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("thena_django.add_evalcase")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("thena_django.change_evalcase")

    def has_replay_permission(self, request: HttpRequest) -> bool:
        return may_replay_cases(request)

    def has_export_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perms(EXPORT_PERMISSIONS)

    def get_own_urls(self) -> list[URLPattern]:
        return [
            self.view_path("export/", require_POST(self.export_view), "export"),
            *super().get_own_urls(),
        ]

    # The list

    def get_queryset(self, request: HttpRequest) -> QuerySet[EvalCase]:
        return super().get_queryset(request).defer("recording")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        own = {
            "run_url": may_replay_cases(request) and display.admin_url(request, Replay, "add"),
            "may_export": self.has_export_permission(request),
        }
        return super().changelist_view(request, own | (extra_context or {}))

    @admin.display(description=_("name"))
    def text(self, case: EvalCase) -> str:
        return format_html('<span class="thena-wrap"><bdi>{}</bdi></span>', case.name)

    @admin.display(description=_("expects"))
    def note(self, case: EvalCase) -> str:
        words = " · ".join(_in_words(case)) or gettext("Nothing yet")
        return format_html('<span class="thena-wrap">{}</span>', display.excerpt(words, 200))

    @admin.display(description=_("workflow"))
    def flow(self, case: EvalCase) -> str:
        return display.two_lines(case.workflow, case.tenant)

    @admin.display(description=_("created"))
    def created(self, case: EvalCase) -> str:
        return display.moment(case.created_at)

    # Files

    @admin.action(description=_("Export selected %(verbose_name_plural)s"), permissions=["export"])
    def export_selected(self, request: HttpRequest, cases: QuerySet[EvalCase]) -> HttpResponse:
        return export(request, cases.defer(None))

    def export_view(self, request: HttpRequest) -> HttpResponse:
        """Export all that the list shows at the same query."""
        if not self.has_export_permission(request):
            raise PermissionDenied
        self._check_input(request)
        return self.export_selected(request, self.get_changelist_instance(request).queryset)

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = ImportForm(request)
        if not form.is_valid():
            template = "admin/thena_django/evals/case_import.html"
            return self.render_page(request, template, gettext("Import test cases"), {"form": form})
        imported = evals.import_cases(request.user, form.cleaned_data["cases"])
        if imported.edited:
            text = gettext(
                "Left as they are stored, though the file differs: %s. To take the file's, delete "
                "them and import again."
            )
            messages.warning(request, text % display.count(imported.edited))
        counts = {"new": display.count(imported.added), "old": display.count(imported.same)}
        return self._done(request, gettext("Imported: %(new)s. Stored already: %(old)s.") % counts)

    # The page

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        self.require_view_permission(request)
        case = self.get_object(request, object_id)
        recording = from_json(Recording, case.recording)
        form = None
        if self.has_change_permission(request):
            form = CaseForm(posted(request), case, recording)
            if form.is_valid():
                if not form.changes:
                    return self._done(request, gettext("Nothing was changed."))
                if evals.edit_case(request.user, case, **form.changes):
                    return self._done(request, gettext("The test case was saved."))
                return self.change_view(request, object_id)  # It changed just now.
        elif request.method == "POST":
            raise PermissionDenied
        context = {
            "case": case,
            "form": form,
            "expected": _in_words(case),
            "excerpt": excerpts_of_cases(request, [case], _HISTORY_SHOWN)[case.pk],
            "original": read_side(recording.original),
            "data": recording.data,
            "may_view_data": request.user.has_perm("thena_django.view_run_data"),
            "run_url": case.run_id and display.page_url(request, Run, case.run_id),
            "try_url": may_replay_cases(request) and display.admin_url(request, Replay, "add"),
            "delete_url": self.has_delete_permission(request)
            and display.admin_url(request, EvalCase, "delete", case.pk),
        }
        template = "admin/thena_django/evals/case.html"
        response = self.render_page(request, template, case.name, context | (extra_context or {}))
        response.status_code = 409 if form and form.has_conflict else 200
        return response

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("thena_django.view_evalcase")

    def _done(self, request: HttpRequest, text: str) -> HttpResponse:
        messages.success(request, text)
        return HttpResponseRedirect(display.page_url(request, EvalCase) or request.path)


def _in_words(case: EvalCase) -> list[str]:
    return [describe(each) for each in read_expectations(case.expectations)]
