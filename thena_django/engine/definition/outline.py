"""A workflow's outline: what can be learnt about it without running it."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from functools import cached_property
from typing import Any

from ..errors import DefinitionError
from ..state.output_codec import OutputCodec
from .agent import Agent, Bounds, declared_tools, toolsets_of
from .shape import LiveShape
from .team import listed_specialists
from .tool import Tool
from .workflow import (
    Loop,
    Parallel,
    Route,
    Runnable,
    Sleep,
    SubWorkflow,
    WaitForEvent,
    is_runnable,
    name_of,
)


class Outline:
    """Every step that a workflow can reach, sub-workflows included."""

    def __init__(self, root: Runnable) -> None:
        self.runnables: list[Runnable] = []
        #: What is called with `ctx`: function steps, and what a loop or a route decides by.
        self.functions: list[Any] = []
        described = " ".join(self._describe(root))
        #: All that release 0.1.0 stores of the steps, and all that its workers compare.
        self.fingerprint = hashlib.sha256(described.encode()).hexdigest()[:16]
        self.shape = LiveShape(root)
        self.agents = [each for each in self.runnables if issubclass(each, Agent)]
        self.codec = OutputCodec(agent.output_type for agent in self.agents if agent.output_type)

    @cached_property
    def max_history(self) -> int:
        return max([Agent.max_history, *(Bounds.of(agent).messages for agent in self.agents)])

    @cached_property
    def has_lasting_requests(self) -> bool:
        """Whether a tool's requests for approval may outlive the conversation's next messages."""
        if any(map(toolsets_of, self.agents)):
            return True
        tools = (each for agent in self.agents for each in agent.tools if isinstance(each, Tool))
        return any((policy := each.approval_policy) and policy.outlives_messages for each in tools)

    @cached_property
    def uses_conversation_state(self) -> bool:
        has_class = any(each.conversation_state_class for each in self.runnables)
        return has_class or any(agent.transfers_to for agent in self.agents)

    @cached_property
    def summarised(self) -> type[Agent] | None:
        """The agent whose bounds decide when a summary is due: the first to run out of room."""
        agents = [agent for agent in self.agents if agent.summary_provider is not None]
        return min(agents, key=lambda agent: astuple(Bounds.of(agent)), default=None)

    def _describe(self, step: Any) -> Iterator[str]:
        label, children = self._open(step)
        yield f"{label}("
        for child in children:
            yield from self._describe(child)
        yield ")"

    def _open(self, step: Any) -> tuple[str, Sequence[Any]]:
        match step:
            case Parallel():
                return "parallel", step.branches
            case Loop():
                self.functions += [step.until] if step.until else []
                return "loop", (step.steps, step.on_exhausted or ())
            case Route():
                self.functions.append(step.choose)
                return "route", (*(option for _, option in step.options), step.default or ())
            case Sleep():
                self.functions += step.functions
                return "sleep", ()
            case WaitForEvent():
                self.functions += step.functions
                return f"wait_for_event {step.label}", (step.on_timeout or (),)
            case list() | tuple():
                return "", step
            case type() if is_runnable(step):
                return name_of(step), self._open_runnable(step)
            case Tool():
                raise DefinitionError(
                    f"The tool {step.name!r} cannot be a step.",
                    "List it in an agent's tools, or call it from a function of ctx.",
                )
            case _ if callable(step) and not isinstance(step, type):
                self.functions.append(step)
                return name_of(step), ()
        raise DefinitionError(
            f"{step!r} cannot be a step.",
            "A step is an Agent or Workflow class (not an instance), a function of ctx, "
            "or the result of parallel(), loop(), route(), sleep() or wait_for_event().",
        )

    def _open_runnable(self, runnable: Runnable) -> Sequence[Any]:
        if runnable in self.runnables:  # An agent may have itself as a tool.
            return ()
        self.runnables.append(runnable)
        if issubclass(runnable, Agent):
            _listed(runnable, "tools")
            tools = declared_tools(runnable)
            specialists = [each for each in listed_specialists(runnable) if is_runnable(each)]
            return [each.target for each in tools if isinstance(each, SubWorkflow)] + specialists
        return (_listed(runnable, "steps"),)


def _listed(runnable: Runnable, attribute: str) -> Sequence[Any]:
    if not isinstance(value := getattr(runnable, attribute), list | tuple):
        raise DefinitionError(
            f"{runnable.__name__}.{attribute} is not a list.", f"Write {attribute} = [...]."
        )
    return value
