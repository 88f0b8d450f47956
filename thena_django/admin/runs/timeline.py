"""A run's tree of steps, laid out on one time axis."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, repeat
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from ...conf import get_settings
from ...db.clock import as_stored
from ...engine.state.steps.reopening import RETRY_NOTE, WORKING_KINDS
from ...execution.record import halt_steps
from ...models import Run, Step, Wait
from ..generic.display import (
    count,
    duration,
    excerpt,
    inline_arguments,
    is_stalled,
    share,
    stopwatch,
    translated,
)
from ..generic.outcomes import Explanation, explain, find_refusals

MAX_STEPS = 400
_MAX_INDENT = 6


@dataclass(frozen=True)
class Row:
    #: For a failed attempt, an unsaved copy that describes it.
    step: Step
    key: str
    depth: int
    #: Where its bar begins and how long it is, as SVG lengths.
    start: str
    width: str
    explanation: Explanation | None
    #: Which attempt at the step it is, if there were several.
    attempt: str

    @property
    def indent(self) -> int:
        return min(self.depth, _MAX_INDENT)

    @property
    def began_at(self) -> datetime:
        return _began_at(self.step)

    @property
    def duration(self) -> str:
        step = self.step
        if step.kind == Step.Kind.WAIT:  # Its waiting is all that it does.
            if step.ended_at is None:
                return stopwatch(step.started_at)
            return duration((step.ended_at - step.started_at).total_seconds())
        if step.duration is None:
            worked = timedelta(seconds=step.earlier_seconds)
            return stopwatch((step.resumed_at or step.started_at) - worked)
        text = duration(step.duration.total_seconds())
        # Of a crash we know only the last sign of life.
        return f"≥ {text}" if step.outcome == Step.Outcome.CRASHED else text

    @property
    def note(self) -> str:
        """What the explanation says. An enclosing step leaves that to its children."""
        if not self.explanation or self.step.kind not in WORKING_KINDS:
            return ""
        return self.explanation.note or self.explanation.label

    @property
    def shows_error(self) -> bool:
        """An explained tool's error only repeats the note to the model."""
        return not self.explanation or self.step.kind == Step.Kind.MODEL

    @property
    def look(self) -> str:
        return self.explanation.look if self.explanation else self.step.status

    @property
    def label(self) -> str:
        return self.explanation.label if self.explanation else self.step.get_status_display()

    @property
    def arguments(self) -> object:
        """The step's input. None for a model call, whose system prompt has a panel of its own."""
        return None if self.step.kind == Step.Kind.MODEL else self.step.input

    @property
    def meta(self) -> dict[str, Any]:
        """The step's, without the codes by which its notes are translated."""
        codes = ("coded_unavailable_toolsets", "coded_left_out_tools")
        return {name: value for name, value in self.step.meta.items() if name not in codes}

    @property
    def summary(self) -> str:
        return inline_arguments(self.arguments) if isinstance(self.arguments, dict) else ""

    @property
    def problem(self) -> str:
        """The last line of the traceback, which names the error.

        Empty for the enclosing steps, which only repeat it.
        """
        if not self.shows_error or self.step.kind not in WORKING_KINDS:
            return ""
        return excerpt(self.step.error.strip().rpartition("\n")[2], 200)

    @property
    def notes(self) -> list[str]:
        if self.step.kind == Step.Kind.WAIT:
            usual = Wait.Outcome.EVENT if "event" in self.step.meta else Wait.Outcome.TIME
            ended = self.step.meta.get("ended")
            return [str(each.label) for each in Wait.Outcome if each == ended and each != usual]
        if self.step.kind == Step.Kind.AGENT:
            return list(toolset_notes(self.step.meta))
        return list(call_notes(self.step.meta)) if self.step.kind == Step.Kind.MODEL else []


@dataclass(frozen=True)
class Prompt:
    agent: str
    text: str


@dataclass(frozen=True)
class Timeline:
    rows: list[Row]
    #: Each distinct system prompt, in the order of first use.
    prompts: list[Prompt]
    is_cut: bool


def read_timeline(run: Run) -> Timeline:
    latest = list(run.steps.defer("draft").order_by("-number")[: MAX_STEPS + 1])
    steps = latest[:MAX_STEPS][::-1]
    if is_stalled(run):  # As the worker that takes it back will store.
        halt_steps(run, steps, get_settings().LEASE_SECONDS)
    return Timeline(list(_rows(steps)), _prompts(run), len(latest) > MAX_STEPS)


def _rows(steps: list[Step]) -> Iterator[Row]:
    if not steps:
        return
    now = timezone.now()
    began = min(step.started_at for step in steps)
    span = (max(_stopped_at(step, now) for step in steps) - began).total_seconds()
    unmade = [step for step in steps if step.call_id and not step.tool_calls]
    refusals = find_refusals([(step.run_id, step.call_id) for step in unmade])
    for step, depth in _depth_first(_without_plain_wrapper(steps)):
        for each, attempt in _attempts(step):
            offset = (_bar_start(each) - began).total_seconds()
            length = (_stopped_at(each, now) - _bar_start(each)).total_seconds()
            visible = max(length, span / 60)  # Even an instant needs a mark.
            bar = share(min(offset, span - visible), span), share(visible, span)
            if each is step:
                key, why = str(step.pk), explain(step, refusals.get((step.run_id, step.call_id)))
            else:
                key, why = f"{step.pk} {attempt}", _explain_attempt(each)
            yield Row(each, key, depth, *bar, why, attempt)


