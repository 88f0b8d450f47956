"""Prints a run's events for a person at a terminal."""

from decimal import Decimal
from typing import Any

from django.core.management.base import OutputWrapper
from django.core.management.color import Style

from ..engine.events import ExecutionEvent
from ..engine.support.values import to_text
from ..transports.citations import as_text
from .terminal import describe_cost, one_line, printable

PREVIEW_LENGTH = 200


class LiveTranscript:
    def __init__(self, out: OutputWrapper, style: Style) -> None:
        self._out = out
        self._style = style
        #: The step whose text is on the unfinished line.
        self._writing: int | None = None
        self._has_shown_text = False
        self._usages: list[dict[str, Any]] = []

    def show(self, event: ExecutionEvent) -> None:
        if event.type == "text.delta":
            self._write(event)
        elif event.type == "text.reset":
            self.note("(The model starts its answer again.)")
        elif event.kind == "tool":
            self._show_tool(event)
        elif event.type == "run.finished":
            self._show_end(event)

    def cost(self) -> str:
        """Describe the cost of the runs shown to their end, or "" if they called no model."""
        if not any(usage["chat_calls"] for usage in self._usages):
            return ""
        return describe_cost(
            sum((Decimal(usage["cost_usd"]) for usage in self._usages), Decimal()),
            sum(usage["unpriced_calls"] for usage in self._usages),
            sum(usage["estimated_calls"] for usage in self._usages),
        )

    def note(self, text: str, *, is_error: bool = False) -> None:
        self.end_line()
        self._out.write(printable(text), self._style.ERROR if is_error else self._style.WARNING)
        self._out.flush()

    def end_line(self) -> None:
        if self._writing is not None:
            self._out.write("")
        self._writing = None

    def _write(self, event: ExecutionEvent) -> None:
        if event.step != self._writing:
            self.end_line()
        self._writing, self._has_shown_text = event.step, True
        self._out.write(printable(event.text), ending="")
        self._out.flush()

    def _show_tool(self, event: ExecutionEvent) -> None:
        details = event.details
        if event.type == "step.started":
            self.note(f"  -> {event.name}({_preview(details['input'])})")
        elif event.type == "step.finished":
            outcome = details["error"] or details["output"] or event.status
            self.note(f"  <- {event.name}: {_preview(outcome)}", is_error=bool(details["error"]))

    def _show_end(self, event: ExecutionEvent) -> None:
        details = event.details
        self.end_line()
        if not self._has_shown_text and (answer := details["reply"] or details["output"]):
            self._out.write(printable(to_text(answer)))
        self._has_shown_text = False
        if sources := as_text(details.get("citations", ())):
            self._out.write(printable(sources))
        if details["is_cut"]:
            self.note("(Cut short: the answer reached the token limit that the site set.)")
        self._usages.append(details["usage"])
        if event.status != "completed":
            why = details["error"] or details["abort_reason"] or details["stop_reason"]
            ending = f"{event.status.capitalize()}. {why}".strip()
            self.note(ending, is_error=event.status != "stopped")


def _preview(value: object) -> str:
    return one_line(to_text(value), PREVIEW_LENGTH)
