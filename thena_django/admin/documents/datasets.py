"""Each dataset's size, and the agents that search it."""

from collections import defaultdict
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from django.db.models import Count, Max, Q, Sum
from django.db.models.functions import Length
from django.http import HttpRequest, HttpResponse
from django.utils.text import capfirst

from ...engine.definition.registry import registry
from ...engine.errors import DefinitionError
from ...memory.embed import get_embedding
from ...memory.tools import dataset_searched_by
from ...models import Document, MemoryEntry
from ..generic import display
from ..generic.pages import PageAdmin
from .rows import searchable_models


class DatasetAdmin(PageAdmin):
    permission = "thena_django.view_memoryentry"

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        self.require_view_permission(request)
        rows, agents = self._sizes(request), _agents_by_dataset()
        for dataset in agents.keys() - {dataset for dataset, _ in rows}:
            rows[dataset, ""] = {}
        may_upload = request.user.has_perm("thena_django.add_document")
        context = {
            "datasets": [
                sizes
                | {"name": dataset, "tenant": tenant, "agents": sorted(agents.get(dataset, ()))}
                | {"query": urlencode({"dataset": dataset, "tenant": tenant})}
                for (dataset, tenant), sizes in sorted(rows.items())
            ],
            "searchable_models": searchable_models(request),
            "entries_url": display.page_url(request, MemoryEntry),
            "documents_url": display.page_url(request, Document),
            "search_url": display.admin_url(request, MemoryEntry, "search"),
            "upload_url": may_upload and display.admin_url(request, Document, "add"),
        }
        title = str(capfirst(self.opts.verbose_name_plural))
        template = "admin/thena_django/datasets.html"
        return self.render_page(request, template, title, context | (extra_context or {}))

    def _sizes(self, request: HttpRequest) -> dict[tuple[str, str], dict[str, Any]]:
        figures: dict[str, Any] = {
            "entry_count": Count("pk"),
            "characters": Sum(Length("text")),
            "updated": Max("updated_at"),
        }
        if embedding := get_embedding():
            has_vector = Q(embedded_with__startswith=embedding.label_prefix)
            figures["unembedded"] = Count("pk", filter=~has_vector)
        groups = (
            (MemoryEntry.objects.lasting().unexpired().exclude(dataset=""), figures),
            (Document.objects.all(), {"document_count": Count("pk")}),
        )
        sizes: defaultdict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
        for rows, wanted in groups:
            visible = self.restrict(request, rows).order_by()
            for row in visible.values("dataset", "tenant").annotate(**wanted):
                sizes[row["dataset"], row["tenant"]].update(row)
        return sizes


def _agents_by_dataset() -> dict[str, set[tuple[str, str]]]:
    """Return (agent, workflow) for each registered workflow's agents that have a search tool."""
    found = defaultdict(set)
    for name, registration in list(registry.items()):
        with suppress(DefinitionError):  # A system check reports it.
            for agent in registration.outline.agents:
                for dataset in filter(None, map(dataset_searched_by, agent.tools)):
                    found[dataset].add((agent.__name__, name))
    return found
