"""Starts and ends spans, and carries their ids through the database.

Only a span's id is carried. Baggage and `tracestate` are anybody's text, and stay with the caller.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import Link, SpanContext, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from . import content
from .sdk import Telemetry, current_span_context, never_fails

_W3C = TraceContextTextMapPropagator()


def read_traceparent(traceparent: str) -> SpanContext:
    """Return the span that a column names. An empty one gives an invalid span, so a new trace."""
    return trace.get_current_span(_W3C.extract({"traceparent": traceparent})).get_span_context()


def context_under(parent: SpanContext) -> context.Context:
    """Return a context that holds this span and nothing else."""
    return trace.set_span_in_context(trace.NonRecordingSpan(parent), context.Context())


class Operation:
    """A span that has begun, under `parent` or else the current one.

    An exception's text may quote a customer, so only its class is recorded unless the site asks.
    """

    def __init__(
        self,
        telemetry: Telemetry,
        name: str,
        attributes: Mapping[str, Any],
        *,
        kind: SpanKind = SpanKind.INTERNAL,
        parent: SpanContext | None = None,
        links: Sequence[SpanContext] = (),
    ) -> None:
        parent = current_span_context() if parent is None else parent
        started = never_fails(telemetry.tracer.start_span)(
            name,
            context_under(parent),
            kind,
            _present(attributes),
            [Link(each) for each in links if each.is_valid],
        )
        self.span = started or trace.NonRecordingSpan(parent)
        self.error_type = ""
        self._began_at = time.monotonic()
        self._token: Any = None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began_at

    @property
    def traceparent(self) -> str:
        headers: dict[str, str] = {}
        _W3C.inject(headers, trace.set_span_in_context(self.span))
        return headers.get("traceparent", "")

    @property
    def records_content(self) -> bool:
        return self.span.is_recording() and content.is_wanted()

    def make_current(self) -> None:
        """Have spans nest under it, in this task and the tasks and threads that it starts."""
        self._token = context.attach(trace.set_span_in_context(self.span))

    def add(self, attributes: Mapping[str, Any]) -> None:
        self.span.set_attributes(_present(attributes))

    @never_fails
    def fail(self, error_type: str, detail: BaseException | str = "") -> None:
        self.error_type = error_type
        self.span.set_attribute("error.type", error_type)
        self.span.set_status(StatusCode.ERROR)
        if detail and self.records_content:
            self.span.set_status(StatusCode.ERROR, content.error_text(detail))

    @never_fails
    def end(self) -> None:
        if self._token:
            context.detach(self._token)
        self.span.end()

    @contextmanager
    def around(self) -> Iterator[None]:
        """Be the current span of the block, and end with it."""
        self.make_current()
        try:
            yield
        except Exception as error:
            self.fail(type(error).__name__, error)
            raise
        finally:
            self.end()


def _present(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None and value != ""}
