"""Asks an agent's toolsets for this run's tools."""

import logging
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import Any

from ..definition.agent import Agent, OfferedByToolsets, offered_tools, toolsets_of
from ..definition.tool import Tool
from ..definition.toolset import LeftOut, Toolset, toolset_name
from ..definition.workflow import SubWorkflow, name_of
from ..errors import DefinitionError, MissingAmbientValue, ToolsetUnavailable
from ..state.context import context_of
from ..state.scope import Scope
from ..state.steps.trace import Node
from ..support.tasks import run_together
from ..support.values import clean_text, shorten
from ..wording import Code, encode, keep_code, text_of

logger = logging.getLogger("thena_django")

#: How deep toolsets may give toolsets.
MAX_NESTING = 5

Item = Tool[..., Any] | Toolset | LeftOut


async def load_toolsets(agent: Agent, scope: Scope, node: Node) -> None:
    """Give the agent the tools of its toolsets, and note on its step those that it lacks."""
    listed = toolsets_of(type(agent))
    loader = _Loader(scope, [each for toolset in listed for each in toolset.sub_workflows])
    found = await loader.load_all(listed, ())
    offer, taken = OfferedByToolsets(), offered_tools(agent)
    left_out: dict[str, str] = {}
    for origin, each in found:
        if isinstance(each, LeftOut):
            left_out[f"{origin}/{each.name}"] = each.cause
        elif isinstance(each, Exception):
            cause = text_of(each)
            offer.unavailable[origin] = keep_code(cause, shorten(clean_text(cause), 500))
        elif each.name not in taken:
            taken[each.name] = offer.tools[each.name] = each
            offer.origins[each.name] = origin
        elif taken[each.name] is not each:
            # Not an error: a server that adds a tool must neither fail runs nor replace ours.
            holder = offer.origins.get(each.name)
            cause = Code.TOOL_NAME_TAKEN(toolset=holder) if holder else Code.TOOL_NAME_IS_AGENTS()
            left_out[f"{origin}/{each.name}"] = cause
    scope.run.observations.toolsets.setdefault(name_of(type(agent)), offer)
    playback = scope.run.host.playback
    agent._from_toolsets = playback.offer(agent, offer) if playback else offer
    for key, causes in (("unavailable_toolsets", offer.unavailable), ("left_out_tools", left_out)):
        if causes:
            notes = [Code.RAISED(name=name, text=cause) for name, cause in causes.items()]
            node.meta({key: list(map(str, notes)), f"coded_{key}": list(map(encode, notes))})
            # Not the causes, as the site's own may quote a customer.
            run_id, text = scope.run.run_id, "Run %s goes on without %s. Its steps say why."
            logger.warning(text, run_id, ", ".join(causes), extra={"run_id": run_id})


#: Where it came from, and a tool or the reason for its lack.
Found = tuple[str, Tool[..., Any] | LeftOut | Exception]


class _Loader:
    def __init__(self, scope: Scope, sub_workflows: Sequence[Tool[..., Any]]) -> None:
        self._scope, self._sub_workflows = scope, sub_workflows

    async def load_all(self, toolsets: Sequence[Toolset], path: tuple[str, ...]) -> list[Found]:
        """Ask them all at once, so that slow ones do not add up, and keep their order."""
        results: dict[str, list[Found]] = {}
        for toolset in toolsets:
            name = toolset_name(toolset)
            labels = chain([name], (f"{name}#{number}" for number in count(2)))
            results[next(label for label in labels if label not in results)] = []

        async def load(toolset: Toolset, label: str) -> None:
            results[label] = await self._load(toolset, (*path, label))

        if toolsets:
            await run_together(list(map(load, toolsets, results)))
        return [each for found in results.values() for each in found]

    async def _load(self, toolset: Toolset, path: tuple[str, ...]) -> list[Found]:
        origin = "/".join(path)
        if len(path) > MAX_NESTING:
            raise DefinitionError(
                f"The toolset {origin} is nested more than {MAX_NESTING} deep.", "Flatten it."
            )
        try:
            with self._scope.nested() as scope:
                given = await scope.call(toolset.get_tools, context_of(scope))
                # On a thread: a generator may query, and building schemas takes time.
                items: list[Item] = await scope.call(self._read, given, origin)
        except (ToolsetUnavailable, MissingAmbientValue) as error:
            return [(origin, error)]
        inner = await self.load_all([each for each in items if isinstance(each, Toolset)], path)
        return [*((origin, each) for each in items if not isinstance(each, Toolset)), *inner]

    def _read(self, given: object, origin: str) -> list[Item]:
        if given is None or isinstance(given, Tool | Toolset):
            given = [given] if given else []
        items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        return [self._checked(each, origin) for each in items]

    def _checked(self, item: object, origin: str) -> Item:
        if not isinstance(item, Tool | Toolset | LeftOut):
            raise DefinitionError(
                f"The toolset {origin} gave {getattr(item, '__name__', type(item).__name__)!r}, "
                "which is not a tool.",
                "Return a list of what @tool, schema_tool() or @toolset makes.",
            )
        if isinstance(item, SubWorkflow) and not any(
            isinstance(each, SubWorkflow) and (each.name, each.target) == (item.name, item.target)
            for each in self._sub_workflows
        ):
            raise DefinitionError(
                f"The toolset {origin} gave the sub-workflow {item.name!r} without declaring it.",
                "List it in sub_workflows of the toolset that is in the agent's tools.",
            )
        if isinstance(item, Tool):
            try:
                item.spec  # noqa: B018
            except DefinitionError as error:  # It may be built from one tenant's data.
                return LeftOut(item.name, error.problem)
        return item
