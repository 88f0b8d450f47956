"""What an inbox adds to a transcript: labels, inbound problems, and how each answer fared."""

from typing import Any

from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext as _

from ...engine.wording import Code
from ...models import Conversation, InboundMessage, Message, OutboundMessage
from ...models.access import visible_to
from ...outbox.interim import places_in
from ..generic import display
from ..generic.actions import button
from .labels import translate_labels
from .outbound import actions_for, failure_of
from .takeover import may_take_over
from .transcript import Delivery, Row, Transcript

_MAX_ARRIVING = 50


def add_delivery_details(request: HttpRequest, transcript: Transcript) -> None:
    rows = {row.message.pk: row for row in transcript.rows}
    _add_deliveries(request, rows)
    _flag_unsent_interim_texts(transcript.rows)
    sources = visible_to(request.user, InboundMessage.objects.filter(message__in=list(rows)))
    for message_id in sources.values_list("message", flat=True).order_by().distinct():
        rows[message_id].text = translate_labels(rows[message_id].text)
    problems = sources.with_problem().values_list("message", "problem", "coded_problem")
    for message_id, text, coded in problems:
        rows[message_id].problems.append(display.translated(text, coded))
    for message_id in _edited_unreadably(sources, transcript.rows):
        rows[message_id].problems.append(display.translated(Code.UNREADABLE_EDIT()))


def arriving(conversation: Conversation) -> QuerySet[InboundMessage]:
    """Return stored messages not yet in the history: in a burst, being fetched, or stuck."""
    rows = InboundMessage.objects.unfinished().filter(conversation=conversation)
    return rows.defer("payload", "details").order_by("written_at", "pk")[:_MAX_ARRIVING]


def _add_deliveries(request: HttpRequest, rows: dict[int, Row]) -> None:
    # A run's reply has no message of its own. It goes under the last thing that the run said.
    by_run = {row.message.run_id: row for row in rows.values()}
    by_run |= {row.message.run_id: row for row in rows.values() if _is_answer(row)}
    by_run.pop(None, None)
    # A run that waits has a reply in each of its exchanges.
    by_exchange = {
        (r.message.run_id, r.message.exchange): r for r in rows.values() if _is_answer(r)
    }
    shown = Q(message__in=list(rows)) | Q(message=None, run__in=list(by_run))
    for sent in visible_to(request.user, OutboundMessage.objects.filter(shown)).order_by("pk"):
        offered = actions_for(sent) if may_take_over(request) else []
        buttons: list[str] = [
            button(request, each, sent, display.excerpt(sent.label, 40)) for each in offered
        ]
        if sent.message_id:
            row = rows[sent.message_id]
        else:
            row = by_exchange.get((sent.run_id, sent.exchange)) or by_run[sent.run_id]
        row.deliveries.append(Delivery(sent, failure_of(sent), buttons))


def _edited_unreadably(sources: QuerySet[InboundMessage], rows: list[Row]) -> QuerySet[Any, Any]:
    """Return the ids of the messages whose new text the service could not give."""
    edits = InboundMessage.objects.filter(
        conversation__in={row.message.conversation_id for row in rows},
        kind=InboundMessage.Kind.EDIT,
        details__has_key="placeholder_for",
    )
    edited = sources.filter(external_id__in=edits.values("about_id"))
    return edited.values_list("message", flat=True)


def _flag_unsent_interim_texts(rows: list[Row]) -> None:
    """Flag what an agent wrote beside its tool calls, where its run's reply went without it."""
    by_run: dict[object, list[OutboundMessage]] = {}
    for sent in (each.row for row in rows for each in row.deliveries if each.row.run_id):
        by_run.setdefault(sent.run_id, []).append(sent)
    for row in rows:
        message = row.message
        is_interim = message.tool_calls and row.text and not (row.is_aside or message.is_unsaid)
        replies = by_run.get(message.run_id) if is_interim else None
        if replies and message.sequence not in places_in(replies):
            row.flags.append(_("not sent"))


def _is_answer(row: Row) -> bool:
    message = row.message
    return message.role == Message.Role.ASSISTANT and bool(row.text) and not message.lane
