"""Drafting, publishing and rolling back. Permissions are for the caller to check."""

from typing import Any

from django.db.models import Max, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from ..db.transactions import take_advisory_lock, writes
from ..engine.definition.agent import Agent
from ..engine.errors import InvalidInput, ThenaError
from ..engine.support.values import clean_text
from ..models import PromptRelease, PromptVersion
from ..models.contact_columns import MAX_LENGTH
from .agents import base_text, editable_agents, tidy
from .validation import provider_problem, text_problem

_LOCK = int.from_bytes(b"thena.pr")
Kind = PromptRelease.Kind


class PromptConflict(ThenaError):
    """The draft, or what is live, has changed since it was read. Nothing was done."""


@writes
def create_draft(
    agent: str, text: str, *, tenant: str = "", provider: str = "", note: str = "", by: Any = None
) -> PromptVersion:
    """Store a draft, for the site or one tenant. An empty `text` keeps the code's prompt."""
    found = _find_agent(agent)
    content = _checked_content(found, text, provider, note)
    if _short_text("tenant", tenant) != tenant:
        raise InvalidInput("tenant holds a character that cannot be stored.")
    _lock()
    last = _versions(agent, tenant).aggregate(last=Max("number"))["last"] or 0
    return PromptVersion.objects.create(
        agent=agent,
        tenant=tenant,
        number=last + 1,
        created_by=by,
        base_text=base_text(found),
        **content,
    )


@writes
def edit_draft(draft: PromptVersion, *, text: str, provider: str, note: str) -> None:
    content = _checked_content(_find_agent(draft.agent), text, provider, note)
    _lock()
    _change_draft(draft, revision=draft.revision + 1, **content)


@writes
def delete_draft(draft: PromptVersion) -> None:
    _lock()
    _unchanged(draft).delete()


@writes
def publish(draft: PromptVersion, *, by: Any = None) -> None:
    """Make a draft live. Raises PromptConflict if it has changed since `draft` was read."""
    agent = _find_agent(draft.agent)
    _lock()
    stored = _unchanged(draft).get()
    _checked_content(agent, stored.text, stored.provider, stored.note)  # The code may have changed.
    previous = own_live_version(draft.agent, draft.tenant)
    _change_draft(draft, published_at=timezone.now(), previous=previous, base_text=base_text(agent))
    _make_live(draft.agent, draft.tenant, draft, Kind.PUBLISH, "", by)


@writes
def roll_back(
    agent: str,
    *,
    tenant: str = "",
    to: PromptVersion | None = None,
    reason: str = "",
    by: Any = None,
) -> PromptVersion | None:
    """Make an earlier version live again, by default the one that the live one replaced.

    Return it. If the live one replaced none, it is withdrawn and None is returned.
    """
    _lock()
    live = own_live_version(agent, tenant)
    if to is None:
        to = _require(live).previous
    elif not _versions(agent, tenant).filter(pk=to.pk, published_at__isnull=False).exists():
        raise InvalidInput(_("%s was never published for this agent and tenant.") % to)
    elif to == live:
        raise InvalidInput(_("%s is live already.") % to)
    _make_live(agent, tenant, to, Kind.ROLLBACK, reason, by)
    return to


@writes
def withdraw(agent: str, *, tenant: str = "", reason: str = "", by: Any = None) -> None:
    """Leave no version live: the site returns to the code's prompt, and a tenant to the site's."""
    _lock()
    _require(own_live_version(agent, tenant))
    _make_live(agent, tenant, None, Kind.ROLLBACK, reason, by)


@writes
def set_base_text(version: PromptVersion, text: str) -> None:
    """Record the code's prompt as staff last saw it, beside this version's text."""
    PromptVersion.objects.filter(pk=version.pk).update(base_text=text)


def own_live_version(agent: str, tenant: str) -> PromptVersion | None:
    return _versions(agent, tenant).filter(is_live=True).first()


def last_release(agent: str, tenant: str) -> int:
    """Return a number that changes whenever what is live for the tenant may have."""
    releases = PromptRelease.objects.filter(agent=agent, tenant__in={tenant, ""})
    return releases.aggregate(last=Max("pk"))["last"] or 0


def require_last_release(agent: str, tenant: str, seen: int) -> None:
    """Raise unless `last_release` is still `seen`, and keep it so until the caller commits."""
    _lock()
    if last_release(agent, tenant) != seen:
        raise PromptConflict(_("Someone published or rolled back after you opened this page."))


def _lock() -> None:
    # No row would do, as an agent's first version has none before it.
    take_advisory_lock(_LOCK, wait=True)


def _versions(agent: str, tenant: str) -> QuerySet[PromptVersion]:
    return PromptVersion.objects.filter(agent=agent, tenant=tenant)


def _require(live: PromptVersion | None) -> PromptVersion:
    if live is None:
        raise InvalidInput(_("No version is live, so there is nothing to roll back."))
    return live


def _find_agent(name: str) -> type[Agent]:
    if (agent := editable_agents().get(name)) is None:
        problem = _("No registered workflow has an agent “%s” that sets editable_prompt = True.")
        raise InvalidInput(problem % name)
    return agent


def _checked_content(agent: type[Agent], text: str, provider: str, note: str) -> dict[str, Any]:
    if not isinstance(text, str):
        raise InvalidInput(f"text must be a string, not {type(text).__name__}.")
    text, provider = tidy(clean_text(text)), _short_text("provider", provider)
    if problem := text_problem(agent, text) or provider_problem(agent, provider):
        raise InvalidInput(problem)
    return {"text": text, "provider": provider, "note": _short_text("note", note)}


def _short_text(name: str, value: str) -> str:
    if not isinstance(value, str) or len(value) > MAX_LENGTH:
        raise InvalidInput(f"{name} must be a string of at most {MAX_LENGTH} characters.")
    return clean_text(value)


def _unchanged(draft: PromptVersion) -> QuerySet[PromptVersion]:
    """Return the draft's row, or raise if it is no longer the draft that was read."""
    row = PromptVersion.objects.filter(pk=draft.pk)
    if (stored := row.only("published_at", "revision").first()) is None:
        raise PromptConflict(_("The draft has been deleted."))
    if not stored.is_draft:
        raise PromptConflict(_("This version has been published already, and cannot change."))
    if stored.revision != draft.revision:
        raise PromptConflict(_("Someone edited the draft after you opened it."))
    return row


def _change_draft(draft: PromptVersion, **changes: Any) -> None:
    _unchanged(draft).update(**changes)
    for name, value in changes.items():
        setattr(draft, name, value)


def _make_live(
    agent: str, tenant: str, version: PromptVersion | None, kind: str, reason: str, by: Any
) -> None:
    reason = _short_text("reason", reason)
    _versions(agent, tenant).filter(is_live=True).update(is_live=False)
    if version:
        PromptVersion.objects.filter(pk=version.pk).update(is_live=True)
        version.is_live = True
    PromptRelease.objects.create(
        agent=agent, tenant=tenant, kind=kind, version=version, reason=reason, created_by=by
    )
