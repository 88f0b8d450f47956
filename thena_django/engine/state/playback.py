"""What the engine notes for a later replay, and what it asks when it is one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from ..messages import ToolCall, ToolResult
from ..waits import WaitResult


@dataclass
class Observations:
    """What one attempt met that its messages do not hold."""

    #: By an agent's name, the `OfferedByToolsets` of its first use.
    toolsets: dict[str, Any] = field(default_factory=dict)
    #: By an agent's name, what `get_prompt_context` first gave, each value as `pack` gives it.
    prompt_variables: dict[str, dict[Any, list[str] | None]] = field(default_factory=dict)
    #: The event and the outcome of each wait for one, as they ended.
    waits: list[tuple[str, str]] = field(default_factory=list)
    #: The id of each call that handed the conversation off; "" for code outside a call.
    hand_offs: list[str] = field(default_factory=list)
    #: Set at its end: the run's own `memory` notes, and whether the conversation's state changed.
    notes: list[str] = field(default_factory=list)
    has_changed_state: bool = False


class Playback(Protocol):
    """Stands in for the world in a replay. Tools and offers are those of `definition`."""

    def recorded_result(self, call: ToolCall, tool: Any) -> ToolResult | None:
        """Use up the recorded answer to the call, if there is one."""

    def refusal(self, call: ToolCall, tool: Any) -> ToolResult | None:
        """Return the result of a call that is not recorded, or None to let its tool run."""

    def decision(self, call: ToolCall, tool: Any) -> Any:
        """Return the `Decision` that staff made on such a call, or raise ToolError."""

    def end_wait(self, event: str, reply: str) -> WaitResult:
        """Return how the wait ended. `reply` is what would go out before it."""

    def offer(self, agent: Any, today: Any) -> Any:
        """Return what the agent's toolsets offered then, given what they offer today."""

    def prompt_variables(self, agent: str) -> Mapping[str, Any]:
        """Return those variables of the agent's template that were recorded, packed."""
