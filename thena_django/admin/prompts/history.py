"""The page of an agent's versions, and of who published and rolled back what."""

from typing import Any

from django.core.paginator import Paginator

from ...models import PromptRelease
from .overview import results_url
from .problems import troubles_of
from .scope import Scope, version_badge
from .version import CODE

_PER_PAGE = 50


def heading_context(scope: Scope) -> dict[str, Any]:
    return {
        "scope": scope,
        "in_use_name": scope.name_of(scope.in_use),
        "draft_url": scope.draft_url(),
        "roll_back_url": scope.live and scope.may("roll_back") and scope.url("roll_back"),
        "history_url": scope.url("versions"),
        "results_url": results_url(scope),
        "troubles": list(troubles_of(scope, scope.in_use)) if scope.in_use else [],
    }


def history_context(scope: Scope) -> dict[str, Any]:
    asked = scope.request.GET.get("page")
    versions = scope.versions.defer("text", "base_text").select_related("created_by")
    releases = PromptRelease.objects.filter(agent=scope.name, tenant=scope.tenant).order_by("-pk")
    releases = releases.select_related("version", "created_by")
    releases = releases.defer("version__text", "version__base_text")
    lists: list[Any] = [versions, releases]
    pages = [Paginator(rows, _PER_PAGE).get_page(asked) for rows in lists]
    number = max(page.number for page in pages)
    shown_versions, shown_releases = (page if page.number == number else [] for page in pages)
    return heading_context(scope) | {
        "versions": [(each, scope.url_of(each), version_badge(each)) for each in shown_versions],
        "releases": [
            (each, each.version and scope.url_of(each.version), scope.name_of_target(each.version))
            for each in shown_releases
        ],
        "from_code_url": scope.draft_url(source=CODE),
        "older_url": any(p.has_next() for p in pages) and scope.url("versions", page=number + 1),
    }
