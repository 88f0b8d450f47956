"""`Toolset`: tools that are worked out for each run."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Any, overload

from ..errors import DefinitionError
from ..state.context import Context
from .signature import described_by
from .tool import Tool


class Toolset:
    """An entry of `Agent.tools` that stands for the tools which `get_tools` gives a run."""

    #: How the model and staff hear of it if it is unavailable; by default, the class's name.
    name: str = ""
    #: Each `as_tool()` that it may give. A run can be resumed only in steps known beforehand.
    sub_workflows: Sequence[Tool[..., Any]] = ()

    def get_tools(self, ctx: Context) -> Any:
        """Return tools and other toolsets, or raise ToolsetUnavailable. It may be async.

        It is called when the agent begins, and again whenever the run resumes in it.
        """
        raise DefinitionError(f"{type(self).__name__} has no get_tools.", "Define it.")

    def __repr__(self) -> str:
        return f"<Toolset {toolset_name(self)}>"


@dataclass(frozen=True)
class LeftOut:
    """What a toolset gives in place of a tool that it cannot offer."""

    name: str
    cause: str


def toolset_name(toolset: Toolset) -> str:
    return toolset.name or type(toolset).__name__


@overload
def toolset(function: Callable[[Context], Any], /) -> Toolset: ...
@overload
def toolset(
    *, name: str = "", sub_workflows: Sequence[Tool[..., Any]] = ()
) -> Callable[[Callable[[Context], Any]], Toolset]: ...
def toolset(
    function: Callable[[Context], Any] | None = None,
    /,
    *,
    name: str = "",
    sub_workflows: Sequence[Tool[..., Any]] = (),
) -> Any:
    """Make a function of ctx, sync or async, into a toolset. It returns the run's tools."""
    if function is None:
        return partial(toolset, name=name, sub_workflows=sub_workflows)
    if not callable(function) or isinstance(function, type | Tool):
        raise DefinitionError(
            f"@toolset got {function!r}, which is not a function of ctx.",
            "Pass options by name, as in @toolset(name=...).",
        )
    made = Toolset()
    update_wrapper(made, function, updated=())  # type: ignore[arg-type]
    made.name = name or getattr(described_by(function, "__name__"), "__name__", "toolset")
    made.sub_workflows = tuple(sub_workflows)
    made.get_tools = function  # type: ignore[method-assign, assignment]
    return made


def call_with_context(function: Callable[..., Any], ctx: Context) -> Any:
    """Call a function that takes `ctx` or nothing, so that `current_tenant` serves as it is."""
    try:
        inspect.signature(function).bind()
    except TypeError:
        return function(ctx)
    return function()
