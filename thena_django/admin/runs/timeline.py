"""A run's tree of steps, laid out on one time axis."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from ...models import Run, Step
from ..generic.display import count, duration, excerpt, inline_arguments, share, stopwatch

MAX_STEPS = 400
_MAX_INDENT = 6


@dataclass(frozen=True)
class Row:
    step: Step
    depth: int
    #: Where its bar begins and how long it is, as SVG lengths.
    start: str
    width: str

    @property
    def indent(self) -> int:
        return min(self.depth, _MAX_INDENT)

    @property
    def duration(self) -> str:
        if self.step.duration is None:
            return stopwatch(self.step.started_at)
        return duration(self.step.duration.total_seconds())

    @property
    def arguments(self) -> object:
        """The step's input. None for a model call, whose system prompt has a panel of its own."""
        return None if self.step.kind == Step.Kind.MODEL else self.step.input

    @property
    def summary(self) -> str:
        return inline_arguments(self.arguments) if isinstance(self.arguments, dict) else ""

    @property
    def problem(self) -> str:
        """The last line of the traceback, which names the error.

        Empty for the enclosing steps, which only repeat it.
        """
        if self.step.kind not in (Step.Kind.MODEL, Step.Kind.TOOL, Step.Kind.FUNCTION):
            return ""
        return excerpt(self.step.error.strip().rpartition("\n")[2], 200)

    @property
    def notes(self) -> list[str]:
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
    return Timeline(list(_rows(steps)), _prompts(run), len(latest) > MAX_STEPS)


def _rows(steps: list[Step]) -> Iterator[Row]:
    if not steps:
        return
    now = timezone.now()
    began = min(step.started_at for step in steps)
    span = (max(step.ended_at or now for step in steps) - began).total_seconds()
    for step, depth in _depth_first(_without_plain_wrapper(steps)):
        offset = (step.started_at - began).total_seconds()
        length = ((step.ended_at or now) - step.started_at).total_seconds()
        visible = max(length, span / 60)  # Even an instant needs a mark.
        yield Row(step, depth, share(min(offset, span - visible), span), share(visible, span))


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
    for error in _texts(meta, "fell_back_after"):
        yield _("A fallback answered after this error: %s") % excerpt(error, 200)


def _texts(meta: Mapping[str, Any], key: str) -> list[str]:
    """Return the list under `key` as strings.

    The site's own code writes to `meta` too, so a value may have any shape.
    """
    values = meta.get(key)
    return [str(each) for each in values] if isinstance(values, list) else []
