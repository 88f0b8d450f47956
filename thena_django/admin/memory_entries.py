"""The notes that runs keep."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from ..models import MemoryEntry
from . import display
from .base import ThenaAdmin
from .filters import TenantFilter


class MemoryEntryAdmin(ThenaAdmin):
    list_display = ("note", "bucket", "contact", "created")
    list_filter = ("bucket", TenantFilter)
    linked_lookups = ("run", "conversation", "dataset")
    search_fields = ("text",)
    search_help_text = _("Text")
    fields = ("text", "bucket", "run", "conversation", "dataset", "key", "tenant", "created_at")
    readonly_fields = ("created_at",)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("thena_django.delete_memoryentry")

    def get_queryset(self, request: HttpRequest) -> QuerySet[MemoryEntry]:
        rows = super().get_queryset(request).select_related("run", "conversation")
        return rows.defer("vector", "run__data", "run__position", "run__output", "run__traceback")

    @admin.display(description=_("text"))
    def note(self, entry: MemoryEntry) -> str:
        text = display.excerpt(entry.text) or "–"
        return format_html('<span class="thena-wrap"><bdi>{}</bdi></span>', text)

    @admin.display(description=_("belongs to"))
    def contact(self, entry: MemoryEntry) -> str:
        owner = entry.run or entry.conversation
        return display.contact_lines(owner) if owner else entry.dataset or "–"

    @admin.display(description=_("created"))
    def created(self, entry: MemoryEntry) -> str:
        return display.moment(entry.created_at)
