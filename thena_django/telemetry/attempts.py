"""The span of one attempt at a run, and that of the summary which may follow the run."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from functools import partial
from typing import Any

from ..conf import get_settings
from ..engine.interpreter.run import Outcome, StoredRun
from ..engine.llm.cost import chat_observer
from ..engine.state.steps.observer import step_observer
from ..models import Run, Status
from .model_calls import observe_chat
from .runs import attributes_of, count_end
from .sdk import Telemetry, get_telemetry, never_fails
from .spans import Operation, read_traceparent
from .steps import StepSpans


def observe_attempt(run: Run, stored: StoredRun) -> AbstractContextManager["AttemptSpan | None"]:
    """Trace the block as an attempt. The task's context must be its own."""
    telemetry = get_telemetry()
    return AttemptSpan(telemetry, run, stored).around() if telemetry else nullcontext()


def observe_summary(run: Run) -> AbstractContextManager[None]:
    """Trace the block as the writing of a summary. The task's context must be its own."""
    if not (telemetry := get_telemetry()):
        return nullcontext()
    chat_observer.set(partial(observe_chat, telemetry, run))
    name, parent = f"summarise {run.workflow}", read_traceparent(run.traceparent)
    return Operation(telemetry, name, attributes_of(run), parent=parent).around()


class AttemptSpan:
    """No span could stay open from one process to the next, so each attempt has its own."""

    def __init__(self, telemetry: Telemetry, run: Run, stored: StoredRun) -> None:
        self._telemetry, self._run, self._stored = telemetry, run, stored
        self._labels = {
            "gen_ai.operation.name": "invoke_workflow",
            "gen_ai.agent.name": run.workflow,
            "thena.workflow": run.workflow,
        }
        has_crashed_step = any(step.outcome == "crashed" for step in stored.unfinished_steps)
        about = attributes_of(run) | self._labels | _contact_of(run)
        about["thena.run.follows_crash"] = stored.follows_crash or has_crashed_step or None
        name, parent = f"invoke_workflow {run.workflow}", read_traceparent(run.traceparent)
        self._operation = Operation(telemetry, name, about, parent=parent)

    @contextmanager
    def around(self) -> Iterator["AttemptSpan"]:
        telemetry, run = self._telemetry, self._run
        step_observer.set(StepSpans(telemetry, run, _waiting_since(run, self._stored)))
        chat_observer.set(partial(observe_chat, telemetry, run))
        with self._operation.around():
            yield self

    @never_fails
    def conclude(self, outcome: Outcome, run: Run | None) -> None:
        """Record the run as it was stored. None means that another worker has taken it."""
        operation, instruments = self._operation, self._telemetry.instruments
        operation.add({"thena.status": str(run.status) if run else "lost"})
        if run and run.is_finished:
            count_end(self._telemetry, run)
        elif run:
            operation.add({"thena.run.waits_for": _waits_for(outcome)})
        if run and run.status == Status.FAILED and outcome.error:
            operation.fail(type(outcome.error).__name__, outcome.error)
        labels = instruments.bounded(self._labels | {"error.type": operation.error_type})
        instruments.agent_duration.record(operation.seconds, labels)


def _contact_of(run: Run) -> dict[str, Any]:
    if not get_settings().TRACE_CONTACT:
        return {}
    return {
        "session.id": run.session_id,
        "user.id": None if run.user_id is None else str(run.user_id),
        "user.full_name": run.contact_name,
        "thena.contact.phone": run.phone_number,
    }


def _waiting_since(run: Run, stored: StoredRun) -> datetime | None:
    """When the wait for the run's first text began, if only the site is the cause of its length."""
    has_spoken = any(e.message.role == "assistant" and e.message.content for e in stored.entries)
    if has_spoken or stored.decisions or stored.wait_results or run.retries or run.batch_id:
        return None
    return max(run.created_at, run.run_at or run.created_at)


def _waits_for(outcome: Outcome) -> list[str] | None:
    causes = {"event" if wait.event else "sleep" for wait in outcome.waits}
    causes |= {"approval"} if outcome.awaiting_approval else set()
    causes |= {"provider"} if outcome.down else set()
    return sorted(causes) or None
