"""How a tracer follows a run's steps from inside the tasks that execute them."""

from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from ...messages import ToolCall

if TYPE_CHECKING:
    from .trace import Node


class StepObserver(Protocol):
    """Unlike a listener, it may set context variables that the step's code inherits.

    None of its methods may raise.
    """

    def begin(self, node: "Node") -> None: ...

    def begin_tool(self, node: "Node", call: ToolCall, *, is_offered: bool) -> None:
        """Follows a tool's `begin`. A name that is not offered is the model's own invention."""

    def end(self, node: "Node") -> None:
        """The step has ended or is suspended."""

    def text_shown(self) -> None:
        """Viewers have the first piece of an answer."""


step_observer: ContextVar[StepObserver | None] = ContextVar("step_observer", default=None)
