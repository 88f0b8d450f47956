"""The spans of an inbox's messages, on their way in and out."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from django.db.models import F, QuerySet
from opentelemetry import context
from opentelemetry.trace import SpanKind

from ..models import InboundMessage, OutboundMessage
from .sdk import get_telemetry
from .spans import Operation, context_under, read_traceparent


def trace_received(rows: Sequence[InboundMessage]) -> None:
    """Record a span for each contact's message in a webhook, and note it in the unsaved row."""
    if not (telemetry := get_telemetry()) or not telemetry.is_tracing:
        return
    for row in rows:
        if row.kind == InboundMessage.Kind.MESSAGE:
            # Not the service's id for it, in which WhatsApp encodes the phone.
            about = {"thena.inbox": row.inbox, "thena.tenant": row.tenant}
            received = Operation(telemetry, f"receive {row.inbox}", about, kind=SpanKind.PRODUCER)
            received.end()
            row.traceparent = received.traceparent


def continuing(row: InboundMessage) -> AbstractContextManager[None]:
    """Have a run that starts in the block join the trace of this message's webhook."""
    return _under(row.traceparent) if row.traceparent else nullcontext()


@contextmanager
def _under(traceparent: str) -> Iterator[None]:
    token = context.attach(context_under(read_traceparent(traceparent)))
    try:
        yield
    finally:
        context.detach(token)


def fetching(row: InboundMessage) -> AbstractContextManager[None]:
    return _request("fetch_media", row.inbox, row.traceparent)


def with_traceparents(rows: QuerySet[OutboundMessage]) -> QuerySet[OutboundMessage]:
    """Have the rows bring their runs' traces, for `sending`."""
    return rows.annotate(traceparent=F("run__traceparent")) if get_telemetry() else rows


def sending(row: OutboundMessage) -> AbstractContextManager[None]:
    return _request("send", row.conversation.inbox, getattr(row, "traceparent", None) or "")


def _request(verb: str, inbox: str, traceparent: str) -> AbstractContextManager[None]:
    if not (telemetry := get_telemetry()):
        return nullcontext()
    name, about, parent = f"{verb} {inbox}", {"thena.inbox": inbox}, read_traceparent(traceparent)
    return Operation(telemetry, name, about, kind=SpanKind.CLIENT, parent=parent).around()
