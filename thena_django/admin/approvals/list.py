"""The list of approvals, and the page of one."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from django.contrib import admin
from django.db.models import Count, Max, Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...models import Approval, Run
from ...models.approval import PENDING_FIRST
from ..generic import display
from ..generic.actions import Action
from ..generic.filters import RunPlaygroundFilter, RunTenantFilter
from ..generic.icons import icon
from ..generic.model_admin import ThenaAdmin
from ..generic.search import clean_term, run_matches
from ..live.changes import ChangeToken
from .actions import APPROVE, PENDING, REJECT, decision_buttons, permission_needed
from .cards import approval_cards, changes_of, description_of, shown
from .edit import edit_view


class ApprovalAdmin(ThenaAdmin):
    row_actions = (APPROVE, REJECT)
    is_live = True
    list_display = ("contact", "state", "call", "requested", "decision")
    list_filter = ("status", RunTenantFilter, RunPlaygroundFilter)
    search_fields = ("tool",)
    search_help_text = _("Tool, description, name, phone or run id")
    change_form_template = "admin/thena_django/approval.html"
    fields = (
        "contact",
        "run_name",
        "tool",
        "all_arguments",
        "state",
        "shown_reason",
        "requested",
        "decision",
    )
    readonly_fields = fields

    def has_decide_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("thena_django.decide_approval")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        return self.restrict(request, Approval.objects.with_runs())

    def get_ordering(self, request: HttpRequest) -> Any:
        return [*PENDING_FIRST, "-pk"]

    def get_own_urls(self) -> list[URLPattern]:
        edit = self.view_path("<str:object_id>/edit/", partial(edit_view, self), "edit")
        return [edit, *super().get_own_urls()]

    def buttons(
        self, request: HttpRequest, row: Any, offered: Sequence[Action], form: str = ""
    ) -> SafeString:
        return decision_buttons(request, row, self.describe(row), form)

    def get_list_display(self, request: HttpRequest) -> Any:
        return self.columns_with_buttons(request, lambda approval: self.row_actions)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Approval], search_term: str
    ) -> tuple[QuerySet[Approval], bool]:
        if term := clean_term(search_term):
            words = term.split()[:8]
            by_call = Q(*(Q(tool__icontains=w) | Q(description__icontains=w) for w in words))
            queryset = queryset.filter(by_call | run_matches(request.user, term))
        return queryset, False

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        # A call is best judged beside the conversation, so whoever may see that is sent there.
        self.require_view_permission(request)
        approval = self.get_object(request, object_id)
        if run_url := display.page_url(request, Run, approval.run_id):
            return HttpResponseRedirect(run_url)
        own = {
            "title": approval.run.contact_label or str(approval.run),
            "subtitle": None,
            "approvals": approval_cards(request, Approval.objects.filter(pk=approval.pk)),
            "socket_url": display.admin_url(request, Approval, "list_socket"),
        }
        return super().change_view(request, object_id, form_url, own | (extra_context or {}))

    def list_token(self, request: HttpRequest) -> ChangeToken:
        return ChangeToken(
            self.get_queryset(request).filter(PENDING).aggregate(Count("pk"), Max("pk"))
        )

    def describe(self, row: Approval) -> str:
        about = row.run.contact_label or row.run
        return f"{about}, {row.tool}({display.inline_arguments(shown(row.arguments))})"

    def badge_of(self, row: Approval) -> str:
        return display.approval_badge(row)

    @admin.display(description=_("contact"))
    def contact(self, approval: Approval) -> str:
        lines = display.contact_lines(approval.run)
        if not (tenant := approval.run.tenant):
            return lines
        return format_html('{} <span class="thena-tag">{}</span>', lines, tenant)

    @admin.display(description=_("run"))
    def run_name(self, approval: Approval) -> str:
        return str(approval.run)  # No link: whoever could follow it was sent there.

    @admin.display(description=_("reason"))
    def shown_reason(self, approval: Approval) -> str:
        return display.translated(approval.reason, approval.coded_reason) or "–"

    @admin.display(description=_("status"))
    def state(self, approval: Approval) -> str:
        return display.approval_badge(approval)

    @admin.display(description=_("call"))
    def call(self, approval: Approval) -> str:
        # Never shortened: the row has an Approve button.
        call = format_html(
            '<div class="thena-wrap thena-long"><div class="thena-request">{}</div>'
            '<code>{}</code> <span class="thena-quiet">{}</span>{}</div>',
            description_of(approval),
            approval.tool,
            display.all_arguments(shown(approval.arguments)),
            changes_of(approval),
        )
        if approval.is_pending and approval.permission:
            return format_html(
                '{} <div class="thena-wrap thena-quiet" title="{}">{} {}</div>',
                *(call, permission_needed(approval), icon("lock"), approval.permission),
            )
        if not approval.reason:
            return call
        why = display.excerpt(self.shown_reason(approval), 300)
        return format_html(
            '{} <div class="thena-wrap">{}: <bdi>{}</bdi></div>', call, _("Reason"), why
        )

    @admin.display(description=_("arguments"))
    def all_arguments(self, approval: Approval) -> str:
        asked = display.code_block(display.pretty(shown(approval.arguments)))
        return format_html("{}{}{}", description_of(approval), asked, changes_of(approval))

    @admin.display(description=_("requested"))
    def requested(self, approval: Approval) -> str:
        return display.moment(approval.created_at)

    @admin.display(description=_("decision"))
    def decision(self, approval: Approval) -> str:
        if approval.decided_at is None:
            return format_html(gettext("Expires {}"), display.moment(approval.expires_at))
        return display.two_lines(approval.decided_by or "–", display.moment(approval.decided_at))
