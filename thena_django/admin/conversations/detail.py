"""What a conversation's page shows."""

import secrets
from typing import Any
from urllib.parse import urlencode

from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext as _

from ...models import (
    Approval,
    Conversation,
    ConversationState,
    MemoryEntry,
    Message,
    OutboundMessage,
    Run,
    Summary,
)
from ...models.access import visible_to
from ...models.approval import ApprovalQuerySet
from ..approvals.cards import approval_cards
from ..generic import display
from ..live.changes import ChangeToken, detail_token
from .compose import compose_links
from .deliveries import add_delivery_details, arriving
from .desk.page import desk_context, desk_token
from .labels import translate_labels
from .takeover import may_take_over, takeover_buttons
from .transcript import Row, Transcript, read_transcript

_LISTED = 10
_READS_REQUESTS = ("view_run", "view_approval", "decide_approval")
_WATCHED_DELIVERIES = 50


def conversation_context(request: HttpRequest, conversation: Conversation) -> dict[str, Any]:
    runs = visible_to(request.user, conversation.runs.all())
    runs_url = display.page_url(request, Run)
    latest = runs.order_by("-pk").defer("data", "position", "output", "traceback", "reply")
    successor = Conversation.objects.filter(pk=conversation.continued_in_id or 0)
    transcript = _transcript(request, conversation, runs, shows_tools=bool(runs_url))
    shown = [row.message.pk for row in transcript.rows if row.message.role == Message.Role.USER]
    last_seen = max(shown, default=0)
    unread = list(arriving(conversation)) if conversation.inbox else []
    return {
        "conversation": conversation,
        "transcript": transcript,
        "last_seen": last_seen,
        **_requests(request, conversation),
        **desk_context(request, conversation, transcript),
        "arriving": [(row, translate_labels(row.text)) for row in unread],
        "buttons": takeover_buttons(request, conversation, last_seen),
        "reply_url": may_take_over(request)
        and display.admin_url(request, Conversation, "reply", conversation.pk),
        "reply_token": secrets.token_hex(16),
        **compose_links(request, conversation, last_seen),
        "continued_in": visible_to(request.user, successor).first(),
        # It is written from tool results too, so it takes the same permission.
        "summary": _summary(conversation) if runs_url else None,
        "runs": _listed_runs(latest) if runs_url else [],
        "runs_url": runs_url and f"{runs_url}?conversation={conversation.pk}",
        "log": display.log_entries(conversation, _LISTED),
        "socket_url": display.admin_url(request, Conversation, "socket", conversation.pk),
        **_state(request, conversation),
    } | _facts(request, conversation)


def _listed_runs(latest: QuerySet[Run]) -> list[Run]:
    """Return the latest runs, and then older ones that still wait."""
    listed = list(latest[:_LISTED])
    if len(listed) == _LISTED:
        listed += latest.filter(finished_at=None, pk__lt=listed[-1].pk)[:_LISTED]
    return listed


def conversation_token(request: HttpRequest, conversation: Conversation) -> ChangeToken:
    deliveries = conversation.outbound_messages.order_by("-pk")[:_WATCHED_DELIVERIES]
    return detail_token(
        visible_to(request.user, conversation.runs.all()),
        (conversation.last_number, conversation.last_active_at),
        (conversation.held_at, conversation.held_by_id, conversation.waiting_since),
        list(deliveries.values_list("pk", "status", "attempts")),
        list(arriving(conversation).values_list("pk", "status", "problem")),
        list(_pending(conversation).values_list("pk")),
        desk_token(request, conversation),
    )


def _requests(request: HttpRequest, conversation: Conversation) -> dict[str, Any]:
    pending = visible_to(request.user, _pending(conversation))
    # A card has a tool's arguments, so it takes a permission that shows those elsewhere.
    if any(request.user.has_perm(f"thena_django.{name}") for name in _READS_REQUESTS):
        return {"approvals": approval_cards(request, pending)}
    return {"has_unseen_request": pending.exists()}


def _pending(conversation: Conversation) -> ApprovalQuerySet:
    return Approval.objects.pending().filter(run__conversation=conversation, run__finished_at=None)


def _transcript(
    request: HttpRequest, conversation: Conversation, runs: QuerySet[Run], *, shows_tools: bool
) -> Transcript:
    messages = visible_to(request.user, conversation.messages.all())
    # Tool calls and results belong to the runs, so it takes the permission to see those.
    messages = messages if shows_tools else messages.for_contact()
    transcript = read_transcript(request, messages.in_order(), conversation.contact_name, runs=runs)
    if not shows_tools:
        transcript.hide_calls_and_reasoning()
    if conversation.inbox:
        add_delivery_details(request, transcript)
    said = [row for row in transcript.rows if row.has_content and not row.is_aside]
    for row in reversed(said):
        if row.message.role == Message.Role.USER:
            row.flags.append(_("not yet answered"))
        elif _is_answer(row, conversation):
            break
    return transcript


def _is_answer(row: Row, conversation: Conversation) -> bool:
    """Return whether the contact got it, and it is more than an apology or a notice of delay."""
    parts = [each.row for each in row.deliveries]
    if conversation.inbox and row.message.tool_calls and not parts:
        return False
    stock = (OutboundMessage.Origin.FALLBACK, OutboundMessage.Origin.NOTICE)
    return all(
        part.status in OutboundMessage.HAS_LEFT and part.origin not in stock for part in parts
    )


def _summary(conversation: Conversation) -> Message | None:
    current = Summary.objects.filter(conversation=conversation).values("message")
    return Message.objects.filter(pk__in=current, is_hidden=False).first()


def _state(request: HttpRequest, conversation: Conversation) -> dict[str, Any]:
    if not (state := ConversationState.objects.filter(conversation=conversation).first()):
        return {}
    # Like a run's data, it is the site's own, and may hold what no model or contact is shown.
    may_view = request.user.has_perm("thena_django.view_run_data")
    return {"specialists": state.specialists, "state": state.values if may_view else None}


def _facts(request: HttpRequest, conversation: Conversation) -> dict[str, Any]:
    if not (url := display.page_url(request, MemoryEntry)):
        return {}
    facts = visible_to(request.user, MemoryEntry.objects.filter(conversation=conversation))
    scope = urlencode({"tenant": conversation.tenant, "session_id": conversation.session_id})
    may_add = request.user.has_perm("thena_django.add_memoryentry")
    return {
        "facts": facts.unexpired().defer("vector").order_by("-updated_at")[:_LISTED],
        "facts_url": f"{url}?conversation={conversation.pk}",
        "add_fact_url": may_add and f"{display.admin_url(request, MemoryEntry, 'add')}?{scope}",
    }
