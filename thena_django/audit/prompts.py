"""What staff do to prompt versions, each with its log entry, as in `actions`."""

from typing import Any

from django.utils.translation import gettext as _

from ..db.transactions import writes
from ..models import PromptVersion
from ..prompts import versions
from . import log


@writes
def create_draft(
    by: Any, agent: str, tenant: str, source: PromptVersion | None, **content: str
) -> PromptVersion:
    draft = versions.create_draft(agent, tenant=tenant, by=by, **content)
    if source and source.text:  # A copy lacks the code's changes, as its source does.
        versions.set_base_text(draft, source.base_text)
    log.addition(by, draft)
    return draft


@writes
def edit_draft(by: Any, draft: PromptVersion, **content: str) -> None:
    versions.edit_draft(draft, **content)
    log.change(by, draft, _("Edit the draft"))


@writes
def delete_draft(by: Any, draft: PromptVersion) -> None:
    versions.delete_draft(draft)
    log.deletion(by, PromptVersion, draft.pk, str(draft))


@writes
def publish(by: Any, draft: PromptVersion, seen_release: int) -> None:
    versions.require_last_release(draft.agent, draft.tenant, seen_release)
    versions.publish(draft, by=by)
    log.change(by, draft, _("Publish"))


@writes
def roll_back(
    by: Any, live: PromptVersion | None, to: PromptVersion | None, seen_release: int, reason: str
) -> None:
    """Replace `live` with the earlier version `to`, or with none. One of them is given."""
    either = live or to
    assert either is not None
    versions.require_last_release(either.agent, either.tenant, seen_release)
    if to:
        versions.roll_back(to.agent, tenant=to.tenant, to=to, reason=reason, by=by)
        log.change(by, to, _("Roll back to this version"), reason)
    else:
        versions.withdraw(either.agent, tenant=either.tenant, reason=reason, by=by)
    if live:
        log.change(by, live, _("Roll back from this version"), reason)


@writes
def mark_reviewed(by: Any, version: PromptVersion, base_text: str) -> None:
    versions.set_base_text(version, base_text)
    log.change(by, version, _("Keep this version as it is"))
