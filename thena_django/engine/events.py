"""What observers learn about a run: events, and the steps that they describe."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal

StepKind = Literal[
    "workflow", "loop", "parallel", "route", "function", "agent", "model", "tool", "wait"
]
#: What a status does not tell of a step. `Step.Outcome` explains each.
StepOutcome = Literal[
    "", "not_made", "over_budget", "no_thread", "interrupted", "timed_out", "crashed", "parked"
]
EventType = Literal[
    "run.started",
    "run.waiting",
    "run.finished",
    "step.started",
    "step.finished",
    "text.delta",
    "text.reset",
]


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True, kw_only=True)
class ExecutionEvent:
    """Something that happened in a run. It never holds the run's `data`."""

    run_id: str
    type: EventType
    #: The number of the step that it concerns, and of that step's parent.
    step: int | None = None
    parent: int | None = None
    kind: str = ""
    name: str = ""
    status: str = ""
    #: The new text, in a "text.delta".
    text: str = ""
    #: JSON: a step's input, output, error, usage and meta; a run's reply and output.
    details: dict[str, Any] = field(default_factory=dict)
    at: datetime = field(default_factory=now)
    #: In `RunHandle.events()`, the value of `after` that goes on from this event.
    id: str = ""


@dataclass(eq=False, kw_only=True)
class StepRecord:
    """One node of a run's tree of steps. Each field is a column of the Step model."""

    #: Starts and ends are numbered by one counter, which gives the run's events their order.
    number: int
    end_number: int | None = None
    parent_number: int | None = None
    path: str
    kind: str
    name: str
    status: str = "running"
    started_at: datetime = field(default_factory=now)
    ended_at: datetime | None = None
    input: Any = None
    output: Any = None
    error: str = ""
    meta: dict[str, Any] = field(default_factory=dict)
    chat_calls: int = 0
    tool_calls: int = 0
    tokens: int = 0
    cost_usd: Decimal = Decimal(0)
    unpriced_calls: int = 0
    estimated_calls: int = 0
    #: A model call's text so far. It is cleared when the text is stored as a message. While the
    #: step is open, its row holds only the start of a long one: see `DraftPiece`.
    draft: str = ""
    #: Goes up each time that text already shown is taken back.
    draft_version: int = 0
    #: The sequence of the message that holds the text that this call showed.
    message_sequence: str = ""
    #: For a tool, the id of the model's call.
    call_id: str = ""
    outcome: StepOutcome = ""
    #: When the step was last opened again, and when work on it stopped with the step left open.
    resumed_at: datetime | None = None
    halted_at: datetime | None = None
    #: Of work before `resumed_at`, other than that in `failed_attempts`.
    earlier_seconds: float = 0
    #: Of a model call, tool or function. `state.reopening` describes and bounds the list.
    failed_attempts: list[dict[str, Any]] | None = None

    def event(self, run_id: str, type: EventType, **values: Any) -> ExecutionEvent:
        about = {"step": self.number, "parent": self.parent_number}
        about_step: dict[str, Any] = about | {"kind": self.kind, "name": self.name}
        return ExecutionEvent(run_id=run_id, type=type, **about_step, **values)

    def started_event(self, run_id: str) -> ExecutionEvent:
        details = {"input": self.input}
        return self.event(
            run_id, "step.started", status="running", at=self.started_at, details=details
        )

    def finished_event(self, run_id: str) -> ExecutionEvent:
        usage = {
            "chat_calls": self.chat_calls,
            "tool_calls": self.tool_calls,
            "tokens": self.tokens,
            "cost_usd": str(self.cost_usd),
            "unpriced_calls": self.unpriced_calls,
            "estimated_calls": self.estimated_calls,
        }
        details = {"output": self.output, "error": self.error, "meta": self.meta, "usage": usage}
        return self.event(
            run_id, "step.finished", status=self.status, at=self.ended_at, details=details
        )
