"""Messages, one by one. None can be deleted alone: that could leave a call without its result."""

from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext_lazy as _

from ...conf.functions import get_mask
from ...engine.support.secrets import mask_named_secrets
from ...models import Message
from ..generic import display
from ..generic.model_admin import ThenaAdmin
from ..generic.search import clean_term, run_matches
from .files import files_by_message
from .transcript import flags_of

#: Text has no index, so a search reads only so many of the latest messages.
SEARCHED_MESSAGES = 50_000


class MessageAdmin(ThenaAdmin):
    actions = None
    list_display = ("text", "speaker", "contact", "created")
    list_filter = ("role",)
    linked_lookups = ("run", "conversation")
    search_fields = ("content",)
    search_help_text = _("Recent text, name, phone or run id")
    fields = (
        *("speaker", "whole_text", "files", "thoughts", "calls", "notes"),
        *("run", "conversation", "created_at"),
    )
    readonly_fields = fields

    def get_queryset(self, request: HttpRequest) -> QuerySet[Message]:
        return super().get_queryset(request).select_related("conversation")

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        message = super().get_object(request, object_id, from_field)
        # Here, as a field cannot know who is looking.
        message.shown_files = files_by_message(request, [message.pk])[message.pk]
        return message

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Message], search_term: str
    ) -> tuple[QuerySet[Message], bool]:
        if not (term := clean_term(search_term)):
            return queryset, False
        newest = Message.objects.order_by("-pk").values_list("pk", flat=True).first() or 0
        by_text = Q(content__icontains=term, pk__gt=newest - SEARCHED_MESSAGES)
        return queryset.filter(by_text | run_matches(request.user, term)), False

    @admin.display(description=_("message"))
    def text(self, message: Message) -> str:
        calls = ", ".join(f"{call['name']}()" for call in message.tool_calls)
        text = display.excerpt(self._content(message, 1_000) or calls) or "–"
        flags = [_("with files")] * message.has_files + flags_of(message)
        tags = format_html_join("", ' <span class="thena-tag">{}</span>', ((f,) for f in flags))
        return format_html('<span class="thena-wrap"><bdi>{}</bdi>{}</span>', text, tags)

    @admin.display(description=_("from"))
    def speaker(self, message: Message) -> str:
        return display.two_lines(message.get_role_display(), message.name)

    @admin.display(description=_("contact"))
    def contact(self, message: Message) -> str:
        return display.contact_lines(message.conversation) if message.conversation else "–"

    @admin.display(description=_("created"))
    def created(self, message: Message) -> str:
        return display.moment(message.created_at)

    @admin.display(description=_("content"))
    def whole_text(self, message: Message) -> str:
        return display.text_block(self._content(message))

    @admin.display(description=_("attachments"))
    def files(self, message: Any) -> str:
        if not message.shown_files:
            return "–"
        context = {"files": message.shown_files}
        return render_to_string("admin/thena_django/parts/files.html", context)

    @admin.display(description=_("reasoning"))
    def thoughts(self, message: Message) -> str:
        if not message.reasoning_text:
            return "–"
        return format_html(
            '<details><summary>{}</summary><div class="thena-text" dir="auto">{}</div></details>',
            *(_("Reasoning"), get_mask()(message.reasoning_text)),
        )

    @admin.display(description=_("tool calls"))
    def calls(self, message: Message) -> str:
        if not message.tool_calls:
            return "–"
        calls = [{call["name"]: call["arguments"]} for call in message.tool_calls]
        text = get_mask()(display.pretty(mask_named_secrets(calls)))
        return display.code_block(text)

    @admin.display(description=_("notes"))
    def notes(self, message: Message) -> str:
        return ", ".join(flags_of(message)) or "–"

    def _content(self, message: Message, length: int | None = None) -> str:
        text = message.content[:length]
        return get_mask()(text) if message.role == Message.Role.TOOL else text
