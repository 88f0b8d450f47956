"""The tenants, datasets and providers that a form offers, so that nobody has to spell one."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext as _

from ...conf import get_settings
from ...memory.tools import declared_datasets
from ...models import Conversation, Document, MemoryEntry, PromptVersion, Run
from ...models.access import is_restricted, visible_to

#: No index has a run's tenant, so only the latest runs are read.
_RECENT_RUNS = 500


def known_tenants(request: HttpRequest) -> set[str]:
    """Return the tenants to offer. "" stands for none."""
    return tenants_in_use(request.user) | {""}


def tenants_in_use(user: Any) -> set[str]:
    """Return the tenants that have rows within the user's reach, or an inbox."""
    latest = Run.objects.order_by("-pk").values("pk")[:_RECENT_RUNS]
    groups: list[QuerySet[Any]] = [
        Conversation.objects.all(),
        Run.objects.filter(pk__in=latest),
        _dataset_entries(),
        Document.objects.all(),
    ]
    found: set[str] = set()
    for rows in groups:
        found.update(visible_to(user, rows).order_by().values_list("tenant", flat=True).distinct())
    if not is_restricted(user):  # A policy judges only stored rows.
        for inbox in get_settings().INBOXES.values():
            found |= {inbox.TENANT, *(number.TENANT or "" for number in inbox.NUMBERS.values())}
    return found


def known_datasets(request: HttpRequest) -> set[str]:
    """Return the datasets that have rows within the user's reach, or a tool."""
    groups: list[QuerySet[Any]] = [_dataset_entries(), Document.objects.all()]
    visible = (visible_to(request.user, rows).order_by() for rows in groups)
    return declared_datasets.union(
        *(r.values_list("dataset", flat=True).distinct() for r in visible)
    )


def allowed_providers(request: HttpRequest) -> list[str]:
    """Return the aliases that the user may choose for a version or a replay.

    An alias may hold another tenant's key, and the policy cannot judge one. So a user under it
    gets only those that a version in their reach names already, which a superuser chose first.
    """
    aliases = list(get_settings().PROVIDERS)
    if not is_restricted(request.user):
        return aliases
    versions = visible_to(request.user, PromptVersion.objects.all())
    named = set(versions.values_list("provider", flat=True))
    return [alias for alias in aliases if alias in named]


def look_alike(name: str, known: set[str]) -> str:
    """Return the known name of which a new one may be a misspelling, or ""."""
    folded = {each.casefold(): each for each in sorted(known)}
    close = [] if name in known else get_close_matches(name.casefold(), folded, 1, 0.8)
    return folded[close[0]] if close else ""


def label_tenants(tenants: Iterable[str]) -> list[tuple[str, str]]:
    return [(name, name or _("No tenant")) for name in sorted(tenants)]


def _dataset_entries() -> QuerySet[MemoryEntry]:
    return MemoryEntry.objects.lasting().exclude(dataset="")
