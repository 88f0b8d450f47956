"""One tool call, from the model's request to the result that the model reads."""

import copy
import logging
from collections.abc import Awaitable, Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from ..definition.agent import Agent, offered_tools, overrides
from ..definition.middleware import call_through
from ..definition.tool import Tool
from ..definition.workflow import Runnable, SubWorkflow, name_of
from ..errors import (
    FatalError,
    InvalidInput,
    NoFreeThread,
    NoResult,
    Suspended,
    ToolError,
    did_you_mean,
)
from ..events import StepOutcome
from ..messages import NOT_GIVEN, ChatMessage, ToolCall, ToolResult
from ..state.confirmations import confirming
from ..state.context import context_of
from ..state.files import Part, by_kind, checked_files, current_limits
from ..state.late_result import watched
from ..state.position import Frame
from ..state.reply.citable import cited_by
from ..state.scope import Scope
from ..state.steps.observer import step_observer
from ..state.steps.trace import Node
from ..state.suspects import has_begun
from ..state.user_code import is_async
from ..support.expansion import EndlessValue
from ..support.secrets import format_traceback, locate_error
from ..support.values import clean_text, label_of, shorten, to_json, to_text
from .approval import ASKED_ALREADY, Approver, edit_note, refusal_note
from .tool_clock import ToolClock

logger = logging.getLogger("thena_django")

#: Runs a sub-workflow with a message, at a place in the history. It returns the output, and
#: whether the site's token limit cut that.
RunSubWorkflow = Callable[[Runnable, str, str, Scope, Frame], Awaitable[tuple[object, bool]]]

BUDGET_SPENT = "This call was not made: the budget for tool calls is spent."
NO_THREAD = "This call was not made: the system is too busy. It is safe to ask for it again."
GONE = "This call was not made: the tool is not available any more, or not at the moment."
OUTCOME_UNKNOWN = (
    "The outcome of this call is unknown: it was interrupted after it began, and was not run "
    "again. It may or may not have taken effect, so check before you repeat it."
)


