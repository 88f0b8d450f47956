"""LLM agent workflows for Django that staff can watch, stop and trust."""

from importlib import import_module
from typing import TYPE_CHECKING

from .engine.ambient import (
    acurrent_user,
    ambient,
    current_name,
    current_phone,
    current_session,
    current_tenant,
    current_user,
)
from .engine.budget import Budget, BudgetUsage
from .engine.citations import Citation
from .engine.definition.agent import Agent
from .engine.definition.approval import ApprovalPolicy
from .engine.definition.middleware import Middleware
from .engine.definition.registry import register
from .engine.definition.schema_tool import schema_tool
from .engine.definition.tool import Tool, tool
from .engine.definition.toolset import Toolset, toolset
from .engine.definition.waits import sleep, wait_for_event
from .engine.definition.workflow import (
    Workflow,
    as_tool,
    loop,
    parallel,
    route,
    step,
    until_answered,
)
from .engine.errors import (
    AgentError,
    BudgetExceeded,
    CannotResume,
    ContentRefused,
    ContextOverflow,
    ContextUnavailable,
    DefinitionError,
    FatalError,
    FatalToolError,
    ForbiddenInReplay,
    IdempotencyConflict,
    IncompleteAnswer,
    InvalidArguments,
    InvalidInput,
    InvalidOutput,
    LimitExceeded,
    MaxDepthExceeded,
    MaxFailsExceeded,
    MaxTurnsExceeded,
    MissingAmbientValue,
    MissingPrice,
    NoFreeThread,
    ProviderError,
    QueueFull,
    RunAborted,
    RunFailed,
    RunPaused,
    SessionBusy,
    ThenaError,
    ToolError,
    ToolsetUnavailable,
    UnknownApproval,
    UnknownRun,
    UnknownWorkflow,
    WouldDeadlock,
)
from .engine.events import ExecutionEvent
from .engine.messages import ChatMessage, File, Image, Reasoning, ToolCall, ToolResult, TurnInfo
from .engine.provider import ChatRequest, ChatResponse, Provider, TextSink, TokenUsage, ToolSpec
from .engine.replaying import is_replay
from .engine.state.abort_signal import AbortSignal
from .engine.state.buckets import State
from .engine.state.confirmations import confirm
from .engine.state.context import AgentContext, Context, context
from .engine.support.secrets import mask_secrets
from .identity import Identity
from .phones import phone_spellings

if TYPE_CHECKING:
    from .execution.approvals.withdraw import withdraw_request
    from .execution.client.batch import BatchHandle, BatchProgress, astart_many, start_many
    from .execution.client.event import SentEvent, asend_event, send_event
    from .execution.client.handle import RunHandle
    from .execution.client.result import RunResult
    from .execution.client.run import arun, run
    from .execution.client.start import astart, start
    from .execution.ratings import arate, rate
    from .execution.retention.erase import aerase, erase
    from .execution.retention.export import aexport_person, export_person
    from .execution.signals import (
        approval_expired,
        approval_requested,
        run_finished,
        run_started,
        run_waiting,
    )
    from .execution.thread import Thread
    from .execution.worker.consumer import RunConsumer
    from .memory import aforget, arecall, aremember, forget, recall, remember
    from .messaging import (
        ahand_back,
        ahand_off,
        asend,
        hand_back,
        hand_off,
        hand_off_expired,
        handed_off,
        send,
        transfer_to_human,
    )
    from .notices.staff import anotify_staff, notify_staff

