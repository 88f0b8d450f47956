"""The admin of prompt versions: its addresses, and the pages that only show."""

from functools import partial
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from ...models.access import is_restricted, versions_for
from ..generic.model_admin import ThenaAdmin
from . import drafts, releases
from .history import history_context
from .overview import overview_context
from .results import results_context
from .scope import Scope, own_tenants
from .version import version_context


class PromptVersionAdmin(ThenaAdmin):
    actions = None

    def restrict(self, request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
        # As `visible_to` does, but with the tenants that the page needs again.
        is_free = not is_restricted(request.user)
        return rows if is_free else rows.filter(versions_for(own_tenants(request)))

    def get_own_urls(self) -> list[URLPattern]:
        views = {
            "edit": drafts.edit_draft,
            "publish": releases.publish,
            "review": releases.review,
        }
        return [
            self.view_path("versions/", self.versions_view, "versions"),
            self.view_path("results/", self.results_view, "results"),
            self.view_path("roll_back/", partial(releases.roll_back, self), "roll_back"),
            *(
                self.view_path(f"<str:object_id>/{name}/", partial(view, self), name)
                for name, view in views.items()
            ),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        self.require_view_permission(request)
        context = overview_context(request, self.get_queryset(request)) | (extra_context or {})
        title = str(capfirst(self.opts.verbose_name_plural))
        return self._render(request, "overview", title, context)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        scope, version = Scope.with_version(self, request, object_id)
        context = version_context(scope, version) | (extra_context or {})
        return self._render(request, "version", str(version), context)

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        return drafts.add_draft(self, request)

    def delete_view(
        self, request: HttpRequest, object_id: str, extra_context: Any = None
    ) -> HttpResponse:
        return drafts.delete_draft(self, request, object_id)

    def history_view(
        self, request: HttpRequest, object_id: str, extra_context: Any = None
    ) -> HttpResponse:
        return HttpResponseRedirect(Scope.with_version(self, request, object_id)[0].url("versions"))

    def versions_view(self, request: HttpRequest) -> HttpResponse:
        scope = Scope.asked_for(self, request)
        return self._render(request, "history", _("History"), history_context(scope))

    def results_view(self, request: HttpRequest) -> HttpResponse:
        if not request.user.has_perm("thena_django.view_run"):
            raise PermissionDenied
        context = results_context(Scope.asked_for(self, request), self.get_runs(request))
        return self._render(request, "results", _("Results"), context)

    def _render(self, request: HttpRequest, page: str, title: str, context: Any) -> HttpResponse:
        return self.render_page(request, f"admin/thena_django/prompts/{page}.html", title, context)
