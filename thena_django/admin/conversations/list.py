"""Conversations: who has written, and all that was said."""

from functools import partial
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.urls import URLPattern
from django.utils.translation import gettext_lazy as _

from ...messaging import serve_attachment
from ...models import Conversation
from ..generic import display
from ..generic.deletion import DeletingAdmin, delete_action
from ..generic.filters import TakeoverFilter, TenantFilter
from ..generic.search import search_conversations
from ..live.changes import ChangeToken
from .compose import compose_view
from .desk.assignment import ASSIGN_TO_ME, UNASSIGN, AssigneeFilter
from .desk.page import desk_urls
from .detail import conversation_context, conversation_token
from .erasure import describe_what_stays, person_url, person_view
from .inbox import conversation_list_token
from .takeover import HAND_BACK, MARK_DONE, TAKE_OVER, mark_done_view, may_take_over, reply_view

DELETE = delete_action(
    _("Deletes each conversation with its runs and messages, for good. A run in flight is cut."),
    caveat=describe_what_stays,
)


class ConversationAdmin(DeletingAdmin):
    row_actions = (TAKE_OVER, HAND_BACK, MARK_DONE, ASSIGN_TO_ME, UNASSIGN, DELETE)
    is_live = True
    change_list_template = "admin/thena_django/conversation_list.html"
    ordering = ["-last_active_at"]
    list_display = ("contact", "state", "assignee", "session", "last_active", "created")
    list_filter = (TakeoverFilter, AssigneeFilter, TenantFilter)
    search_fields = ("contact_name",)
    search_help_text = _("Name, phone or session")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        may_delete_runs = request.user.has_perm("thena_django.delete_run")
        return may_delete_runs and super().has_delete_permission(request, obj)

    def has_take_over_permission(self, request: HttpRequest) -> bool:
        return may_take_over(request)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Conversation]:
        return super().get_queryset(request).select_related("held_by", "assigned_to")

    def get_own_urls(self) -> list[URLPattern]:
        return [
            self.socket_path("<str:object_id>/socket/", self.page_token, "socket"),
            self.view_path("<str:object_id>/reply/", partial(reply_view, self), "reply"),
            self.view_path("person/", partial(person_view, self), "find_person"),
            self.view_path("<str:object_id>/person/", partial(person_view, self), "person"),
            self.view_path("<str:object_id>/compose/", partial(compose_view, self), "compose"),
            self.view_path("attachments/<int:pk>/", serve_attachment, "attachment"),
            self.view_path(
                "<str:object_id>/mark_done/", partial(mark_done_view, self), "mark_done"
            ),
            *desk_urls(self),
            *super().get_own_urls(),
        ]

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Conversation], search_term: str
    ) -> tuple[QuerySet[Conversation], bool]:
        return search_conversations(queryset, search_term), False

    def list_token(self, request: HttpRequest) -> ChangeToken:
        return conversation_list_token(self.get_queryset(request))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        own = {"person_url": person_url(request)}
        return super().changelist_view(request, own | (extra_context or {}))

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
        delete_url = display.admin_url(request, Conversation, "delete", conversation.pk)
        context = conversation_context(request, conversation)
        context["person_url"] = person_url(request, conversation)
        return context | {"delete_url": self.has_delete_permission(request) and delete_url}

    def page_token(self, request: HttpRequest, object_id: str) -> ChangeToken:
        self.require_view_permission(request)
        return conversation_token(request, self.get_object(request, object_id))

    def badge_of(self, row: Conversation) -> str:
        return display.takeover_badge(row)

    @admin.display(description=_("status"))
    def state(self, conversation: Conversation) -> str:
        return display.takeover_badge(conversation)

    @admin.display(description=_("contact"))
    def contact(self, conversation: Conversation) -> str:
        return display.contact_lines(conversation)

    @admin.display(description=_("assigned to"))
    def assignee(self, conversation: Conversation) -> str:
        return display.two_lines(conversation.assigned_to or "", "")

    @admin.display(description=_("session"))
    def session(self, conversation: Conversation) -> str:
        return display.two_lines(conversation.session_id, conversation.tenant)

    @admin.display(description=_("last active"))
    def last_active(self, conversation: Conversation) -> str:
        return display.moment(conversation.last_active_at)

    @admin.display(description=_("created"))
    def created(self, conversation: Conversation) -> str:
        return display.moment(conversation.created_at)