@dataclass
class ToolCallRunner:
    """Runs one tool call through the hooks, any approval and the middleware.

    Its frame holds the call as the hook left it, and whether the tool has started.
    """

    agent: Agent
    call: ToolCall
    #: Where in the history the result goes.
    place: str
    scope: Scope
    frame: Frame
    run_subworkflow: RunSubWorkflow
    #: What the middleware was last given, once the tool has run.
    _returned: ToolResult | None = None
    _is_cut: bool = False
    #: Whether an earlier attempt, or an earlier call by middleware, began the tool.
    _had_begun: bool = False

    async def run(self) -> None:
        call, host = self.call, self.scope.run.host
        with (
            self.scope.nested(tool_call_id=call.id) as self.scope,
            self.scope.step("tool", call.name, self.frame, call.arguments) as node,
            self.scope.collecting() as attached,
        ):
            node.record.call_id = call.id
            if observer := step_observer.get():
                observer.begin_tool(node, call, is_offered=call.name in offered_tools(self.agent))
            is_filtered = host.has_tool_middleware or overrides(self.agent, "after_tool")
            node.may_show_late_result = not is_filtered
            if recorded := await self._recorded_result():
                result, content = recorded, recorded.content
            else:
                try:
                    result = await self._attempt(node)
                except ToolError as error:
                    result = self._result(str(error), is_error=True)
                result = await self._after_tool(result)
                content = shorten(clean_text(result.content), host.max_tool_result_length)
            node.output = content
            if result.is_error:
                node.error = node.error or self.scope.trace.for_staff(content) or "Failed."
            if edited := self.frame.values.get("edited"):
                content = edit_note(edited) + content
            message = ChatMessage(
                *("tool", content, (), call.id, call.name, result.is_error),
                images=tuple(result.images),
                files=tuple(result.files),
            )
            history = self.scope.strand.history
            if self.frame.has_begun("workflow"):  # No later run reads a sub-workflow's messages.
                attached.citable |= cited_by(content, history)
            rich = None if result.is_error else attached.for_result
            history.add(
                message, self.place, internal=self.agent.internal, cut=self._is_cut, rich=rich
            )
            if not result.is_error:
                attached.store(history, self.place)
        self.scope.run.note_progress()

    async def _recorded_result(self) -> ToolResult | None:
        """In a replay, return what the model is told in place of running the tool.

        A recorded result has been through the middleware and `after_tool` already.
        """
        if (playback := self.scope.run.host.playback) is None:
            return None
        call, tool = self.call, offered_tools(self.agent).get(self.call.name)
        is_valid = tool is not None and call.malformed_arguments is None
        recorded = playback.recorded_result(call, tool)
        # One that is not valid is refused as in any run.
        if (result := recorded or (playback.refusal(call, tool) if is_valid else None)) is None:
            return None
        if is_valid:
            try:
                await self._vet(call)
            except ToolError as veto:
                if not (recorded and result.is_error):
                    return await self._after_tool(self._result(str(veto), is_error=True))
            else:
                if not (self.scope.meter.reserve("tool_calls") or result.is_error):
                    return self._result(BUDGET_SPENT, is_error=True)
        return result

    async def _attempt(self, node: Node) -> ToolResult:
        progress, run = self.frame.values, self.scope.run
        if "call" not in progress:
            self._store_call(await self._vet(self.call))
        else:
            self._raise_if_gone()
        if "started" not in progress:
            await self._get_approval(self._vetted_call())
        call = self._vetted_call()
        tool = self._find(call.name)
        if "started" not in progress:
            if not self.scope.meter.reserve("tool_calls"):
                raise self._failure("over_budget", BUDGET_SPENT)
            node.count(tool_calls=1)
        elif has_begun(progress) and not tool.idempotent:
            is_retried_failure = progress["fatal"] and progress["started"] < run.retries
            if not is_retried_failure:
                raise self._failure("interrupted", OUTCOME_UNKNOWN)
        progress["fatal"], self._had_begun = False, has_begun(progress)
        if isinstance(tool, SubWorkflow):  # Its own tools and steps answer for a crash.
            progress["started"] = run.retries
            await self.scope.commit()
            return await self._invoke_guarded(call, node)
        async with self.scope.in_flight(f"tool {call.name}", call.arguments, progress):
            return await self._invoke_guarded(call, node)

    def _store_call(self, call: ToolCall) -> None:
        progress = self.frame.values
        progress["call"] = {"name": call.name, "arguments": to_json(call.arguments)}
        progress.pop("toolset", None)
        if origin := self.agent._from_toolsets.origins.get(call.name):
            progress["toolset"] = origin

    def _raise_if_gone(self) -> None:
        """On resuming. Another toolset's tool of that name is not the one that was approved."""
        progress, offer = self.frame.values, self.agent._from_toolsets
        name = progress["call"]["name"]
        is_same = progress.get("toolset") == offer.origins.get(name)
        if not (is_same and name in offered_tools(self.agent)):
            if has_begun(progress):
                raise self._failure("interrupted", OUTCOME_UNKNOWN)
            decision = self.scope.run.decisions.get(self.call.id)
            text = refusal_note(decision) if decision and not decision.approved else GONE
            raise self._failure("not_made", text)

    async def _vet(self, call: ToolCall) -> ToolCall:
        ctx = context_of(self.scope)
        self._find(call.name)
        if call.malformed_arguments is not None:
            raise ToolError(
                "The tool was not run: its arguments were cut short or are not a valid JSON "
                f"object. Send the call again. You wrote: {shorten(call.malformed_arguments, 200)}"
            )
        if overrides(self.agent, "before_tool"):
            call = copy.deepcopy(call)  # The history keeps what the model asked for.
            replaced = await self.scope.call(self.agent.before_tool, ctx, call)
            if not isinstance(replaced, ToolCall | None):
                raise TypeError(f"before_tool returned {type(replaced).__name__}, not ToolCall.")
            call = replaced or call
        return call

    def _find(self, name: str) -> Tool[..., Any]:
        tools = offered_tools(self.agent)
        if name not in tools:
            raise ToolError(f"There is no tool named {name!r}. {did_you_mean(name, tools)}")
        return tools[name]

    async def _get_approval(self, call: ToolCall) -> None:
        """Return once the call may be made. If staff edited it, the frame has it as they did."""
        run, progress = self.scope.run, self.frame.values
        approver = Approver(self._find(call.name), call, self.scope)
        if (is_new := not progress.get("needs_approval")) and not await approver.is_needed():
            return
        progress["needs_approval"] = True
        decision = run.decisions.get(call.id)
        if playback := run.host.playback:
            decision = playback.decision(self.call, self._find(call.name))
        if decision:
            if not decision.approved:
                raise self._failure("not_made", await approver.explain(decision))
            if decision.changes and "edited" not in progress:
                await self._apply_edit(call, dict(decision.changes))
        elif run.control.stop_requested:
            text = "This call was not made: the run was stopped before it was approved."
            raise self._failure("not_made", text)
        elif not self.scope.meter.has_room("max_tool_calls"):
            raise self._failure("over_budget", BUDGET_SPENT)
        elif is_new and approver.is_asked_already:
            raise self._failure("not_made", ASKED_ALREADY)
        else:
            request = await approver.request(name_of(type(self.agent)))
            if "toolset" in progress:
                request = replace(request, tool_schema=approver.tool_schema)
            raise Suspended([request], keeps_place=not request.outlives_messages)

    async def _apply_edit(self, call: ToolCall, changes: dict[str, Any]) -> None:
        progress = self.frame.values
        try:
            vetted = await self._vet(replace(call, arguments=call.arguments | changes))
            if vetted.name != call.name and self._find(vetted.name).approval_policy:
                raise ToolError(f"It became a call of {vetted.name}, which nobody approved.")
        except ToolError as error:
            text = f"This call was not made: staff set {to_text(changes)}, which was refused."
            raise self._failure("not_made", f"{text} {error}") from None
        self._store_call(vetted)
        arguments = progress["call"]["arguments"]
        # Only those: the hook may have added others that the model must not see.
        progress["edited"] = {name: arguments.get(name, value) for name, value in changes.items()}
        if node := self.scope.node:
            node.meta({"edited_arguments": progress["edited"]})

    def _vetted_call(self) -> ToolCall:
        return replace(self.call, **copy.deepcopy(self.frame.values["call"]))

    async def _invoke_guarded(self, call: ToolCall, node: Node) -> ToolResult:
        host = self.scope.run.host
        try:
            result: ToolResult = await call_through(host.middleware, call, self._invoke, ToolResult)
        except ToolError:
            raise
        except Exception as error:
            node.error, node.raised = format_traceback(error, host.mask), type(error)
            if isinstance(error, FatalError):
                self.frame.values["fatal"] = True
                raise
            run_id, place = self.scope.run.run_id, locate_error(error)
            extra = {"run_id": run_id}
            logger.warning(
                "In run %s, the tool %s raised %s", run_id, call.name, place, extra=extra
            )
            # Only the class: the text may hold another customer's data.
            raise ToolError(f"The tool failed with {type(error).__name__}.") from None
        if result is self._returned:
            return result
        return await self._read(result, self._returned or self._result(""))

    async def _invoke(self, call: ToolCall) -> ToolResult:
        tool = self._find(call.name)
        clock = ToolClock(tool.timeout)
        try:
            async with clock.timeout:
                with closing(clock):
                    value = await self._call_function(tool, call, clock.start)
        except ToolError as error:
            if isinstance(error, NoResult) and (node := self.scope.node):
                has_acted = error.has_begun or self._had_begun
                node.record.outcome = "interrupted" if has_acted else "not_made"
            return self._result(str(error), is_error=True)
        except NoFreeThread as error:
            if clock.has_started:  # The tool itself raised it.
                raise
            run_id = self.scope.run.run_id
            text = "In run %s, the tool %s was not run. %s"
            logger.error(text, run_id, call.name, error, extra={"run_id": run_id})
            failure = self._failure("interrupted" if self._had_begun else "no_thread", NO_THREAD)
            return self._result(str(failure), is_error=True)
        except TimeoutError:
            if not clock.timeout.expired():
                raise
            warning = "" if tool.idempotent else " It may still have taken effect."
            text = f"The tool timed out after {tool.timeout:g} seconds.{warning}"
            return self._result(str(self._failure("timed_out", text)), is_error=True)
        finally:
            self._had_begun |= clock.has_started
        self._returned = await self._read(value)
        return self._returned

    async def _call_function(
        self, tool: Tool[..., Any], call: ToolCall, start_clock: Callable[[], None]
    ) -> object:
        scope, ctx = self.scope, context_of(self.scope)

        def begin() -> Any:
            arguments = tool.bind(call.arguments, ctx)
            start_clock()
            return tool.function(**arguments)

        async def begin_async() -> Any:
            return await begin()

        if isinstance(tool, SubWorkflow):
            message = tool.bind(call.arguments, ctx)["message"]
            start_clock()
            frame = self.frame.child("workflow")
            running = self.run_subworkflow(tool.target, message, self.place, scope, frame)
            output, self._is_cut = await running
            return output
        function = begin_async if is_async(tool.function) else begin
        with confirming(scope, self.place) as work:
            return await scope.call(watched(function, work, scope.run.host.mask), is_work=True)

    async def _after_tool(self, result: ToolResult) -> ToolResult:
        if not overrides(self.agent, "after_tool"):
            return result
        try:
            replaced = await self.scope.call(self.agent.after_tool, context_of(self.scope), result)
        except ToolError as error:
            return self._result(str(error), is_error=True)
        return result if replaced is None else await self._read(replaced, result)

    async def _read(self, value: object, original: ToolResult | None = None) -> ToolResult:
        content = value.content if isinstance(value, ToolResult) else value
        result = await self.scope.convert(lambda _: read_result(value, original), content)
        return replace(result, name=self.call.name, call_id=self.call.id)

    def _failure(self, outcome: StepOutcome, text: str) -> ToolError:
        """Record for staff why the tool gave no result, and return the error for the model."""
        if node := self.scope.node:
            node.cut(outcome)
        return ToolError(text)

    def _result(self, content: object, *, is_error: bool = False) -> ToolResult:
        return ToolResult(to_text(content), is_error, self.call.name, self.call.id)


