"""What the first page shows: each agent, with what is in use and the drafts."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from django.db.models import Q, QuerySet
from django.http import HttpRequest

from ...models import PromptVersion
from ...prompts.agents import editable_agents, workflows_of
from .problems import troubles_of
from .scope import Scope


def overview_context(request: HttpRequest, visible: QuerySet[PromptVersion]) -> dict[str, Any]:
    places: dict[str, dict[str, list[PromptVersion]]] = defaultdict(dict)
    for name in editable_agents():
        places[name][""] = []
    for name, tenant in visible.order_by().values_list("agent", "tenant").distinct():
        places[name][tenant] = []
    for version in visible.filter(Q(is_live=True) | Q(published_at=None)).order_by("-number"):
        places[version.agent].setdefault(version.tenant, []).append(version)
    cards = [_card(Scope(request, visible, name, ""), places[name]) for name in sorted(places)]
    return {"cards": sorted(cards, key=lambda card: card["scope"].agent is None)}


def _card(site: Scope, by_tenant: dict[str, list[PromptVersion]]) -> dict[str, Any]:
    live = {each.tenant: each for rows in by_tenant.values() for each in rows if each.is_live}
    rows = [
        _row(replace(site, tenant=tenant), live.get(tenant) or live.get(""), versions)
        for tenant, versions in sorted(by_tenant.items())
    ]
    return {
        "scope": site,
        "workflows": workflows_of(site.name),
        "draft_url": site.draft_url(),
        "troubles": [trouble for each in live.values() for trouble in troubles_of(site, each)],
        "rows": rows,
    }


def _row(
    scope: Scope, in_use: PromptVersion | None, versions: list[PromptVersion]
) -> dict[str, Any]:
    return {
        "label": scope.label,
        "in_use": in_use,
        "in_use_name": scope.name_of(in_use),
        "in_use_url": in_use and scope.url_of(in_use),
        "drafts": [(each, scope.url_of(each)) for each in versions if each.is_draft],
        "draft_url": scope.tenant and scope.draft_url(),
        "history_url": scope.url("versions"),
        "results_url": results_url(scope),
    }


def results_url(scope: Scope) -> str:
    return scope.url("results") if scope.request.user.has_perm("thena_django.view_run") else ""
