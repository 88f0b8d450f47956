"""Answers a replay's tool calls, approvals and waits from its recording."""

import json
from collections.abc import Mapping
from copy import copy
from typing import Any, NoReturn

from ...engine.definition.agent import Agent, OfferedByToolsets, offered_tools
from ...engine.definition.tool import Tool
from ...engine.definition.workflow import SubWorkflow, name_of
from ...engine.errors import ToolError
from ...engine.interpreter.transfers import TransferTool
from ...engine.messages import ToolCall, ToolResult
from ...engine.provider import ToolSpec
from ...engine.state.run import Decision
from ...engine.state.scope import current_scope
from ...engine.waits import WaitResult
from ...messaging.agent_content import offer_choices
from ...messaging.handoff import transfer_to_human
from .compare import is_same
from .recording import Change, RecordedOffer, RecordedTool, Recording

NOT_RECORDED = (
    "This call was not made: this is a replay of an earlier conversation, which has no result "
    "for a call with these arguments. Do not repeat it, and do not say that it was done."
)


class RecordingPlayback:
    """The engine's `Playback` for one replay. Each recorded call and wait is used once."""

    def __init__(self, recording: Recording, change: Change) -> None:
        self._recording, self._change = recording, change
        self._calls = list(recording.original.calls)
        self._waits = list(recording.waits)
        #: By a call's id, its `Call.source`. One that is not here was not made.
        self.sources: dict[str, Any] = {}
        #: What went out before each wait.
        self.replies: list[str] = []

    def recorded_result(self, call: ToolCall, tool: Tool[..., Any] | None) -> ToolResult | None:
        # These really run, as their agents' prompts may be what changed.
        if isinstance(tool, SubWorkflow | TransferTool) or (place := self._find(call)) is None:
            return None
        recorded = self._calls.pop(place)
        self.sources[call.id] = "recording"
        if scope := current_scope.get():
            if recorded.hands_off or (tool is transfer_to_human and not recorded.is_error):
                scope.run.observations.hand_offs.append(call.id)
            if scope.attached:
                scope.attached.citable |= recorded.citable
        return ToolResult(recorded.result, recorded.is_error, call.name, call.id)

    def refusal(self, call: ToolCall, tool: Tool[..., Any]) -> ToolResult | None:
        if tool in (transfer_to_human, offer_choices):  # In a replay they have no effect.
            return None
        is_engines = isinstance(tool, SubWorkflow | TransferTool)
        if is_engines or (tool.read_only and self._change.runs_read_only_tools):
            self.sources[call.id] = "tool"
            return None
        return ToolResult(NOT_RECORDED, True, call.name, call.id)

    def decision(self, call: ToolCall, tool: Tool[..., Any]) -> Decision:
        place = self._find(call)
        if place is None and isinstance(tool, SubWorkflow):
            # Its task is free text, which no model writes the same way twice.
            place = next((n for n, each in enumerate(self._calls) if each.name == call.name), None)
        decision = None if place is None else self._calls.pop(place).decision
        if not (decision and decision.approved):
            del self.sources[call.id]
        if decision is None:
            raise ToolError(NOT_RECORDED)
        return decision

    def end_wait(self, event: str, reply: str) -> WaitResult:
        self.replies.append(reply)
        for place, each in enumerate(self._waits):
            if each.event == event:
                del self._waits[place]
                return WaitResult(each.outcome, each.payload)
        return WaitResult("time")

    def offer(self, agent: Agent, today: OfferedByToolsets) -> OfferedByToolsets:
        own, name = offered_tools(agent), name_of(type(agent))
        if recorded := self._recording.toolsets.get(name):
            offer = OfferedByToolsets(unavailable=dict.fromkeys(recorded.unavailable, ""))
        else:
            offer, recorded = today, self._offer_by_calls(name, today)
        for each in recorded.tools:
            if each.name not in own:
                is_kept = each.name in today.tools and today.origins[each.name] == each.toolset
                tool = copy(today.tools[each.name]) if is_kept else Tool(_gone, name=each.name)
                tool.spec = ToolSpec(each.name, each.description, json.loads(each.parameters))
                offer.tools[each.name], offer.origins[each.name] = tool, each.toolset
        return offer

    def prompt_variables(self, agent: str) -> Mapping[str, Any]:
        return self._recording.prompt_variables.get(agent, {})

    def _find(self, call: ToolCall) -> int | None:
        for place, each in enumerate(self._calls):
            if each.name == call.name and is_same(each.arguments, call.arguments):
                return place
        return None

    def _offer_by_calls(self, agent: str, today: OfferedByToolsets) -> RecordedOffer:
        """Guess from the calls, and their arguments, at tools that no toolset gives today."""
        taken: dict[str, dict[str, Any]] = {}
        for call in self._recording.original.calls:
            if call.agent in ("", agent) and call.name not in today.tools and not call.is_error:
                taken.setdefault(call.name, {}).update({name: {} for name in call.arguments})
        return RecordedOffer(
            tools=tuple(
                RecordedTool(
                    name=name, parameters=json.dumps({"type": "object", "properties": each})
                )
                for name, each in taken.items()
            )
        )


def _gone() -> NoReturn:
    raise ToolError(NOT_RECORDED)
