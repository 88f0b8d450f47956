"""What an inbox adds to a transcript: what went wrong on the way in, and how each answer fared."""

from django.db.models import Q, QuerySet
from django.http import HttpRequest

from ...models import Conversation, InboundMessage, Message, OutboundMessage
from ...models.access import visible_to
from ..generic import display
from ..generic.actions import button
from .outbound import failure_of, verbs_for
from .takeover import may_take_over
from .transcript import Delivery, Line, Transcript

_MAX_ARRIVING = 50


def add_traffic(request: HttpRequest, transcript: Transcript) -> None:
    lines = {line.message.pk: line for line in transcript.lines}
    _add_deliveries(request, lines)
    sources = visible_to(request.user, InboundMessage.objects.filter(message__in=list(lines)))
    problems = sources.with_problem().values_list("message", "problem", "coded_problem")
    for message_id, text, coded in problems:
        lines[message_id].problems.append(display.translated(text, coded))


def arriving(conversation: Conversation) -> QuerySet[InboundMessage]:
    """Messages that are stored and not yet in the history: in a burst, being fetched, or stuck."""
    rows = InboundMessage.objects.unfinished().filter(conversation=conversation)
    return rows.defer("payload", "details").order_by("written_at", "pk")[:_MAX_ARRIVING]


def _add_deliveries(request: HttpRequest, lines: dict[int, Line]) -> None:
    # A run's reply has no message of its own. It goes under the last thing that the run said.
    by_run = {line.message.run_id: line for line in lines.values()}
    by_run |= {line.message.run_id: line for line in lines.values() if _is_answer(line)}
    by_run.pop(None, None)
    shown = Q(message__in=list(lines)) | Q(message=None, run__in=list(by_run))
    for row in visible_to(request.user, OutboundMessage.objects.filter(shown)).order_by("pk"):
        verbs = verbs_for(row) if may_take_over(request) else []
        buttons: list[str] = [button(request, v, row, display.excerpt(row.text, 40)) for v in verbs]
        line = lines[row.message_id] if row.message_id else by_run[row.run_id]
        line.deliveries.append(Delivery(row, failure_of(row), buttons))


def _is_answer(line: Line) -> bool:
    message = line.message
    return message.role == Message.Role.ASSISTANT and bool(line.text) and not message.lane
