"""The list of inbound messages, including those that could not be understood."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from ...models import InboundMessage
from ..generic import display
from ..generic.filters import ProblemFilter
from ..generic.model_admin import ThenaAdmin
from ..live.changes import ChangeToken
from .labels import translate_labels
from .outbound import search_inbox_messages


class InboundMessageAdmin(ThenaAdmin):
    """The read-only admin of inbound messages.

    None can be deleted alone: its row is what keeps a repeated webhook from being answered.
    """

    actions = None
    is_live = True
    list_display = ("contact", "kind", "note", "status", "inbox", "received")
    list_filter = (ProblemFilter, "kind", "status")
    linked_lookups = ("conversation",)
    search_fields = ("external_id",)
    search_help_text = _("Name, phone or id at the service")
    fields = (
        *("conversation", "kind", "status", "shown_problem", "whole_text", "contact_name"),
        *("phone_number", "inbox", "business_id", "external_id", "written_at", "received_at"),
    )
    readonly_fields = (*fields, "whole_payload")

    def get_queryset(self, request: HttpRequest) -> QuerySet[InboundMessage]:
        rows = super().get_queryset(request).select_related("conversation")
        return rows.defer("payload", "details")

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        fields = super().get_fields(request, obj)
        # A payload may hold the contact's file, or the key to it.
        may_see_files = request.user.has_perm("thena_django.view_attachment")
        is_odd = obj and obj.kind == InboundMessage.Kind.ODD
        return [*fields, "whole_payload"] if may_see_files or is_odd else fields

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        return search_inbox_messages(request, queryset, search_term), False

    def list_token(self, request: HttpRequest) -> ChangeToken:
        latest = self.get_queryset(request).order_by("-pk")[: self.list_per_page]
        return ChangeToken(list(latest.values_list("pk", "status", "problem")))

    @admin.display(description=_("contact"))
    def contact(self, row: InboundMessage) -> str:
        if row.conversation:
            return display.contact_lines(row.conversation)
        return display.two_lines(row.contact_name or _("No contact"), row.phone_number)

    @admin.display(description=_("text"))
    def note(self, row: InboundMessage) -> str:
        problem = display.translated(row.problem, row.coded_problem)
        return display.with_problem(translate_labels(row.text), problem)

    @admin.display(description=_("problem"))
    def shown_problem(self, row: InboundMessage) -> str:
        return display.translated(row.problem, row.coded_problem) or "–"

    @admin.display(description=_("text"))
    def whole_text(self, row: InboundMessage) -> str:
        return display.text_block(translate_labels(row.text))

    @admin.display(description=_("payload"))
    def whole_payload(self, row: InboundMessage) -> str:
        return display.code_block(row.payload or "–")

    @admin.display(description=_("received"))
    def received(self, row: InboundMessage) -> str:
        return display.moment(row.received_at)
