"""Turns a stored position into frames for today's code, or says why it cannot."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError

from ...definition.outline import Outline
from ...definition.registry import Registration
from ...definition.shape import ROOT, Shape
from ...errors import CannotResume
from ...events import StepRecord
from ...state.position import Frame, load_position, load_typed
from ...state.suspects import in_words
from ...support.values import describe_invalid
from ...wording import Code, joined
from .realign import Mismatch, Realignment


@dataclass(frozen=True)
class Restored:
    root: Frame
    #: The branches that the run has taken, by their numbers in the workflow's shape.
    taken: set[int] = field(default_factory=set)
    #: Where steps now stand, by their stored paths.
    paths: dict[str, str] = field(default_factory=dict)

    def moved(self, records: Sequence[StepRecord]) -> dict[int, StepRecord]:
        """Those of `records` whose paths have changed, by number, with the new paths."""
        moved = {}
        for record in records:
            outer = record.path
            while outer and outer not in self.paths:
                outer = outer.rpartition("/")[0]
            if self.paths.get(outer, outer) != outer:
                path = self.paths[outer] + record.path.removeprefix(outer)
                moved[record.number] = replace(record, path=path)
        return moved


def restore_position(text: str, outline: Outline) -> Restored:
    """Read a position, and check that all it holds still fits. It raises `CannotResume`."""
    if not text:
        return Restored(Frame({}))
    stored = load_position(text)
    root = stored["root"]
    try:
        found = _realign(stored, outline)
    except Mismatch as mismatch:
        raise CannotResume(_explain(mismatch.args[0], root)) from None
    # Now, as a sub-workflow that failed to restore would pass for a tool that failed.
    with refusing_misfits():
        for number, frame in found.open:
            cls = outline.shape.runnables[number].workflow_state_class
            if cls and frame.get("state") is not None:
                load_typed(cls, frame["state"])
        for output in _outputs(root):
            outline.codec.load(output)
    return Restored(Frame(root), found.taken, found.paths)


def check_resumable(registration: Registration, position: str, data: Any) -> None:
    """Raise what a worker with this code would, on restoring a run."""
    restore_position(position, registration.outline)
    if data_class := registration.workflow.data_class:
        with refusing_misfits():
            load_typed(data_class, data)


@contextmanager
def refusing_misfits() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise CannotResume(Code.STATE_MISFIT(problem=describe_invalid(error))) from None


def _realign(stored: dict[str, Any], outline: Outline) -> Realignment:
    shape, root = outline.shape, stored["root"]
    if "steps" not in stored:  # Release 0.1.0 stored neither names nor the branches taken.
        if stored["fingerprint"] != outline.fingerprint:
            raise Mismatch(Code.STEPS_UNNAMED())
        return Realignment(shape, shape, range(len(shape.nodes)), root)
    old = Shape(stored["steps"])
    if old[ROOT].name != shape[ROOT].name and "state" in root:
        # An agent was put into a workflow. Its state would begin again, further in.
        outer, *inner = (runnable.workflow_state_class for runnable in outline.runnables)
        if outer is None and any(inner):
            raise Mismatch(Code.STATE_MOVED(workflow=shape[ROOT].name))
    return Realignment(old, shape, stored["taken"], root)


def _explain(difference: str, root: dict[str, Any]) -> str:
    text: str = Code.STEPS_CHANGED(difference=difference)
    # A retry stands for staff's word that an interrupted step may run again.
    for label in (root.get("suspects") or {}).get("in_flight", ()):
        text = joined(text, Code.ALSO_INTERRUPTED(calls=in_words(label)))
    return text


def _outputs(frame: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if strand := frame.get("strand"):
        yield strand["output"]
    for key, child in frame.items():
        if key.startswith("/"):
            yield from _outputs(child)
