"""Tool calls that wait for someone to decide."""

from dataclasses import dataclass
from typing import Any

from django.contrib import admin
from django.db.models import Case, Count, Max, Q, QuerySet, When
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...audit import actions
from ...engine.support.secrets import mask_named_secrets
from ...models import Approval, Run
from ..generic import display
from ..generic.actions import Action, Outcome, buttons
from ..generic.filters import RunPlaygroundFilter
from ..generic.model_admin import ThenaAdmin
from ..generic.search import clean_term, run_matches
from ..live.changes import ChangeToken

PENDING = Q(status=Approval.Status.PENDING)
_MAX_CARDS = 50


def _approve(approval: Approval, reason: str, user: Any) -> Outcome:
    if actions.approve(user, approval):
        return Outcome(True, gettext("Approved."))
    return _too_late(approval)


def _reject(approval: Approval, reason: str, user: Any) -> Outcome:
    if actions.reject(user, approval, reason):
        return Outcome(True, gettext("Rejected."))
    return _too_late(approval)


def _too_late(approval: Approval) -> Outcome:
    approval.refresh_from_db(fields=["status"])
    text = gettext("Nothing changed: it had been settled (%s).") % approval.get_status_display()
    return Outcome(False, text)


APPROVE = Action(
    name="approve",
    permission="decide",
    label=_("Approve"),
    list_label=_("Approve selected %(verbose_name_plural)s"),
    icon="tick",
    explanation=_("The tool is called with these arguments, and the run goes on."),
    perform=_approve,
    applies_to=PENDING,
    look="primary",
)
REJECT = Action(
    name="reject",
    permission="decide",
    label=_("Reject"),
    list_label=_("Reject selected %(verbose_name_plural)s"),
    icon="cross",
    explanation=_("The tool is not called. The run goes on, and the model is told why."),
    perform=_reject,
    applies_to=PENDING,
    reason_help=_("The model reads it, and may pass it on to the contact."),
)


@dataclass(frozen=True)
class Card:
    approval: Approval
    arguments: list[tuple[str, str]]
    buttons: SafeString

    @property
    def is_pending(self) -> bool:
        return self.approval.status == Approval.Status.PENDING


def approval_cards(request: HttpRequest, approvals: QuerySet[Approval]) -> list[Card]:
    """Build the cards of `admin/thena_django/parts/approvals.html`, the pending ones first."""
    may_decide = request.user.has_perm("thena_django.decide_approval")

    def card(approval: Approval) -> Card:
        offered = (APPROVE, REJECT) if may_decide else ()
        form = f"thena-approval-form-{approval.pk}"
        arguments = [(name, display.pretty(value)) for name, value in _arguments(approval).items()]
        return Card(approval, arguments, buttons(request, offered, approval, approval.tool, form))

    ordered = approvals.select_related("decided_by").order_by(
        Case(When(PENDING, then=0), default=1), "pk"
    )
    return [card(approval) for approval in ordered[:_MAX_CARDS]]


def _arguments(approval: Approval) -> Any:
    return mask_named_secrets(approval.arguments)


class ApprovalAdmin(ThenaAdmin):
    row_actions = (APPROVE, REJECT)
    is_live = True
    list_display = ("contact", "state", "call", "requested", "decision")
    list_filter = ("status", RunPlaygroundFilter)
    search_fields = ("tool",)
    search_help_text = _("Tool, name, phone or run id")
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
        bulky = ("data", "position", "output", "typed_output", "traceback", "reply")
        rows = super().get_queryset(request).select_related("run", "decided_by")
        return rows.defer(*(f"run__{name}" for name in bulky))

    def get_list_display(self, request: HttpRequest) -> Any:
        return self.columns_with_buttons(request, self._actions_for)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Approval], search_term: str
    ) -> tuple[QuerySet[Approval], bool]:
        if term := clean_term(search_term):
            by_tool = Q(*(Q(tool__icontains=word) for word in term.split()[:8]))
            queryset = queryset.filter(by_tool | run_matches(request.user, term))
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
        return f"{about}, {row.tool}({display.inline_arguments(_arguments(row))})"

    def badge_of(self, row: Approval) -> str:
        return display.approval_badge(row)

    def _actions_for(self, approval: Approval) -> list[Action]:
        return [APPROVE, REJECT] if approval.status == Approval.Status.PENDING else []

    @admin.display(description=_("contact"))
    def contact(self, approval: Approval) -> str:
        return display.contact_lines(approval.run)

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
            '<div class="thena-wrap thena-long"><code>{}</code> <span class="thena-quiet">{}</span>'
            "</div>",
            approval.tool,
            display.all_arguments(_arguments(approval)),
        )
        if not approval.reason:
            return call
        why = display.excerpt(self.shown_reason(approval), 300)
        return format_html(
            '{} <div class="thena-wrap">{}: <bdi>{}</bdi></div>', call, _("Reason"), why
        )

    @admin.display(description=_("arguments"))
    def all_arguments(self, approval: Approval) -> str:
        return display.code_block(display.pretty(_arguments(approval)))

    @admin.display(description=_("requested"))
    def requested(self, approval: Approval) -> str:
        return display.moment(approval.created_at)

    @admin.display(description=_("decision"))
    def decision(self, approval: Approval) -> str:
        if approval.decided_at is None:
            return format_html(gettext("Expires {}"), display.moment(approval.expires_at))
        return display.two_lines(approval.decided_by or "–", display.moment(approval.decided_at))
