"""What agents, tools and models say to each other."""

from dataclasses import dataclass, field
from typing import Any, Literal

Role = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run a tool."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    id: str = ""
    #: What the model wrote, when that was not a JSON object. Such a call never runs.
    malformed_arguments: str | None = None
    #: Fields of the vendor's own, such as a signature. They are sent back unchanged.
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ToolResult:
    """What the model is told about a call."""

    content: str
    is_error: bool = False
    name: str = ""
    call_id: str = ""


@dataclass(frozen=True)
class Image:
    """A picture that came with a user's message."""

    content_type: str
    content: bytes = field(repr=False)


@dataclass(frozen=True)
class ChatMessage:
    """One message of a history."""

    role: Role
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    #: The agent that wrote an assistant message, or the tool that wrote a result.
    name: str = ""
    is_error: bool = False
    #: Pictures that came with a user's message. A provider that cannot see ignores them.
    images: tuple[Image, ...] = ()


@dataclass(frozen=True)
class TurnInfo:
    """What happened in a turn: one model call, and the tools that it asked for."""

    response: str = ""
    called_tool: bool = False
    #: The first tool that failed or, if none did, the last one called.
    tool_name: str | None = None
    tool_error: bool = False
    tool_call_source: Literal["native", "rescued"] | None = None
