"""What a replay starts from, what it changes and what it ends with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, TypeVar, cast

from ...engine.messages import ToolCall
from ...engine.state.prompts import PromptChoice
from ...engine.state.run import Decision
from ...engine.support.pydantic_types import adapter_for
from ...engine.waits import WaitOutcome

T = TypeVar("T")

#: A recording's ambient values. A test case has them as columns too.
CONTACT_KEYS = ("tenant", "session_id", "phone_number", "contact_name")


@dataclass(frozen=True, kw_only=True)
class RecordedFile:
    """An image or a PDF of a message."""

    content_type: str
    base64: str = field(repr=False)
    name: str = ""


@dataclass(frozen=True, kw_only=True)
class PastMessage:
    """A message of the history before a run."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    name: str = ""
    is_error: bool = False
    #: Its place in a stored conversation, which decides where the history is cut.
    exchange: int = 0
    sequence: str = ""
    is_cut: bool = False
    #: The sources that it made citable, by id.
    citable: dict[str, Any] = field(default_factory=dict)
    files: tuple[RecordedFile, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Call:
    """A tool call as the model asked for it, and what the model was told."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    result: str = ""
    is_error: bool = False
    #: In a replay: the recording answered, a read-only tool ran, or neither.
    source: Literal["recording", "tool", "not_made"] = "recording"
    agent: str = ""
    hands_off: bool = False
    #: What staff decided, if they were asked.
    decision: Decision | None = None
    #: The sources that its result made citable, by id.
    citable: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class RecordedWait:
    """How a wait for an event ended."""

    event: str
    outcome: WaitOutcome
    payload: Any = None


@dataclass(frozen=True, kw_only=True)
class RecordedTool:
    """A tool that a toolset gave, as the model saw it."""

    name: str
    description: str = ""
    #: JSON Schema, as text: a database would reorder its keys.
    parameters: str = "{}"
    toolset: str = ""


@dataclass(frozen=True, kw_only=True)
class RecordedOffer:
    """What an agent's toolsets gave it."""

    tools: tuple[RecordedTool, ...] = ()
    unavailable: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Behaviour:
    """What a run did, or its replay."""

    status: str = "completed"
    reply: str = ""
    #: What the contact would have read beside tool calls, before the reply.
    interim: tuple[str, ...] = ()
    output: Any = None
    calls: tuple[Call, ...] = ()
    hands_off: bool = False
    error: str = ""
    tokens: int = 0
    #: None if it is unknown.
    cost_usd: Decimal | None = None
    seconds: float | None = None


@dataclass(frozen=True, kw_only=True)
class Recording:
    """All that a replay needs of one run. It is whole without the run's rows."""

    workflow: str
    message: str
    #: What the model gets in place of `message`, if that is several, has files or is the site's.
    inputs: tuple[PastMessage, ...] = ()
    history: tuple[PastMessage, ...] = ()
    facts: tuple[str, ...] = ()
    #: What the caller gave as `state`.
    notes: tuple[str, ...] = ()
    open_requests: tuple[ToolCall, ...] = ()
    waits: tuple[RecordedWait, ...] = ()
    #: Both by an agent's name. The variables are as `engine.state.variables` packs them.
    toolsets: dict[str, RecordedOffer] = field(default_factory=dict)
    prompt_variables: dict[str, dict[str, Any]] = field(default_factory=dict)
    budget: dict[str, Any] | None = None
    #: It means something only in the database that the run is from.
    user_id: str = ""
    data: Any = field(default_factory=dict)
    conversation_state: dict[str, Any] | None = None
    tenant: str = ""
    session_id: str = ""
    phone_number: str = ""
    contact_name: str = ""
    original: Behaviour = field(default_factory=Behaviour)
    #: Codes for what is not as the run had it.
    approximations: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Change:
    """What a replay does otherwise than the site does today."""

    #: By an agent's name. Other agents get what is published for the recording's tenant.
    prompts: Mapping[str, PromptChoice] = field(default_factory=dict)
    #: An alias for every agent.
    provider: str = ""
    runs_read_only_tools: bool = False


@dataclass(frozen=True, kw_only=True)
class Difference:
    kind: Literal["status", "call_added", "call_missing", "arguments", "hand_off", "answer"]
    tool: str = ""
    #: With "arguments": one that differs, by its path, as in "flights[0].date".
    argument: str = ""
    old: Any = None
    new: Any = None


def contact_of(recording: Recording) -> dict[str, Any]:
    return {key: getattr(recording, key) for key in CONTACT_KEYS}


def as_json(value: object) -> Any:
    kind: type = type(value)
    return adapter_for(kind).dump_python(value, mode="json")


def from_json(kind: type[T], stored: object) -> T:
    value: T = adapter_for(cast(type, kind)).validate_python(stored)
    return value
