"""Conversations: who has written, and all that was said."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.urls import URLPattern
from django.utils.translation import gettext_lazy as _

from ..execution.deleting import delete_conversations
from ..models import Conversation, Run
from ..models.access import visible_to
from . import display
from .deletion import DeletingAdmin, delete_verb
from .filters import TenantFilter
from .pulses import Pulse, pulse_of_few
from .search import search_conversations
from .transcript import read_transcript

_LISTED_RUNS = 10

DELETE = delete_verb(
    delete_conversations,
    _("Deletes each conversation with its runs and messages, for good. A run in flight is cut."),
)


class ConversationAdmin(DeletingAdmin):
    verbs = (DELETE,)
    is_live = True
    ordering = ["-last_active_at"]
    list_display = ("contact", "session", "last_active", "created")
    list_filter = (TenantFilter,)
    search_fields = ("contact_name",)
    search_help_text = _("Name, phone or session")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        may_delete_runs = request.user.has_perm("thena_django.delete_run")
        return may_delete_runs and super().has_delete_permission(request, obj)

    def get_own_urls(self) -> list[URLPattern]:
        socket = self.socket_path("<str:object_id>/socket/", self.page_pulse, "socket")
        return [socket, *super().get_own_urls()]

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Conversation], search_term: str
    ) -> tuple[QuerySet[Conversation], bool]:
        return search_conversations(queryset, search_term), False

    def list_pulse(self, request: HttpRequest) -> Pulse:
        latest = self.get_queryset(request).order_by("-last_active_at")
        return Pulse(latest.values_list("pk", "last_active_at").first())

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        self.require_view_permission(request)
        conversation = self.get_object(request, object_id)
        if request.method not in ("GET", "HEAD"):
            return HttpResponseNotAllowed(["GET", "HEAD"])
        context = self.page_context(request, conversation) | (extra_context or {})
        template = self.change_form_template or "admin/thena_django/conversation.html"
        return self.render_page(request, str(template), str(conversation), context)

    def page_context(self, request: HttpRequest, conversation: Conversation) -> dict[str, Any]:
        runs = visible_to(request.user, conversation.runs.all())
        runs_url = display.page_url(request, Run)
        messages = visible_to(request.user, conversation.messages.all())
        # Tool traffic belongs to the runs, so it takes the permission to see those.
        messages = messages if runs_url else messages.for_contact()
        transcript = read_transcript(messages.in_order(), conversation.contact_name, runs=runs)
        for line in () if runs_url else transcript.lines:
            line.calls.clear()
        latest = runs.order_by("-pk").defer("data", "position", "output", "traceback", "reply")
        return {
            "conversation": conversation,
            "transcript": transcript,
            "runs": latest[:_LISTED_RUNS] if runs_url else [],
            "runs_url": runs_url and f"{runs_url}?conversation={conversation.pk}",
            "socket_url": display.admin_url(request, Conversation, "socket", conversation.pk),
            "delete_url": self.has_delete_permission(request)
            and display.admin_url(request, Conversation, "delete", conversation.pk),
        }

    def page_pulse(self, request: HttpRequest, object_id: str) -> Pulse:
        self.require_view_permission(request)
        conversation = self.get_object(request, object_id)
        runs = visible_to(request.user, conversation.runs.all())
        return pulse_of_few(runs, conversation.last_number, conversation.last_active_at)

    @admin.display(description=_("contact"))
    def contact(self, conversation: Conversation) -> str:
        return display.contact_lines(conversation)

    @admin.display(description=_("session"))
    def session(self, conversation: Conversation) -> str:
        return display.two_lines(conversation.session_id, conversation.tenant)

    @admin.display(description=_("last active"))
    def last_active(self, conversation: Conversation) -> str:
        return display.moment(conversation.last_active_at)

    @admin.display(description=_("created"))
    def created(self, conversation: Conversation) -> str:
        return display.moment(conversation.created_at)