def read_result(value: object, original: ToolResult | None = None) -> ToolResult:
    """Turn what a tool, hook or middleware returned into a ToolResult.

    Each Image or File within `value` is taken out, and leaves its label in the text.

    `original` is the result that a hook or middleware was given. One that says nothing of its files
    keeps them only if it leaves the text as it was: a change may be a redaction, by code that
    cannot see into a file.
    """
    parts: list[Part] = []
    is_error, is_silent = bool(original and original.is_error), True
    if isinstance(value, ToolResult) and original:
        parts += [*value.images, *value.files]
        is_error, is_silent = value.is_error, value.images is NOT_GIVEN and value.files is NOT_GIVEN
        value = value.content

    def take(part: Part) -> str:
        parts.append(part)
        return label_of(part)

    try:
        text = to_text(value, take)
    except EndlessValue as error:
        return ToolResult(f"The tool ran, but its result {error.problem}.", is_error=True)
    origin = original._origin if original and is_silent and not parts else None
    if origin and origin.content == text and not origin.is_replaced:
        parts += [*origin.images, *origin.files]
    if not parts:
        return ToolResult(text, is_error)
    try:
        return ToolResult(text, is_error, **by_kind(checked_files(parts, current_limits.get())))
    except InvalidInput as error:
        return ToolResult(f"The tool ran, but its files cannot be used. {error}", is_error=True)
