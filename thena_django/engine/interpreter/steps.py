"""Walks a workflow's steps. Starting and resuming are one path: only the frames differ."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from ..budget import Meter
from ..definition.agent import Agent
from ..definition.tool import Tool
from ..definition.workflow import (
    FunctionStep,
    Loop,
    OfContext,
    Parallel,
    Route,
    Runnable,
    Sleep,
    Step,
    WaitForEvent,
    name_of,
    steps_of,
)
from ..errors import CannotResume, MaxDepthExceeded, Suspended, ToolError
from ..messages import ChatMessage
from ..state.cleanups import Cleanups
from ..state.context import context_of
from ..state.position import Frame
from ..state.run import Strand, WorkflowState
from ..state.scope import Scope
from ..state.suspects import has_begun
from ..support.tasks import run_together
from ..wording import Code
from .agent_loop import AgentLoop
from .transfers import Transfers
from .waits import run_sleep, run_wait_for_event


async def run_sequence(steps: Sequence[Step], scope: Scope, frame: Frame) -> None:
    while (index := frame.values.get("next", 0)) < len(steps):
        # A step that had begun is entered again even when stopping, so that its turn can finish.
        if not frame.has_begun(index) and not scope.may_continue():
            return
        await _run_step(steps[index], scope, frame.child(index))
        frame.drop(index)
        frame.values["next"] = index + 1
        scope.run.note_progress()


async def _run_step(step: Any, scope: Scope, frame: Frame) -> None:
    match step:
        case list() | tuple():
            await run_sequence(step, scope, frame)
        case Parallel():
            await _run_parallel(step, scope, frame)
        case Loop():
            await _run_loop(step, scope, frame)
        case Route():
            await _run_route(step, scope, frame)
        case Sleep():
            await run_sleep(step, scope, frame)
        case WaitForEvent():
            await run_wait_for_event(step, scope, frame, run_sequence)
        case type() if issubclass(step, Agent):
            # A deploy may have taken its specialists away since it began.
            has_team = step.transfers_to or "chain" in frame.values
            await (_run_team if has_team else _run_agent)(step, scope, frame)
        case type():
            await _run_workflow(step, scope, frame)
        case FunctionStep():
            await _run_function(step, scope, frame)
        case _:
            await _run_function(FunctionStep(step), scope, frame)


async def _run_team(entry: type[Agent], scope: Scope, frame: Frame) -> None:
    """Run the agent that has the conversation, and then each that it is passed to."""
    transfers = Transfers(entry, scope, frame)
    async with _own_state_and_budget(entry, scope, frame) as inner:
        while True:
            await _run_agent(transfers.agent, inner, transfers.frame, transfers.tools())
            if not transfers.advance():
                return


async def _run_agent(
    agent: type[Agent], scope: Scope, frame: Frame, transfer_tools: Sequence[Tool[..., Any]] = ()
) -> None:
    with scope.step("agent", name_of(agent), frame) as node:
        async with _own_state_and_budget(agent, scope, frame) as inner:
            await AgentLoop(agent, inner, frame, _run_subworkflow, transfer_tools).run(node)
        node.output = scope.strand.output


async def _run_workflow(workflow: Runnable, scope: Scope, frame: Frame) -> None:
    cleanups = Cleanups(scope.run.run_id, scope.run.host)
    with (
        scope.step("workflow", name_of(workflow), frame) as node,
        scope.nested(cleanups=cleanups) as own,
    ):
        try:
            async with _own_state_and_budget(workflow, own, frame) as inner:
                await run_sequence(steps_of(workflow), inner, frame)
        finally:
            await cleanups.run()
        node.output = scope.strand.output


@asynccontextmanager
async def _own_state_and_budget(
    runnable: Runnable, scope: Scope, frame: Frame
) -> AsyncIterator[Scope]:
    """Add what `runnable` declares, unless a workflow around it has declared the same."""
    changes: dict[str, Any] = {}
    state_class, budget = runnable.workflow_state_class, runnable.budget
    if state_class and not isinstance(scope.workflow_state, state_class):
        changes["workflow_state"] = frame.keep("state", partial(WorkflowState, state_class)).value
    if (lasting := runnable.conversation_state_class) and not isinstance(
        scope.conversation_state, lasting
    ):
        changes["conversation_state"] = scope.run.conversation.instance_of(lasting)
    if budget and not any(budget is each for each in scope.meter.budgets):
        changes["meter"] = frame.keep("meter", partial(Meter, [budget], scope.meter))
    async with AsyncExitStack() as stack:
        inner = stack.enter_context(scope.nested(**changes)) if changes else scope
        if "meter" in changes:
            await stack.enter_async_context(inner.within_deadline())
        yield inner
    if "meter" in changes and inner.meter.spent and scope.node:
        scope.node.meta({"ended": inner.meter.spent})


async def _run_subworkflow(
    target: Runnable, message: str, place: str, scope: Scope, frame: Frame
) -> tuple[object, bool]:
    if scope.depth >= (limit := scope.run.host.max_subworkflow_depth):
        raise MaxDepthExceeded(Code.MAX_DEPTH(limit=limit))
    is_new = not frame.values
    history = frame.keep("history", partial(scope.strand.history.private, place))
    strand = frame.keep("strand", Strand(history, scope.run.codec).restore)
    if is_new:
        history.add(ChatMessage("user", message))
    with scope.nested(strand=strand, depth=scope.depth + 1, tool_call_id=None) as inner:
        await _run_workflow(target, inner, frame)
    scope.run.note_branch(target, None)
    if strand.output is None and strand.turn is None and scope.is_stopping:
        raise ToolError("The run was stopped before this task began.")
    return strand.output, bool(strand.turn and strand.turn.is_cut)


async def _run_function(step: FunctionStep[Any], scope: Scope, frame: Frame) -> None:
    with scope.step("function", name_of(step), frame) as node:
        was_cut = frame.values.get("started") == scope.run.retries and has_begun(frame.values)
        if was_cut and not step.idempotent:
            node.cut("interrupted")
            raise CannotResume(Code.STEP_INTERRUPTED(step=name_of(step)))
        is_new = not has_begun(frame.values)
        async with scope.in_flight(f"step {name_of(step)}", None, frame.values):
            # The commit reads the run's row, and may be the first to hear of a stop.
            if is_new and scope.run.control.stop_requested:
                node.was_skipped = True
                return
            with scope.collecting() as attached:
                node.output = await scope.call(step.function, context_of(scope), is_work=True)
        attached.store(scope.strand.history)
        if node.output is not None:
            scope.strand.output = node.output


async def _run_loop(step: Loop, scope: Scope, frame: Frame) -> None:
    progress = frame.values
    with scope.step("loop", "loop", frame) as node:
        while "ended" not in progress:
            iteration = progress.setdefault("iteration", 1)
            await run_sequence(step.steps, scope, frame.child(iteration))
            if scope.is_stopping:
                progress["ended"] = "stopped"
            elif step.until and await _is_true(step.until, scope):
                progress["ended"] = "until"
            elif iteration >= step.max_iterations:
                progress["ended"] = "max_iterations"
                scope.run.note_branch(step, None)
            else:
                progress["iteration"] += 1
            frame.drop(iteration)
        node.meta({"iterations": progress["iteration"], "ended": progress["ended"]})
        if progress["ended"] == "max_iterations" and step.on_exhausted:
            await run_sequence([step.on_exhausted], scope, frame.child("exhausted"))
        node.output = scope.strand.output


async def _is_true(condition: OfContext, scope: Scope) -> bool:
    return await scope.convert(bool, await scope.call(condition, context_of(scope)))


async def _run_route(step: Route, scope: Scope, frame: Frame) -> None:
    keys = [key for key, _ in step.options]
    with scope.step("route", name_of(step.choose), frame) as node:
        if "choice" not in frame.values:
            key = await scope.call(step.choose, context_of(scope))
            if key not in keys and step.default is None:
                raise LookupError(f"The route chose {key!r}, but its keys are {keys}.")
            frame.values["choice"] = keys.index(key) if key in keys else None
            scope.run.note_branch(step, frame.values["choice"])
            node.meta({"choice": key})
        choice = frame.values["choice"]
        chosen = step.default or () if choice is None else step.options[choice][1]
        await run_sequence([chosen], scope, frame)
        node.output = scope.strand.output


async def _run_parallel(step: Parallel, scope: Scope, frame: Frame) -> None:
    parent = scope.strand
    places = frame.values.setdefault("places", [])
    places += parent.history.reserve(len(step.branches) - len(places))  # A deploy may add some.

    def fork(index: int) -> Strand:
        own = frame.child(index)
        history = own.keep("history", partial(parent.history.branch, places[index], places[0]))
        return own.keep("strand", Strand(history, parent.codec, parent=parent).restore)

    async def run_branch(index: int) -> None:
        with scope.nested(strand=strands[index]) as inner:
            await run_sequence([step.branches[index]], inner, frame.child(index))

    def pass_reply_up() -> None:
        last = next((s for s in reversed(strands) if s.reply), parent)
        parent.reply, parent.reply_is_cut = last.reply, last.reply_is_cut
        parent.citations = last.citations

    def join() -> None:
        outputs = [strand.output for strand in strands]
        was_cut_short = scope.is_stopping or scope.meter.is_overdue
        if not was_cut_short or any(output is not None for output in outputs):
            parent.output = outputs
        pass_reply_up()
        parent.turn = next((s.turn for s in reversed(strands) if s.turn), parent.turn)
        if parent.turn and any(s.turn and s.turn.is_cut for s in strands):
            parent.turn = replace(parent.turn, is_cut=True)  # The output holds every branch's.

    strands = [fork(index) for index in range(len(places))]
    with scope.step("parallel", "parallel", frame) as node:
        try:
            await run_together([run_branch(index) for index in range(len(places))])
        except Suspended as pause:
            if not pause.keeps_place:  # What the branches have said goes out before the wait.
                pass_reply_up()
            raise
        except asyncio.CancelledError:
            if scope.meter.is_overdue:  # The run ends here, with the branches' output so far.
                join()
            raise
        join()
        node.output = parent.output
