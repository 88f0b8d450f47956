"""Requests as cards, for `admin/thena_django/parts/approvals.html`."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from ...engine.support.secrets import mask_named_secrets
from ...models import Approval
from ...models.approval import PENDING_FIRST, ApprovalQuerySet
from ..generic import display
from .actions import decision_buttons, permission_needed

_MAX_CARDS = 50


@dataclass(frozen=True)
class Card:
    approval: Approval
    description: str
    arguments: list[tuple[str, str]]
    changes: str
    buttons: SafeString
    #: Who may decide, if the tool says.
    restriction: str


def approval_cards(request: HttpRequest, approvals: ApprovalQuerySet) -> list[Card]:
    """Build the cards, the pending ones first."""
    ordered = approvals.with_runs().order_by(*PENDING_FIRST, "pk")
    return [card_of(request, approval) for approval in ordered[:_MAX_CARDS]]


def card_of(request: HttpRequest, approval: Approval) -> Card:
    form = f"thena-approval-form-{approval.pk}"
    return Card(
        approval,
        description_of(approval),
        [(name, display.pretty(value)) for name, value in shown(approval.arguments).items()],
        changes_of(approval),
        decision_buttons(request, approval, approval.description or approval.tool, form),
        approval.permission and permission_needed(approval),
    )


def shown(arguments: dict[str, Any]) -> Any:
    return mask_named_secrets(arguments)


def description_of(approval: Approval) -> str:
    """Render the tool's own words for the call, with its link."""
    if approval.link:
        text = approval.description or _("Details")
        return format_html('<a href="{}" rel="noreferrer"><bdi>{}</bdi></a>', approval.link, text)
    return approval.description and format_html("<bdi>{}</bdi>", approval.description)


def changes_of(approval: Approval) -> str:
    """Render each argument that staff changed, as it was and as it became."""
    if not (changes := shown(approval.differences(approval.edited_arguments or {}))):
        return ""
    before, as_text = shown(approval.arguments), display.compact
    rows = [
        (name, as_text(before[name]) if name in before else "–", as_text(value))
        for name, value in changes.items()
    ]
    pairs = format_html_join(", ", "{}: <del>{}</del> → <strong>{}</strong>", rows)
    return format_html('<div class="thena-wrap">{} · {}</div>', _("Edited"), pairs)
