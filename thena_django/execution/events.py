"""The events of a whole run, the same for listeners and for followers."""

from collections.abc import Sequence
from typing import Any

from ..db.clock import as_aware
from ..engine.events import ExecutionEvent, now
from ..engine.waits import PendingWait
from ..models import Run


def started_event(run: Run) -> ExecutionEvent:
    return ExecutionEvent(
        run_id=str(run.pk), type="run.started", name=run.workflow, status="running"
    )


def waiting_event(
    run: Run, approvals: list[dict[str, Any]], waits: Sequence[PendingWait] = ()
) -> ExecutionEvent:
    details: dict[str, Any] = {"approvals": approvals}
    if waits:
        details["waits"] = [wait.as_json() for wait in waits]
    if run.exchange is None:
        details |= {"reply": run.reply} | _citations_of(run)
    return ExecutionEvent(
        run_id=str(run.pk),
        type="run.waiting",
        name=run.workflow,
        status="waiting",
        details=details,
    )


def finished_event(run: Run) -> ExecutionEvent:
    return ExecutionEvent(
        run_id=str(run.pk),
        type="run.finished",
        name=run.workflow,
        status=str(run.status),
        at=as_aware(run.finished_at) if run.finished_at else now(),
        details={
            "reply": run.reply,
            "is_cut": run.is_cut,
            "output": run.output,
            "error": run.error,
            "abort_reason": run.abort_reason,
            "stop_reason": run.stop_reason,
            "usage": vars(run.usage) | {"cost_usd": str(run.cost_usd)},
            **_citations_of(run),
        },
    )


def _citations_of(run: Run) -> dict[str, Any]:
    return {"citations": run.citations} if run.citations else {}
