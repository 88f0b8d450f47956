"""A workflow's steps by name, as a position stores them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from .agent import Agent, declared_tools
from .marks import literal, mark_of
from .team import Team
from .workflow import (
    FunctionStep,
    Loop,
    Parallel,
    Route,
    Runnable,
    Sleep,
    SubWorkflow,
    WaitForEvent,
    Workflow,
    name_of,
    steps_of,
)

ROOT = 0
# The keys of parts. Positions store them, as they do the kinds of nodes.
BODY, EXHAUSTED, DEFAULT, TIMEOUT = "body", "exhausted", "default", "timeout"
TOOL, SPECIALIST = "tool {}".format, "agent {}".format
#: The kinds of nodes that only arrange others.
BLOCKS = ("list", "workflow", "parallel", "loop", "route")


class ShapeNode(NamedTuple):
    kind: str
    name: str = ""
    #: See `marks`. It is compared only where the name is not enough.
    mark: str = ""
    #: The numbers of the nodes within it, in declared order.
    parts: dict[str, int] = {}


class Shape:
    """A numbered table of nodes. A step that is used twice, or within itself, has one node."""

    def __init__(self, nodes: Sequence[Sequence[Any]]) -> None:
        self.nodes = [ShapeNode(*node) for node in nodes]

    def __getitem__(self, number: int) -> ShapeNode:
        return self.nodes[number]

    def flatten(self, number: int) -> list[tuple[tuple[int, ...], int]]:
        """A sequence's steps with their indexes, each list replaced by the steps in it."""
        steps: list[tuple[tuple[int, ...], int]] = []
        for index, part in enumerate(self[number].parts.values()):
            inner = self.flatten(part) if self[part].kind == "list" else [((), part)]
            steps += [((index, *place), step) for place, step in inner]
        return steps

    def walk(self, number: int, skipped: Iterable[int] = ()) -> Iterator[ShapeNode]:
        """A node and those within it, each once, without going into `skipped` ones."""
        seen, due = {number, *skipped}, [number]
        while due:
            yield (node := self[due.pop()])
            due += [part for part in reversed(node.parts.values()) if part not in seen]
            seen.update(node.parts.values())

    def shared_names(self) -> set[tuple[str, str]]:
        """The kinds and names that more than one mark goes by."""
        marks = defaultdict(set)
        for node in self.nodes:
            marks[node.kind, node.name].add(node.mark)
        return {name for name, found in marks.items() if len(found) > 1}


class LiveShape(Shape):
    """The shape of a workflow in this process, with the objects that its nodes stand for."""

    def __init__(self, root: Runnable) -> None:
        super().__init__(())
        self.runnables: dict[int, Runnable] = {}
        self._numbers: dict[object, int] = {}
        self._steps: list[object] = []
        self._functions: defaultdict[str, list[object]] = defaultdict(list)
        self._add_workflow(root)
        self.text = json.dumps(self.nodes, separators=(",", ":"))

    def branch_of(self, block: Any, choice: int | None) -> int | None:
        """The number of a block's part: a route's option or, with None, its last part.

        A sub-workflow is a branch itself. A block that a test patched in later has no number.
        """
        if isinstance(block, type):
            return self._numbers.get(block)
        if (number := self._numbers.get(id(block))) is None:
            return None
        return list(self[number].parts.values())[-1 if choice is None else choice]

    def count_functions(self) -> dict[str, int]:
        """How many different function steps go by each name."""
        return {name: len(functions) for name, functions in self._functions.items()}

    def _add_workflow(self, runnable: Runnable) -> int:
        if (number := self._numbers.get(runnable)) is None:
            number = self._reserve(runnable)
            self.runnables[number] = runnable
            parts = self._indexed(steps_of(runnable))
            self.nodes[number] = ShapeNode("workflow", name_of(runnable), parts=parts)
        return number

    def _add(self, step: Any) -> int:
        if isinstance(step, list | tuple):
            number = self._reserve(None)
            self.nodes[number] = ShapeNode("list", parts=self._indexed(step))
            return number
        if isinstance(step, type) and issubclass(step, Workflow):
            return self._add_workflow(step)
        if id(step) not in self._numbers:
            self._steps.append(step)  # Alive, so that nothing else gets its id.
            number = self._reserve(id(step))
            self.nodes[number] = self._node_of(step, number)
        return self._numbers[id(step)]

    def _reserve(self, key: object) -> int:
        self._numbers[key] = number = len(self.nodes)
        self.nodes.append(ShapeNode(""))
        return number

    def _indexed(self, steps: Sequence[Any]) -> dict[str, int]:
        return {str(index): self._add(step) for index, step in enumerate(steps)}

    def _node_of(self, step: Any, number: int) -> ShapeNode:
        # Each part of a block is a list, as the interpreter runs it as a sequence.
        match step:
            case Parallel():
                return ShapeNode("parallel", parts=self._indexed([[b] for b in step.branches]))
            case Loop():
                exhausted = [step.on_exhausted or ()]
                parts = {BODY: self._add(step.steps), EXHAUSTED: self._add(exhausted)}
                return ShapeNode("loop", parts=parts)
            case Route():
                return ShapeNode("route", parts=self._options(step))
            case Sleep(duration=duration):
                ends = duration.isoformat() if isinstance(duration, datetime) else duration
                return ShapeNode("sleep", "sleep", mark_of(ends))
            case WaitForEvent():
                parts = {TIMEOUT: self._add([step.on_timeout or ()])}
                return ShapeNode("event", step.label, mark_of(step.name), parts)
            case type():
                _, *members = Team(step).members.values()
                team = {SPECIALIST(name_of(each)): self._add_specialist(each) for each in members}
                return self._agent(step, number, team)
        function = step.function if isinstance(step, FunctionStep) else step
        if function not in (namesakes := self._functions[name := _function_name(step)]):
            namesakes.append(function)
        return ShapeNode("function", name, mark_of(function))

    def _options(self, route: Route) -> dict[str, int]:
        parts: dict[str, int] = {}
        for index, (key, option) in enumerate(route.options):
            name = literal(key)
            is_usable = name is not None and name != DEFAULT and name not in parts
            parts[str(name) if is_usable else f"#{index}"] = self._add([option])
        return parts | {DEFAULT: self._add([route.default or ()])}

    def _add_specialist(self, agent: type[Agent]) -> int:
        if (number := self._numbers.get(("specialist", agent))) is None:
            number = self._reserve(("specialist", agent))
            self.nodes[number] = self._agent(agent, number, {})
        return number

    def _agent(self, agent: type[Agent], number: int, team: dict[str, int]) -> ShapeNode:
        self.runnables[number] = agent
        tools = [each for each in declared_tools(agent) if isinstance(each, SubWorkflow)]
        parts = {TOOL(each.name): self._add_workflow(each.target) for each in tools}
        return ShapeNode("agent", name_of(agent), mark_of(agent), parts | team)


def _function_name(step: Any) -> str:
    """A function step's name in a position. A partial goes by its function's."""
    if isinstance(step, FunctionStep):
        return step.name or _function_name(step.function)
    return _function_name(step.func) if isinstance(step, partial) else name_of(step)
