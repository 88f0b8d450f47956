"""The agent loop: ask the model, run its tools, repeat until it answers."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from ..citations import StoredCitation, without_markers
from ..definition.agent import Agent, offered_tools, overrides, speaks_to_contact, toolsets_of
from ..definition.tool import Tool
from ..definition.workflow import name_of
from ..errors import (
    FatalError,
    IncompleteAnswer,
    InvalidOutput,
    MaxFailsExceeded,
    MaxTurnsExceeded,
    ProviderDown,
    Suspended,
)
from ..llm.live_text import LiveText
from ..llm.outages import WatchedProvider
from ..llm.text_calls.reader import rescue_calls, unfence
from ..messages import ChatMessage, Reasoning, ToolCall, TurnInfo
from ..provider import ChatResponse
from ..state.confirmations import covered_by_answer
from ..state.context import context_of
from ..state.position import Frame
from ..state.reply.citable import citable_in, cited_by
from ..state.scope import Scope
from ..state.steps.trace import Node
from ..state.unanswered import without_uncited
from ..support.pydantic_types import adapter_for
from ..support.secrets import summarise_error
from ..support.tasks import run_together
from ..support.values import clean_text, describe_invalid, is_text, to_json, to_str
from ..wording import Code
from .model_call import CallInFlight, ask_model, build_system_message, is_refused, provider_for
from .tool_call import RunSubWorkflow, ToolCallRunner
from .toolsets import load_toolsets
from .transfers import TRANSFER

MAX_NAME_LENGTH = 255


class AgentLoop:
    """One use of an agent. Its frame counts turns, and holds the turn whose tools are due."""

    def __init__(
        self,
        agent: type[Agent],
        scope: Scope,
        frame: Frame,
        run_subworkflow: RunSubWorkflow,
        transfer_tools: Sequence[Tool[..., Any]] = (),
    ) -> None:
        self.agent = agent()
        if transfer_tools:
            self.agent._transfer_tools = transfer_tools
        self._has_tools = bool(agent.tools or transfer_tools)
        self.name = name_of(agent)
        self.scope = scope
        self.strand = scope.strand
        self.frame = frame
        self.progress = frame.values
        self.run_subworkflow = run_subworkflow
        self._last_system_message = ""
        #: The due calls as the model wrote them. The history has their keys in another order.
        self._fresh_calls: Sequence[ToolCall] = ()
        #: The model call that met an outage which the run may wait out, and its time's refund.
        self._outage: tuple[Node, ProviderDown, Callable[[], None]] | None = None
        self.progress.setdefault("turn", 0)
        if self.progress.get("retries") != scope.run.retries:  # A retry gets a fresh allowance.
            self.progress.update(
                retries=scope.run.retries, first_turn=self.progress["turn"], fails=0, invalid=0
            )

    async def run(self, node: Node) -> None:
        try:
            if toolsets_of(type(self.agent)):
                await load_toolsets(self.agent, self.scope, node)
            await self._take_turns(node)
        except Exception as error:
            answer = None
            if overrides(self.agent, "on_error") and not isinstance(error, FatalError):
                answer = await self.scope.call(self.agent.on_error, context_of(self.scope), error)
            if answer is None:
                self._wait_out_outage()
                raise
            if is_text(answer):
                answer = await self.scope.convert(str, answer)
            node.meta({"recovered_from": summarise_error(error, self.scope.run.host.mask)})
            self._answer_instead(answer)

    def _wait_out_outage(self) -> None:
        if self._outage and not self.scope.run.why_it_cannot_pause():
            call, down, give_back_time = self._outage
            self.scope.meter.give_back_chat_call()  # Or the waiting would use up a budget.
            give_back_time()
            call.record.outcome = "parked"
            call.count(chat_calls=-1)
            raise Suspended(down=down)

    async def _take_turns(self, node: Node) -> None:
        while True:
            if "tools_due" not in self.progress:
                if TRANSFER in self.progress:
                    node.meta({"transferred_to": self.progress[TRANSFER]})
                    return
                if not self.scope.may_continue():
                    return
                if self.scope.run.is_silenced and self._is_for_contact:
                    node.meta({"ended": "taken_over"})
                    return
                self._check_limits()
                if await self._call_model():
                    return
            if "tools_due" in self.progress:
                calls = await self._call_tools()
                decisions = [self.scope.run.decisions.get(call.id) for call in calls]
                if self._is_for_contact and all(each and each.is_told for each in decisions):
                    node.meta({"ended": "withdrawn"})
                    return
                if self.agent.max_turns == 1 and TRANSFER not in self.progress:
                    node.meta({"ended": "max_turns"})
                    return

    def _check_limits(self) -> None:
        agent, progress = self.agent, self.progress
        if progress["fails"] >= agent.max_fails:
            raise MaxFailsExceeded(Code.MAX_FAILS(agent=self.name, limit=progress["fails"]))
        # Turns spent on mending structured output have an allowance of their own.
        if progress["turn"] - progress["first_turn"] - progress["invalid"] >= agent.max_turns:
            raise MaxTurnsExceeded(Code.MAX_TURNS(agent=self.name, limit=agent.max_turns))

    async def _call_model(self) -> bool:
        """Call the model, as the first half of a turn. True means that the agent is done."""
        agent, scope = self.agent, self.scope
        provider = await provider_for(agent, scope)
        system = await build_system_message(agent, scope, may_cite=self._may_cite())
        # Checked again, because a hook or another branch may have stopped the run meanwhile.
        if not scope.may_continue() or not scope.meter.reserve("chat_calls"):
            return True
        shown = {"system": system} if system != self._last_system_message else None
        self._last_system_message = system
        turn = self.frame.child(self.progress["turn"])
        with (
            scope.step("model", provider.model, turn, shown) as node,
            CallInFlight(scope, node, provider.model) as in_flight,
        ):
            node.count(chat_calls=1)
            await scope.commit()
            # The commit may be the first to hear of a stop. It has also stored what was spent.
            if scope.run.control.stop_requested or await is_refused(scope):
                scope.meter.give_back_chat_call()
                node.count(chat_calls=-1)
                node.was_skipped = True
                return True
            live, watched = self._live_text(node), WatchedProvider(provider, scope.run.outages)
            try:
                response = await self._ask(node, watched, system, live)
                in_flight.end()
                scope.run.control.signal.raise_if_aborted()
                text, calls, source = await self._read(response.text, response.tool_calls)
            except BaseException as error:
                self._keep_partial(live, error)
                raise
            if len(calls) > scope.run.host.max_calls_per_answer:
                is_done = self._refuse_calls(len(calls), node, live)
            else:
                is_done = self._record(response, text, calls, source, live)
        scope.run.note_progress()
        return is_done

    async def _ask(
        self, node: Node, watched: WatchedProvider, system: str, live: LiveText
    ) -> ChatResponse:
        give_back_time = self.scope.meter.mark_time()
        try:
            return await ask_model(self.agent, self.scope, node, watched, system, live)
        except Exception as error:
            if down := watched.down(error):
                self._outage = node, down, give_back_time
                live.reset()  # It is to be written again, and half of it is no part of the history.
            raise
        finally:
            watched.close()

    @property
    def _is_for_contact(self) -> bool:
        return speaks_to_contact(self.agent) and self.scope.depth == 0

    def _may_cite(self) -> bool:
        if self.agent.output_type:
            return False
        tools = offered_tools(self.agent).values()
        return any(each._is_citable for each in tools) or bool(citable_in(self.strand.history))

    def _take_citations(self, text: str) -> tuple[str, list[StoredCitation]]:
        """Split a text for the contact from what it cites. One for another agent keeps markers."""
        if not (self._is_for_contact and self._may_cite()):
            return text, []
        if cited := list(cited_by(text, self.strand.history).values()):
            self.scope.run.unanswered[:] = without_uncited(self.scope.run.unanswered)
        return without_markers(text), cited

    def _live_text(self, node: Node) -> LiveText:
        return LiveText(
            node,
            for_contact=self._is_for_contact,
            may_rescue=self.agent.rescue_tool_calls and self._has_tools,
            may_cite=self._may_cite(),
        )

    async def _read(
        self, text: str, native_calls: Sequence[ToolCall]
    ) -> tuple[str, list[ToolCall], str]:
        """The answer's text as the hook leaves it, its calls, and where they were found."""
        agent, calls, source = self.agent, list(native_calls), "native"
        if text and self._has_tools and agent.rescue_tool_calls:
            # Beside real calls, written ones are only taken out: they may be the same again.
            text, written = rescue_calls(text, offered_tools(agent))
            calls, source = (calls, source) if calls else (written, "rescued")
        if text.strip() and overrides(agent, "after_response"):
            replaced = await self.scope.call(agent.after_response, context_of(self.scope), text)
            text = text if replaced is None else await self.scope.convert(to_str, replaced)
        return clean_text(text) if text.strip() else "", calls, source

    def _record(
        self, response: ChatResponse, text: str, calls: list[ToolCall], source: str, live: LiveText
    ) -> bool:
        """Put the model's answer into the history. True means that the agent is done."""
        text, cited = self._take_citations(text)
        if calls:
            self._fresh_calls = self._with_usable_ids(calls)
            place = self._say(text, self._fresh_calls, response.reasoning, cited)
            places = self.strand.history.reserve(len(calls))
            self.progress["tools_due"] = {"message": place, "places": places, "source": source}
            live.finish(text, place)
            if text and self._is_for_contact and response.finish_reason != "length":
                self.scope.run.interim_places.append(place)
            return False
        is_cut = response.finish_reason == "length"
        place = self._say(text, (), response.reasoning, cited, is_cut=is_cut) if text else ""
        live.finish(text, place)
        self._end_turn(TurnInfo(response=text, is_cut=is_cut))
        if self.agent.output_type:
            return self._accept_structured(text, self.agent.output_type)
        self._answer(text, cited, is_cut=is_cut)
        if text and self._is_for_contact:
            said = self.scope.run.said_places
            said += [place for place in covered_by_answer(self.strand.history) if place not in said]
        return True

    def _refuse_calls(self, count: int, node: Node, live: LiveText) -> bool:
        """Drop an answer with too many calls, and ask again. To run some would be to guess."""
        limit = self.scope.run.host.max_calls_per_answer
        problem = f"{count:,} tool calls in one answer; the limit is {limit:,}"
        node.error = f"The model made {problem} (MAX_CALLS_PER_ANSWER). None was run."
        live.finish("", "")
        self.progress["fails"] += 1
        if self.progress["fails"] >= self.agent.max_fails or self.agent.max_turns == 1:
            raise MaxFailsExceeded(Code.TOO_MANY_CALLS(agent=self.name, count=count, limit=limit))
        note = f"[Note, not from the user]\nYou made {problem}. None was run. Make fewer at a time."
        self.strand.history.add(ChatMessage("user", note), internal=True, injected=True)
        self._end_turn(TurnInfo())
        return False

    def _accept_structured(self, text: str, output_type: type) -> bool:
        try:
            self.strand.output = adapter_for(output_type).validate_json(unfence(text))
        except ValidationError as error:
            problem = describe_invalid(error)
        else:
            return True
        self.progress["invalid"] += 1
        if self.progress["invalid"] > self.agent.output_retries:
            raise InvalidOutput(
                Code.NO_VALID_OUTPUT(
                    agent=self.name,
                    type=name_of(output_type),
                    attempts=self.progress["invalid"],
                    problem=problem,
                )
            )
        feedback = f"That answer was not valid: {problem}. Answer again, with only the JSON."
        self.strand.history.add(ChatMessage("user", feedback), internal=True, injected=True)
        return False

    async def _call_tools(self) -> Sequence[ToolCall]:
        """Run the turn's calls that have no result yet, as its second half, and return them all."""
        due, entries = self.progress["tools_due"], self.strand.history.transcript.entries
        request, turn = entries[due["message"]].message, self.frame.child(self.progress["turn"])
        runners = [
            ToolCallRunner(
                self.agent, call, place, self.scope, turn.child(index), self.run_subworkflow
            )
            for index, (call, place) in enumerate(
                zip(self._fresh_calls or request.tool_calls, due["places"], strict=True)
            )
            if place not in entries
        ]
        await run_together([runner.run() for runner in runners])
        results = [entries[place].message for place in due["places"]]
        failed = [result for result in results if result.is_error]
        self.progress["fails"] = self.progress["fails"] + 1 if failed == results else 0
        self.strand.output = results[-1].content
        asked_by, specialist = turn.values.get(TRANSFER, (None, None))
        if specialist and not any(result.tool_call_id == asked_by for result in failed):
            self.progress[TRANSFER] = specialist
        del self.progress["tools_due"]
        self._end_turn(
            TurnInfo(
                response=request.content,
                called_tool=True,
                tool_name=(failed[0] if failed else results[-1]).name,
                tool_error=bool(failed),
                tool_call_source=due["source"],
            )
        )
        return request.tool_calls

    def _end_turn(self, info: TurnInfo) -> None:
        self.strand.turn = info
        self.frame.drop(self.progress["turn"])
        self.progress["turn"] += 1

    def _say(
        self,
        text: str,
        calls: Sequence[ToolCall] = (),
        reasoning: Reasoning | None = None,
        cited: Sequence[StoredCitation] = (),
        *,
        is_cut: bool = False,
    ) -> str:
        message = ChatMessage("assistant", text, tuple(calls), name=self.name, reasoning=reasoning)
        # Calls stay with their results, which only `internal` keeps from later runs.
        internal = self.agent.internal if calls else not speaks_to_contact(self.agent)
        unsaid = not (internal or speaks_to_contact(self.agent))
        rich = {"citations": cited} if text and cited else None
        entry = self.strand.history.add(
            message, internal=internal, unsaid=unsaid, cut=is_cut, rich=rich
        )
        return entry.sequence

    def _answer(self, text: str, cited: Sequence[StoredCitation], *, is_cut: bool = False) -> None:
        self.strand.output = text
        if speaks_to_contact(self.agent):
            self.strand.reply, self.strand.reply_is_cut = text, is_cut
            self.strand.citations = cited if text else ()

    def _answer_instead(self, answer: Any) -> None:
        """Use what `on_error` returned. Text is shown and stored like any other answer."""
        if not isinstance(answer, str):
            self.strand.output, self.strand.turn = answer, TurnInfo()
            return
        text, cited = self._take_citations(clean_text(answer))
        with self.scope.step("function", "on_error", self.frame.child("on_error")) as node:
            self._live_text(node).finish(text, self._say(text, cited=cited) if text.strip() else "")
        self.strand.turn = TurnInfo(response=text)
        self._answer(text, cited)

    def _keep_partial(self, live: LiveText, error: BaseException) -> None:
        """Store the text of a call that was cut. Viewers keep only what they had been shown."""
        if isinstance(error, IncompleteAnswer) and error.text.strip():
            message = ChatMessage("assistant", clean_text(error.text), name=self.name)
            self.strand.history.add(message, internal=True, partial=True)
        elif live.written.strip():
            message = ChatMessage("assistant", live.written, name=self.name)
            # Text that was held back, as for a guardrail, is for staff only.
            entry = self.strand.history.add(message, internal=not live.is_shown, partial=True)
            if live.is_shown:
                live.finish(live.written, entry.sequence)

    def _with_usable_ids(self, calls: list[ToolCall]) -> list[ToolCall]:
        """Give each call a unique id and a storable name.

        Some servers send no id, or the same one each time, and an approval must find its call.
        """
        history = self.strand.history
        with history.transcript.lock:
            earlier = [*history.entries(), *history.transcript.entries.values()]
        taken = {call.id for entry in earlier for call in entry.message.tool_calls}
        usable = []
        for call in calls:
            call_id = clean_text(call.id)
            if not 0 < len(call_id) <= MAX_NAME_LENGTH or call_id in taken:
                call_id = f"call_{secrets.token_hex(12)}"
            taken.add(call_id)
            name = clean_text(call.name)[:MAX_NAME_LENGTH] or "unnamed"
            usable.append(replace(call, id=call_id, name=name, arguments=to_json(call.arguments)))
        return usable
