"""Runs `sleep` and `wait_for_event`.

A wait's frame holds its terms, which are worked out once, and then how it ended. Whoever stores
the run decides when that is.
"""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import Any

from ..definition.waits import read_duration, read_event_name
from ..definition.workflow import Sleep, Step, WaitForEvent
from ..errors import Suspended
from ..events import now
from ..state.context import context_of
from ..state.position import Frame
from ..state.scope import Scope
from ..state.steps.trace import Node
from ..waits import PendingWait, WaitResult

RunSequence = Callable[[Sequence[Step], Scope, Frame], Awaitable[None]]


async def run_sleep(step: Sleep, scope: Scope, frame: Frame) -> None:
    with scope.step("wait", "sleep", frame) as node:
        if "wait" not in frame.values and not scope.is_stopping:
            _begin(frame, node, "", _end_of(await _value_of(step.duration, scope), scope))
        _result_of(scope, frame, node)


async def run_wait_for_event(
    step: WaitForEvent, scope: Scope, frame: Frame, run_sequence: RunSequence
) -> None:
    progress = frame.values
    with scope.step("wait", step.label, frame) as node:
        if "wait" not in progress and not scope.is_stopping:
            name = read_event_name(await _value_of(step.name, scope))
            timeout = await _value_of(step.timeout, scope)
            _begin(frame, node, name, None if timeout is None else _end_of(timeout, scope))
        if "ended" not in progress:
            if (result := _result_of(scope, frame, node)) is None:
                return
            progress["ended"] = result.outcome
            scope.run.observations.waits.append((progress["wait"]["event"], result.outcome))
            scope.strand.set_output(result.payload)
            if result.outcome != "event":
                scope.run.note_branch(step, None)
        if progress["ended"] != "event" and step.on_timeout:
            await run_sequence([step.on_timeout], scope, frame.child("timeout"))
        node.output = scope.strand.output


async def _value_of(given: Any, scope: Scope) -> Any:
    return await scope.call(given, context_of(scope)) if callable(given) else given


def _end_of(given: object, scope: Scope) -> datetime:
    duration = read_duration(given)
    return scope.run.host.as_aware(duration) if isinstance(duration, datetime) else now() + duration


def _begin(frame: Frame, node: Node, event: str, until: datetime | None) -> None:
    terms = PendingWait("", event, until).as_json()
    frame.values["wait"] = terms | {"key": secrets.token_hex(8)}
    node.meta({name: value for name, value in terms.items() if value})


def _result_of(scope: Scope, frame: Frame, node: Node) -> WaitResult | None:
    """Return how the wait ended, or None if the run is stopping. Otherwise suspend the run."""
    terms = frame.values.get("wait")
    if terms and (result := scope.run.wait_results.get(terms["key"])):
        node.meta({"ended": result.outcome})
        return result
    if terms is None or scope.is_stopping:
        return None
    if playback := scope.run.host.playback:
        reply, scope.strand.reply = scope.strand.reply, ""
        return playback.end_wait(terms["event"] or "", reply if scope.depth == 0 else "")
    until = datetime.fromisoformat(terms["until"]) if terms["until"] else None
    raise Suspended(
        waits=[PendingWait(terms["key"], terms["event"] or "", until)], keeps_place=False
    )
