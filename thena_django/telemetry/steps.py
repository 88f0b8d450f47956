"""The spans and metrics of an attempt's agents, sub-workflows, tools and function steps."""

from datetime import datetime
from typing import Any

from django.utils import timezone

from ..engine.messages import ToolCall
from ..engine.state.steps.trace import Node
from ..models import Run
from . import content
from .instruments import MAX_VALUE_LENGTH, OTHER
from .runs import attributes_of
from .sdk import Telemetry, never_fails
from .spans import Operation

_OPERATIONS = {"agent": "invoke_agent", "workflow": "invoke_workflow"}


class StepSpans:
    """The engine's `StepObserver`."""

    def __init__(self, telemetry: Telemetry, run: Run, waiting_since: datetime | None) -> None:
        # `waiting_since` is None if the time to this attempt's first text would say nothing.
        self._telemetry = telemetry
        self._workflow, self._about_run = run.workflow, attributes_of(run)
        self._waiting_since = waiting_since
        #: Each with its metric's attributes.
        self._open: dict[Node, tuple[Operation, dict[str, Any]]] = {}

    @never_fails
    def begin(self, node: Node) -> None:
        kind, name = node.record.kind, node.record.name
        if kind == "function":
            self._start(node, f"step {name}", {})
        elif kind in _OPERATIONS and node.parent:  # The attempt's span stands for the outermost.
            labels = {"gen_ai.operation.name": _OPERATIONS[kind], "gen_ai.agent.name": name}
            self._start(node, f"{_OPERATIONS[kind]} {name}", labels)

    @never_fails
    def begin_tool(self, node: Node, call: ToolCall, *, is_offered: bool) -> None:
        labels = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.name if is_offered else OTHER,
            "gen_ai.tool.type": "function",
            "gen_ai.agent.name": node.parent and node.parent.record.name,
        }
        name = f"execute_tool {call.name}" if is_offered else "execute_tool"
        operation = self._start(node, name, labels)
        operation.add({"gen_ai.tool.call.id": call.id[:MAX_VALUE_LENGTH]})
        if operation.records_content:
            operation.add({"gen_ai.tool.call.arguments": content.masked(call.arguments)})

    def _start(self, node: Node, name: str, labels: dict[str, Any]) -> Operation:
        operation = Operation(self._telemetry, name, self._about_run | labels)
        operation.make_current()
        self._open[node] = operation, labels
        return operation

    def end(self, node: Node) -> None:
        if node in self._open:
            operation, labels = self._open.pop(node)
            self._record(node, operation, labels)
            operation.end()

    @never_fails
    def _record(self, node: Node, operation: Operation, labels: dict[str, Any]) -> None:
        record, instruments = node.record, self._telemetry.instruments
        operation.add({"thena.status": record.status, "thena.step.outcome": record.outcome})
        if record.status == "failed" and not _was_declined(node, labels):
            operation.fail(_error_type(node, labels), node.error)
        labels = labels | {"thena.workflow": self._workflow, "error.type": operation.error_type}
        if record.kind in _OPERATIONS:
            instruments.agent_duration.record(operation.seconds, instruments.bounded(labels))
        elif record.kind == "tool" and (record.status == "completed" or operation.error_type):
            instruments.tool_duration.record(operation.seconds, instruments.bounded(labels))
            if operation.error_type:
                instruments.tool_errors.add(1, instruments.bounded(labels))
            elif operation.records_content:
                operation.add({"gen_ai.tool.call.result": content.masked(node.output)})

    @never_fails
    def text_shown(self) -> None:
        if since := self._waiting_since:
            self._waiting_since, instruments = None, self._telemetry.instruments
            seconds = max(0.0, (timezone.now() - since).total_seconds())
            labels = instruments.bounded({"thena.workflow": self._workflow})
            instruments.first_text.record(seconds, labels)


def _was_declined(node: Node, labels: dict[str, Any]) -> bool:
    """Whether a call ended at its approval, which is no fault. One that gets past it is counted."""
    is_unapproved = node.record.outcome == "not_made" and not node.record.tool_calls
    return is_unapproved and not node.raised and labels.get("gen_ai.tool.name") != OTHER


def _error_type(node: Node, labels: dict[str, Any]) -> str:
    if node.raised:
        return node.raised.__name__
    if labels.get("gen_ai.tool.name") == OTHER:
        return "unknown_tool"
    return node.record.outcome or "tool_error"
