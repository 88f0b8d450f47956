"""What a version's page shows."""

import hashlib
from typing import Any

from django.http import Http404
from django.utils.translation import gettext as _

from ...models import PromptVersion
from ...prompts.placeholders import text_warnings
from ..generic.display import log_entries
from .comparison import code_change, compare_versions, provider_name
from .overview import results_url
from .problems import has_code_changed, provider_trouble
from .scope import Scope, find_version, version_badge

#: In an address, in place of a version's id.
CODE = "code"
_MAX_OFFERED = 100
_MAX_ENTRIES = 50


def version_context(scope: Scope, version: PromptVersion) -> dict[str, Any]:
    other = _compared_with(scope, version)
    return (
        notices_context(scope, version)
        | _buttons(scope, version)
        | {
            "badge": version_badge(version),
            "provider": provider_name(version),
            "comparison": compare_versions(scope, other, version),
            "others": _others(scope, version, other),
            "compared_with": str(other.pk) if other else CODE,
            "log": log_entries(version, _MAX_ENTRIES),
            "history_url": scope.url("versions"),
            "results_url": results_url(scope),
        }
    )


def notices_context(scope: Scope, version: PromptVersion) -> dict[str, Any]:
    """Return what `prompts/notices.html` needs."""
    return {
        "scope": scope,
        "version": version,
        "provider_trouble": provider_trouble(scope, version),
        "text_warnings": list(text_warnings(scope.agent, version.text)) if scope.agent else [],
        "code_change": has_code_changed(scope, version) and code_change(scope, version),
    }


def code_digest(scope: Scope) -> str:
    return hashlib.sha256(scope.base_text.encode()).hexdigest()


def _buttons(scope: Scope, version: PromptVersion) -> dict[str, Any]:
    def url(view: str, verb: str) -> str:
        return scope.url_of(version, view) if scope.may(verb) else ""

    if version.is_draft:
        return {
            "edit_url": scope.agent and url("edit", "draft"),
            "publish_url": scope.agent and url("publish", "publish"),
            "delete_url": url("delete", "draft"),
        }
    target = {} if version.is_live else {"to": version.pk}
    return {
        "draft_url": scope.draft_url(source=version.pk),
        "roll_back_url": scope.may("roll_back") and scope.url("roll_back", **target),
        "review_url": version.is_live and url("review", "publish"),
        "code_digest": code_digest(scope),
    }


def _compared_with(scope: Scope, version: PromptVersion) -> PromptVersion | None:
    if not (asked := scope.request.GET.get("with")):
        return scope.in_use if version.is_draft else version.previous
    return version_or_code(scope, asked)


def version_or_code(scope: Scope, asked: str) -> PromptVersion | None:
    """Return the agent's version with this id, of any tenant in reach, or None for CODE."""
    if asked == CODE:
        return None
    if (found := find_version(scope.visible.filter(agent=scope.name), asked)) is None:
        raise Http404(_("There is no such %s.") % PromptVersion._meta.verbose_name)
    return found


def _others(
    scope: Scope, version: PromptVersion, chosen: PromptVersion | None
) -> list[tuple[str, str]]:
    def label(each: PromptVersion | None) -> str:
        if each == scope.in_use:
            return _("%s (in use)") % scope.name_of(each)
        return (
            _("%s (draft)") % scope.name_of(each) if each and each.is_draft else scope.name_of(each)
        )

    near = scope.with_the_sites.defer("text", "base_text")[:_MAX_OFFERED]
    live = scope.visible.filter(agent=scope.name, is_live=True).defer("text", "base_text")
    offered = dict.fromkeys([None, *near, *live.order_by("tenant")[:_MAX_OFFERED], chosen])
    return [(str(each.pk) if each else CODE, label(each)) for each in offered if each != version]