def _began_at(step: Step) -> datetime:
    """Return when its last attempt began. Failed ones have rows of their own."""
    return step.resumed_at if step.resumed_at and step.failed_attempts else step.started_at


def _bar_start(step: Step) -> datetime:
    """Leave waits out of the bar of a step that works. An enclosing one spans its children."""
    if step.resumed_at and step.kind in WORKING_KINDS:
        return step.resumed_at - timedelta(seconds=step.earlier_seconds)
    return step.started_at


def _stopped_at(step: Step, now: datetime) -> datetime:
    return max(step.halted_at or step.ended_at or now, step.resumed_at or step.started_at)


def _attempts(step: Step) -> Iterator[tuple[Step, str]]:
    """Yield each failed attempt as a step, and then the step itself, each with its ordinal."""
    number = 1
    for attempt in step.failed_attempts or ():
        began = as_stored(datetime.fromisoformat(attempt["started_at"]))
        outcome = attempt["status"] if attempt["status"] in Step.Outcome.values else ""
        copy = Step(
            kind=step.kind,
            name=step.name,
            status=Step.Status.FAILED if outcome else attempt["status"],
            outcome=outcome,
            started_at=began,
            ended_at=began + timedelta(seconds=attempt["seconds"]),
            error=attempt["error"],
        )
        yield copy, _ordinal(number, attempt["count"])
        number += attempt["count"]
    if not step.failed_attempts:
        yield step, ""
    elif step.outcome == Step.Outcome.INTERRUPTED and step.status == Step.Status.FAILED:
        yield step, _("not run again")
    else:
        yield step, _ordinal(number, 1)


def _ordinal(first: int, attempts: int) -> str:
    if attempts == 1:
        return _("attempt %s") % first
    return _("attempts %(first)s to %(last)s") % {"first": first, "last": first + attempts - 1}


def _explain_attempt(attempt: Step) -> Explanation | None:
    """Name a crash or an outage. Whether the work took effect is said once, at the step itself."""
    label = attempt.get_outcome_display()
    return Explanation("waiting", "alert", label) if label else None


def _without_plain_wrapper(steps: list[Step]) -> list[Step]:
    """Drop the one-step workflow around a lone agent, which would say it all twice."""
    root, children = steps[0], [step for step in steps if step.parent_number == steps[0].number]
    is_plain = root.parent_number is None and not root.meta
    return steps[1:] if is_plain and [c.kind for c in children] == [Step.Kind.AGENT] else steps


def _depth_first(steps: list[Step]) -> Iterator[tuple[Step, int]]:
    numbers = {step.number for step in steps}
    children: defaultdict[int | None, list[Step]] = defaultdict(list)
    for step in steps:
        children[step.parent_number if step.parent_number in numbers else None].append(step)
    stack = [(step, 0) for step in reversed(children[None])]
    while stack:
        step, depth = stack.pop()
        yield step, depth
        stack += [(child, depth + 1) for child in reversed(children[step.number])]


def _prompts(run: Run) -> list[Prompt]:
    calls = run.steps.filter(kind=Step.Kind.MODEL, input__has_key="system").order_by("number")
    given: list[Any] = list(calls.values_list("parent_number", "input")[:MAX_STEPS])
    agents = run.steps.filter(number__in={parent for parent, _ in given})
    names = dict(agents.values_list("number", "name"))
    prompts = (Prompt(names.get(parent, ""), shown["system"]) for parent, shown in given)
    return [prompt for prompt in dict.fromkeys(prompts) if prompt.text]


def call_notes(meta: Mapping[str, Any]) -> Iterator[str]:
    if isinstance(messages := meta.get("left_out_by_filter"), int) and messages > 0:
        text = ngettext(
            "A content filter refused the history, so %s earlier message was left out.",
            "A content filter refused the history, so %s earlier messages were left out.",
            messages,
        )
        yield text % count(messages)
    if files := _texts(meta, "left_out_files"):
        text = ngettext(
            "The model could not take this file: %s",
            "The model could not take these files: %s",
            len(files),
        )
        yield text % excerpt(", ".join(files), 200)
    reasons = _texts(meta, "asked_again_after")
    if "length" in reasons:
        yield _("An answer was cut short, so the model was asked again.")
    if "content_filter" in reasons:
        yield _("A content filter stopped an answer, so the model was asked again.")
    for error in _texts(meta, RETRY_NOTE):
        yield _("A request failed, and was sent again: %s") % excerpt(error, 200)
    for error in _texts(meta, "fell_back_after"):
        yield _("A fallback answered after this error: %s") % excerpt(error, 200)


def toolset_notes(meta: Mapping[str, Any]) -> Iterator[str]:
    for cause in _translated(meta, "unavailable_toolsets"):
        yield _("The agent went on without the tools of %s") % excerpt(cause, 300)
    for cause in _translated(meta, "left_out_tools"):
        yield _("The agent went on without the tool %s") % excerpt(cause, 300)


def _translated(meta: Mapping[str, Any], key: str) -> Iterator[str]:
    codes = meta.get(f"coded_{key}")
    known = [each for each in codes if isinstance(each, dict)] if isinstance(codes, list) else []
    return map(translated, _texts(meta, key), chain(known, repeat(None)))


def _texts(meta: Mapping[str, Any], key: str) -> list[str]:
    """Return the list under `key` as strings.

    The site's own code writes to `meta` too, so a value may have any shape.
    """
    values = meta.get(key)
    return [str(each) for each in values] if isinstance(values, list) else []
