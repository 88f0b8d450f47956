"""The run list and the run page."""

from typing import Any
from uuid import UUID

from django.contrib import admin
from django.contrib.admin.utils import unquote
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.urls import URLPattern
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext

from ...models import Run
from ..evals.keep import KEEP, keep_button
from ..evals.permissions import may_replay_runs
from ..evals.replays.start import replay_selected
from ..generic import costs, display, filters
from ..generic.deletion import DeletingAdmin
from ..generic.pagination import LookaheadList
from ..generic.search import search_runs
from ..live.changes import ChangeToken, detail_token, run_list_token
from .actions import ABORT, DELETE, RETRY, STOP, WAKE, actions_for
from .activity import activities
from .detail import run_context
from .ratings import RatingFilter, rating_line
from .workers import stranded_warning

#: Large, and in no list.
BULKY = ("data", "position", "output", "typed_output", "traceback", "replay_data")


class RunList(LookaheadList):
    def get_results(self, request: HttpRequest) -> None:
        self.queryset = self.queryset.defer(*BULKY).prefetch_related("ended_by", "rating")
        super().get_results(request)
        status = request.GET.get("status")
        # Sleeping runs may be a great many, and the dashboard's link to them has no number.
        if "ended" in request.GET or (status in filters.NOT_ENDED and status != "sleeping"):
            self.count_up_to(filters.MAX_COUNTED)  # As the dashboard, which links here, does.
        found = activities(list(self.result_list))
        for run in self.result_list:
            run.activity = found[run.pk]


class RunAdmin(DeletingAdmin):
    row_actions = (ABORT, STOP, WAKE, RETRY, KEEP, DELETE)
    actions = [replay_selected]
    is_live = True
    list_display = ("contact", "state", "flow", "activity", "took", "cost")
    list_filter = (
        filters.StatusFilter,
        filters.WorkflowFilter,
        filters.CreatedFilter,
        filters.EndedFilter,
        RatingFilter,
        filters.TenantFilter,
        filters.PlaygroundFilter,
    )
    linked_lookups = ("conversation", "batch_id")
    search_fields = ("contact_name",)
    search_help_text = _("Name, phone, session or run id")

    def has_abort_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("thena_django.abort_run")

    def has_stop_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("thena_django.stop_run")

    def has_wake_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("thena_django.wake_run")

    def has_retry_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("thena_django.retry_run")

    def has_keep_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perms(["thena_django.add_evalcase", "thena_django.view_run"])

    def has_replay_permission(self, request: HttpRequest) -> bool:
        return may_replay_runs(request)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        runs = super().get_queryset(request)
        # An action may load a thousand.
        return runs.defer(*BULKY) if request.method == "POST" else runs

    def get_own_urls(self) -> list[URLPattern]:
        socket = self.socket_path("<uuid:run_id>/socket/", self.page_token, "socket")
        return [socket, *super().get_own_urls()]

    def describe(self, row: Run) -> str:
        return f"{row.contact_label} ({row})" if row.contact_label else str(row)

    def badge_of(self, row: Run) -> str:
        return display.run_badge(row)

    # The list

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        self.require_view_permission(request)
        warning = {"stranded": stranded_warning(request.user)}
        return super().changelist_view(request, warning | (extra_context or {}))

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[LookaheadList]:
        return RunList

    def get_list_filter(self, request: HttpRequest) -> Any:
        """Return the filters, with those of the dashboard's links even if a site has its own."""
        own = super().get_list_filter(request)
        linked = (filters.EndedFilter, RatingFilter, filters.PlaygroundFilter)
        return [*own, *(f for f in linked if f not in own and f.parameter_name in request.GET)]

    def get_ordering(self, request: HttpRequest) -> Any:
        # By the index that finds them, or a rare status would have the whole table read.
        return ["-finished_at", "-pk"] if "ended" in request.GET else super().get_ordering(request)

    def get_list_display(self, request: HttpRequest) -> Any:
        # A third button would leave no room to say what the run waits for.
        return self.columns_with_buttons(
            request, lambda run: [each for each in actions_for(run) if each is not WAKE]
        )

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Run], search_term: str
    ) -> tuple[QuerySet[Run], bool]:
        return search_runs(queryset, search_term, request.user), False

    def list_token(self, request: HttpRequest) -> ChangeToken:
        return run_list_token(self.get_queryset(request))

    @admin.display(description=_("contact"))
    def contact(self, run: Run) -> str:
        return display.contact_lines(run)

    @admin.display(description=_("status"))
    def state(self, run: Run) -> str:
        return display.run_badge(run)

    @admin.display(description=_("workflow"))
    def flow(self, run: Run) -> str:
        return display.two_lines(run.workflow, run.short_id)

    @admin.display(description=_("step or result"))
    def activity(self, run: Any) -> str:
        return format_html("{}{}", run.activity, rating_line(run))

    @admin.display(description=_("elapsed / created"))
    def took(self, run: Run) -> str:
        return display.two_lines(display.elapsed(run), display.moment(run.created_at))

    @admin.display(description=_("cost"))
    def cost(self, run: Run) -> str:
        if not (run.chat_calls or run.cost_usd or run.is_finished):
            return "–"
        left_out = ""
        if (calls := run.unpriced_calls) and not costs.is_unknown(run):
            left_out = ngettext("%s call left out", "%s calls left out", calls) % calls
        return format_html(
            '<div title="{}">{} <span class="thena-line thena-quiet">{}</span></div>',
            costs.cost_in_full(run),
            display.two_lines(costs.cost_figure(run), costs.tokens_used(run) if run.tokens else ""),
            left_out,
        )

    # The page

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        self.require_view_permission(request)
        run = self.get_object(request, unquote(object_id))
        if request.method not in ("GET", "HEAD"):
            return HttpResponseNotAllowed(["GET", "HEAD"])
        offered = [action for action in actions_for(run) if self.may(request, action)]
        case_id = run.cases.values_list("pk", flat=True).first()
        context = run_context(request, run) | {
            "buttons": self.buttons(request, run, offered, "thena-run-form"),
            "keep_button": keep_button(request, run, case_id),
            "asks_reason": any(action.reason_help for action in offered),
            "socket_url": display.admin_url(request, Run, "socket", run.pk),
            "delete_url": self.has_delete_permission(request)
            and display.admin_url(request, Run, "delete", run.pk),
        }
        template = self.change_form_template or "admin/thena_django/run.html"
        return self.render_page(request, str(template), str(run), context | (extra_context or {}))

    def page_token(self, request: HttpRequest, run_id: UUID) -> ChangeToken:
        self.require_view_permission(request)
        if not self.get_queryset(request).filter(pk=run_id).exists():
            raise Http404
        return detail_token(Run.objects.filter(pk=run_id))
