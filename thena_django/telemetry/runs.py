"""A run's start and end, which may happen in any process."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from django.db import transaction
from opentelemetry.trace import INVALID_SPAN_CONTEXT, SpanContext, SpanKind

from ..db.transactions import writes
from ..models import Run
from .sdk import Telemetry, get_telemetry, never_fails
from .spans import Operation, read_traceparent


def attributes_of(run: Run) -> dict[str, Any]:
    return {
        "thena.run.id": str(run.pk),
        "thena.workflow": run.workflow,
        "thena.tenant": run.tenant,
        # The row's id. The session id is often a phone number.
        "gen_ai.conversation.id": str(run.conversation_id or ""),
    }


def trace_start(run: Run, caller: SpanContext) -> str:
    """Record the span under which all of a new run's attempts lie, and return its traceparent.

    It ends at once, so no crash can lose it.
    """
    if not (telemetry := get_telemetry()) or not telemetry.is_tracing:
        return ""
    # One trace would never end with runs that schedule their successors, nor open with a batch.
    is_apart = run.batch_id or run.run_at
    parent, links = (INVALID_SPAN_CONTEXT, [caller]) if is_apart else (caller, [])
    name, about = f"start {run.workflow}", attributes_of(run)
    started = Operation(telemetry, name, about, kind=SpanKind.PRODUCER, parent=parent, links=links)
    started.end()
    return started.traceparent


def trace_merge(run: Run, caller: SpanContext) -> None:
    """Link the trace of a message to that of the earlier run which takes it in."""
    if telemetry := get_telemetry():
        links = [read_traceparent(run.traceparent)]
        name = f"merge {run.workflow}"
        Operation(telemetry, name, attributes_of(run), parent=caller, links=links).end()


def trace_untraced(runs: Sequence[Run]) -> None:
    """Give a trace to claimed runs whose caller had no SDK, or each attempt would begin its own."""
    if not (telemetry := get_telemetry()) or not telemetry.is_tracing:
        return
    if untraced := {run.pk: run for run in runs if not run.traceparent}:
        for run in untraced.values():
            run.traceparent = trace_start(run, INVALID_SPAN_CONTEXT)
        never_fails(_store_traceparents)(untraced)


@writes
def _store_traceparents(runs: dict[Any, Run]) -> None:
    # A claim waits for no lock.
    free = Run.objects.filter(pk__in=runs).select_for_update(skip_locked=True, no_key=True)
    Run.objects.bulk_update([runs[pk] for pk in free.values_list("pk", flat=True)], ["traceparent"])


def count_end(telemetry: Telemetry, run: Run) -> None:
    about = {"thena.workflow": run.workflow, "thena.status": str(run.status)}
    telemetry.instruments.runs.add(1, telemetry.instruments.bounded(about))


def record_ends_on_commit(runs: Sequence[Run]) -> None:
    """Record runs that have ended outside any attempt, as one does that is aborted as it waits."""
    if telemetry := get_telemetry():
        transaction.on_commit(partial(_record_ends, telemetry, runs))


@never_fails
def _record_ends(telemetry: Telemetry, runs: Sequence[Run]) -> None:
    for run in runs:
        about = attributes_of(run) | {"thena.status": str(run.status)}
        parent = read_traceparent(run.traceparent)
        ended = Operation(telemetry, f"end {run.workflow}", about, parent=parent)
        if run.status == Run.Status.FAILED:
            ended.fail("CannotResume", run.error)
        ended.end()
        count_end(telemetry, run)
