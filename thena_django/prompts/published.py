"""The versions that are live. They are never cached, so a change reaches every worker at once."""

import logging
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from ..conf import get_settings
from ..db.compiled import compiled_query
from ..engine.state.prompts import PromptChoice
from ..models import PromptVersion
from .agents import editable_in

logger = logging.getLogger("thena_django")


def live_version(agent: str, *, tenant: str = "") -> PromptVersion | None:
    """Return the version that the tenant's next run gets: its own, the site's or None."""
    live = PromptVersion.objects.filter(agent=agent, tenant__in={tenant, ""}, is_live=True)
    return live.order_by("-tenant").first()


def published_choices(workflow: str, tenant: str) -> dict[str, PromptChoice]:
    """Return what a run that began now would use, for each agent that has a live version."""
    agents = editable_in(workflow)
    live = LiveVersions(agents, [tenant])
    ids = {agent: pk for agent in agents if (pk := live.id_for(agent, tenant))}
    choices = choices_by_id(ids.values())
    return {agent: choices[pk] for agent, pk in ids.items()}


class LiveVersions:
    """The ids of what is live for some agents and tenants, read in one query."""

    def __init__(self, agents: Collection[str], tenants: Collection[str]) -> None:
        rows = _live(agents=list(agents), tenants=["", *tenants])
        self._ids: dict[tuple[str, str], int] = {(r["agent"], r["tenant"]): r["id"] for r in rows}

    def id_for(self, agent: str, tenant: str) -> int | None:
        return self._ids.get((agent, tenant)) or self._ids.get((agent, ""))


@compiled_query
def _live(*, agents: Any, tenants: Any) -> Any:
    live = PromptVersion.objects.filter(is_live=True, agent__in=agents, tenant__in=tenants)
    return live.values("id", "agent", "tenant")


def choices_by_id(ids: Collection[int]) -> dict[int, PromptChoice]:
    return {row["id"]: _usable_choice(PromptVersion(**row)) for row in _versions(ids=list(ids))}


@compiled_query
def _versions(*, ids: Any) -> Any:
    versions = PromptVersion.objects.filter(pk__in=ids)
    return versions.values("id", "agent", "tenant", "number", "text", "provider")


def has_lost_provider(version: PromptVersion) -> bool:
    """Return whether the version chooses an alias that has left the settings."""
    return bool(version.provider) and version.provider not in get_settings().PROVIDERS


def _usable_choice(version: PromptVersion) -> PromptChoice:
    if not has_lost_provider(version):
        return version.choice
    logger.warning(
        "%s chooses the provider %r, which is not in THENA['PROVIDERS']. The agent's own is used.",
        *(version, version.provider),
    )
    return replace(version.choice, provider="")
