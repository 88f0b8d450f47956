"""LLM agent workflows for Django that staff can watch, stop and trust."""

from importlib import import_module
from typing import TYPE_CHECKING

from .engine.abort_signal import AbortSignal
from .engine.agents import Agent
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
from .engine.chat import ChatRequest, ChatResponse, Provider, TextSink, TokenUsage, ToolSpec
from .engine.context import AgentContext, Context, context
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
    IdempotencyConflict,
    IncompleteAnswer,
    InvalidInput,
    InvalidOutput,
    LimitExceeded,
    MaxDepthExceeded,
    MaxFailsExceeded,
    MaxTurnsExceeded,
    MissingAmbientValue,
    MissingPrice,
    ProviderError,
    QueueFull,
    RunAborted,
    RunFailed,
    RunPaused,
    SessionBusy,
    ThenaError,
    ToolError,
    UnknownApproval,
    UnknownRun,
    UnknownWorkflow,
    WouldDeadlock,
)
from .engine.events import ExecutionEvent
from .engine.masking import mask_secrets
from .engine.messages import ChatMessage, File, Image, Reasoning, ToolCall, ToolResult, TurnInfo
from .engine.middleware import Middleware
from .engine.registry import register
from .engine.state import State
from .engine.steps import Workflow, as_tool, loop, parallel, route, step, until_answered
from .engine.tools import Tool, tool
from .phones import phone_spellings

if TYPE_CHECKING:
    from .execution.consumer import RunConsumer
    from .execution.erasing import aerase, erase
    from .execution.handle import RunHandle
    from .execution.inline import arun, run
    from .execution.results import RunResult
    from .execution.signals import approval_requested, run_finished, run_started
    from .execution.starting import astart, start
    from .execution.threads import Thread
    from .memory import aforget, arecall, aremember, forget, recall, remember
    from .messaging import (
        ahand_back,
        ahand_off,
        asend,
        hand_back,
        hand_off,
        handed_off,
        send,
        transfer_to_human,
    )

# These need Django's models, so they are imported on first use: a settings module or a
# models.py may import this package before the apps are loaded.
_MODULE_OF = {
    "RunConsumer": "execution.consumer",
    "RunHandle": "execution.handle",
    "RunResult": "execution.results",
    "Thread": "execution.threads",
    "aerase": "execution.erasing",
    "approval_requested": "execution.signals",
    "arun": "execution.inline",
    "astart": "execution.starting",
    "erase": "execution.erasing",
    "run": "execution.inline",
    "run_finished": "execution.signals",
    "run_started": "execution.signals",
    "start": "execution.starting",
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
    "handed_off": "messaging",
    "send": "messaging",
    "transfer_to_human": "messaging",
}

__all__ = [
    "AbortSignal",
    "Agent",
    "AgentContext",
    "AgentError",
    "Budget",
    "BudgetExceeded",
    "BudgetUsage",
    "CannotResume",
    "ChatMessage",
    "ChatRequest",
    "ChatResponse",
    "ContentRefused",
    "Context",
    "ContextOverflow",
    "ContextUnavailable",
    "DefinitionError",
    "ExecutionEvent",
    "FatalError",
    "FatalToolError",
    "File",
    "IdempotencyConflict",
    "Image",
    "IncompleteAnswer",
    "InvalidInput",
    "InvalidOutput",
    "LimitExceeded",
    "MaxDepthExceeded",
    "MaxFailsExceeded",
    "MaxTurnsExceeded",
    "Middleware",
    "MissingAmbientValue",
    "MissingPrice",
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
    "TurnInfo",
    "UnknownApproval",
    "UnknownRun",
    "UnknownWorkflow",
    "Workflow",
    "WouldDeadlock",
    "acurrent_user",
    "aerase",
    "aforget",
    "ahand_back",
    "ahand_off",
    "ambient",
    "approval_requested",
    "arecall",
    "aremember",
    "arun",
    "as_tool",
    "asend",
    "astart",
    "context",
    "current_name",
    "current_phone",
    "current_session",
    "current_tenant",
    "current_user",
    "erase",
    "forget",
    "hand_back",
    "hand_off",
    "handed_off",
    "loop",
    "mask_secrets",
    "parallel",
    "phone_spellings",
    "recall",
    "register",
    "remember",
    "route",
    "run",
    "run_finished",
    "run_started",
    "send",
    "start",
    "step",
    "tool",
    "transfer_to_human",
    "until_answered",
]

if not TYPE_CHECKING:  # Hidden from type checkers, so that they still reject a misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