# These need Django's models, so they are imported on first use: a settings module or a
# models.py may import this package before the apps are loaded.
_MODULE_OF = {
    "BatchHandle": "execution.client.batch",
    "BatchProgress": "execution.client.batch",
    "astart_many": "execution.client.batch",
    "start_many": "execution.client.batch",
    "RunConsumer": "execution.worker.consumer",
    "RunHandle": "execution.client.handle",
    "RunResult": "execution.client.result",
    "Thread": "execution.thread",
    "aerase": "execution.retention.erase",
    "aexport_person": "execution.retention.export",
    "approval_expired": "execution.signals",
    "approval_requested": "execution.signals",
    "arate": "execution.ratings",
    "arun": "execution.client.run",
    "astart": "execution.client.start",
    "erase": "execution.retention.erase",
    "export_person": "execution.retention.export",
    "rate": "execution.ratings",
    "run": "execution.client.run",
    "run_finished": "execution.signals",
    "run_started": "execution.signals",
    "run_waiting": "execution.signals",
    "start": "execution.client.start",
    "SentEvent": "execution.client.event",
    "asend_event": "execution.client.event",
    "send_event": "execution.client.event",
    "withdraw_request": "execution.approvals.withdraw",
    "aforget": "memory",
    "arecall": "memory",
    "aremember": "memory",
    "forget": "memory",
    "recall": "memory",
    "remember": "memory",
    "ahand_back": "messaging",
    "ahand_off": "messaging",
    "asend": "messaging",
    "hand_back": "messaging",
    "hand_off": "messaging",
    "hand_off_expired": "messaging",
    "handed_off": "messaging",
    "send": "messaging",
    "transfer_to_human": "messaging",
    "anotify_staff": "notices.staff",
    "notify_staff": "notices.staff",
}

__all__ = [
    "AbortSignal",
    "Agent",
    "AgentContext",
    "AgentError",
    "ApprovalPolicy",
    "BatchHandle",
    "BatchProgress",
    "Budget",
    "BudgetExceeded",
    "BudgetUsage",
    "CannotResume",
    "ChatMessage",
    "ChatRequest",
    "ChatResponse",
    "Citation",
    "ContentRefused",
    "Context",
    "ContextOverflow",
    "ContextUnavailable",
    "DefinitionError",
    "ExecutionEvent",
    "FatalError",
    "FatalToolError",
    "File",
    "ForbiddenInReplay",
    "IdempotencyConflict",
    "Identity",
    "Image",
    "IncompleteAnswer",
    "InvalidArguments",
    "InvalidInput",
    "InvalidOutput",
    "LimitExceeded",
    "MaxDepthExceeded",
    "MaxFailsExceeded",
    "MaxTurnsExceeded",
    "Middleware",
    "MissingAmbientValue",
    "MissingPrice",
    "NoFreeThread",
    "Provider",
    "ProviderError",
    "QueueFull",
    "Reasoning",
    "RunAborted",
    "RunConsumer",
    "RunFailed",
    "RunHandle",
    "RunPaused",
    "RunResult",
    "SentEvent",
    "SessionBusy",
    "State",
    "TextSink",
    "ThenaError",
    "Thread",
    "TokenUsage",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "ToolSpec",
    "Toolset",
    "ToolsetUnavailable",
    "TurnInfo",
    "UnknownApproval",
    "UnknownRun",
    "UnknownWorkflow",
    "Workflow",
    "WouldDeadlock",
    "acurrent_user",
    "aerase",
    "aexport_person",
    "aforget",
    "ahand_back",
    "ahand_off",
    "ambient",
    "anotify_staff",
    "approval_expired",
    "approval_requested",
    "arate",
    "arecall",
    "aremember",
    "arun",
    "as_tool",
    "asend",
    "asend_event",
    "astart",
    "astart_many",
    "confirm",
    "context",
    "current_name",
    "current_phone",
    "current_session",
    "current_tenant",
    "current_user",
    "erase",
    "export_person",
    "forget",
    "hand_back",
    "hand_off",
    "hand_off_expired",
    "handed_off",
    "is_replay",
    "loop",
    "mask_secrets",
    "notify_staff",
    "parallel",
    "phone_spellings",
    "rate",
    "recall",
    "register",
    "remember",
    "route",
    "run",
    "run_finished",
    "run_started",
    "run_waiting",
    "schema_tool",
    "send",
    "send_event",
    "sleep",
    "start",
    "start_many",
    "step",
    "tool",
    "toolset",
    "transfer_to_human",
    "until_answered",
    "wait_for_event",
    "withdraw_request",
]

if not TYPE_CHECKING:  # Hidden from type checkers, so that they still reject a misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
