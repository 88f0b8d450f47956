"""The outbox: what was sent to contacts, and what did not reach them."""

from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from ...audit import actions
from ...execution.worker.health import late_sends
from ...models import Conversation, OutboundMessage
from ...models.access import visible_to
from ..generic import display
from ..generic.actions import Action, Outcome
from ..generic.filters import ProblemFilter
from ..generic.model_admin import ThenaAdmin
from ..generic.search import clean_term, search_conversations
from ..live.changes import ChangeToken
from .takeover import may_take_over

_PROBLEMS = (OutboundMessage.Status.FAILED, OutboundMessage.Status.UNKNOWN)


def _resend(row: OutboundMessage, reason: str, user: Any) -> Outcome:
    if actions.resend(user, row):
        return Outcome(True, gettext("It will be sent again."))
    return Outcome(False, gettext("Nothing changed: it is not failed or unknown."))


RESEND = Action(
    name="resend",
    permission="resend",
    label=_("Send again"),
    list_label=_("Send selected %(verbose_name_plural)s again"),
    icon="retry",
    explanation=_("It is queued again. One whose outcome is unknown may then arrive twice."),
    perform=_resend,
    applies_to=Q(status__in=_PROBLEMS),
)


def actions_for(row: OutboundMessage) -> list[Action]:
    return [RESEND] if row.status in _PROBLEMS else []


def failure_of(row: OutboundMessage) -> str:
    return ": ".join(filter(None, (row.error_code, display.translated(row.error, row.coded_error))))


class DeliveryFilter(ProblemFilter):
    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        own = [("delayed", _("Will be tried again")), ("late", pgettext_lazy("badge", "Late"))]
        return [*super().lookups(request, model_admin), *own]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if self.value() == "delayed":
            return queryset.delayed()
        if self.value() == "late":
            return queryset & late_sends()
        return super().queryset(request, queryset)


class OutboundMessageAdmin(ThenaAdmin):
    row_actions = (RESEND,)
    is_live = True
    list_display = ("contact", "state", "note", "origin", "created")
    list_filter = (DeliveryFilter, "status", "origin")
    linked_lookups = ("conversation", "run")
    search_fields = ("external_id",)
    search_help_text = _("Name, phone or id at the service")
    fields = (
        *("conversation", "state", "whole_text", "template", "origin", "error_code"),
        *("shown_error", "attempts", "created_at", "attempted_at", "external_id", "run"),
    )
    readonly_fields = fields

    def has_resend_permission(self, request: HttpRequest) -> bool:
        return may_take_over(request)

    def get_queryset(self, request: HttpRequest) -> QuerySet[OutboundMessage]:
        return super().get_queryset(request).select_related("conversation")

    def get_list_display(self, request: HttpRequest) -> Any:
        return self.columns_with_buttons(request, actions_for)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        return search_inbox_messages(request, queryset, search_term), False

    def list_token(self, request: HttpRequest) -> ChangeToken:
        latest = self.get_queryset(request).order_by("-pk")[: self.list_per_page]
        return ChangeToken(list(latest.values_list("pk", "status", "attempts")))

    def describe(self, row: OutboundMessage) -> str:
        return f"{row.conversation}, “{display.excerpt(row.label, 40)}”"

    def badge_of(self, row: OutboundMessage) -> str:
        return display.delivery_badge(row)

    @admin.display(description=_("contact"))
    def contact(self, row: OutboundMessage) -> str:
        return display.contact_lines(row.conversation)

    @admin.display(description=_("status"))
    def state(self, row: OutboundMessage) -> str:
        return display.delivery_badge(row)

    @admin.display(description=_("text"))
    def note(self, row: OutboundMessage) -> str:
        return display.with_problem(row.label, failure_of(row))

    @admin.display(description=_("text"))
    def whole_text(self, row: OutboundMessage) -> str:
        return display.text_block(row.label)

    @admin.display(description=_("error"))
    def shown_error(self, row: OutboundMessage) -> str:
        return display.translated(row.error, row.coded_error) or "–"

    @admin.display(description=_("created"))
    def created(self, row: OutboundMessage) -> str:
        return display.moment(row.created_at)


def search_inbox_messages(request: HttpRequest, rows: QuerySet[Any], term: str) -> QuerySet[Any]:
    """Search inbound or outbound rows by their contact, or by their id at the service."""
    if not (term := clean_term(term)):
        return rows
    contacts = search_conversations(visible_to(request.user, Conversation.objects.all()), term)
    return rows.filter(Q(external_id=term) | Q(conversation__in=contacts.values("pk")))
