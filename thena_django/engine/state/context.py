"""The one object that passes through a run."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any, Generic, cast, overload

from typing_extensions import TypeVar, is_typeddict

from ..budget import BudgetUsage
from ..errors import ContextUnavailable
from ..messages import TurnInfo
from .abort_signal import AbortSignal
from .buckets import State
from .run import Strand
from .scope import Scope, current_scope

DataT = TypeVar("DataT", default=Any)
StateT = TypeVar("StateT", default=Any)
ConversationT = TypeVar("ConversationT", default=Any)
CleanupT = TypeVar("CleanupT", bound=Callable[[], object])
T = TypeVar("T")


class Context(Generic[DataT, StateT, ConversationT]):
    """What hooks, function steps and tools know about their run.

    `Context[Account, Draft, Cart]` types `data`, `workflow_state` and `conversation_state`. Any
    other attribute may be assigned, and later steps see it; one that starts with `_` is not stored.
    """

    # Mangled, because names with one underscore belong to the author.
    __slots__ = ("__scope", "__weakref__")
    __scope: Scope

    def __init__(self, scope: Scope) -> None:
        object.__setattr__(self, "_Context__scope", scope)

    @property
    def run_id(self) -> str:
        """The same in the Run row and in every event."""
        return self.__scope.run.run_id

    @property
    def data(self) -> DataT:
        """What the caller passed as `data`. The model never sees it."""
        data: DataT = self.__scope.run.data
        return data

    @property
    def workflow_state(self) -> StateT:
        """The instance of `workflow_state_class`, or None if the workflow has none."""
        self.__scope.run.progress_reads += 1
        state: StateT = self.__scope.workflow_state
        return state

    @property
    def conversation_state(self) -> ConversationT:
        """The instance of `conversation_state_class`, or None if the workflow has none."""
        self.__scope.run.progress_reads += 1
        state: ConversationT = self.__scope.conversation_state
        if state is None:
            return cast(ConversationT, self.__scope.run.attributes.get("conversation_state"))
        return state

    @property
    def signal(self) -> AbortSignal:
        """Tells slow code, on any thread, that the run was aborted."""
        return self.__scope.run.control.signal

    def usage(self) -> BudgetUsage:
        """What the whole run has spent so far."""
        return self.__scope.meter.chain[-1].usage()

    def abort(self, reason: object = None) -> bool:
        """Cut the run at once. False means that it was aborted already, or has ended."""
        return self.__scope.run.control.abort(reason)

    def stop(self) -> bool:
        """Finish this turn and skip the rest. False means that it was asked before, or is over."""
        return self.__scope.run.control.stop()

    def on_dispose(self, function: CleanupT) -> CleanupT:
        """Call `function`, sync or async, when the workflow ends or pauses in any way."""
        self.__scope.cleanups.add(function)
        return function

    @property
    def state(self) -> State:
        """What the model sees: `history`, `memory` and `tasks`."""
        return State(self.__strand("state").history, self.__scope.run.notes)

    @property
    def turn(self) -> TurnInfo | None:
        """The last turn, or None before the first."""
        return self.__strand("turn").last_turn

    @property
    def output(self) -> Any:
        """The last step's output."""
        return self.__strand("output").last_output

    @property
    def budget(self) -> BudgetUsage | None:
        """What has been spent of the innermost budget, or None if there is no budget."""
        return next((meter.usage() for meter in self.__scope.meter.chain if meter.budgets), None)

    @property
    def tool_call_id(self) -> str | None:
        """In a tool, the id of its call: unique in the run, and the same after a resume."""
        return self.__scope.tool_call_id

    def meta(self, values: Mapping[str, object] | None = None, /, **more: object) -> None:
        """Attach telemetry to this step."""
        if node := self.__scope.node:
            node.meta({**(values or {}), **more})

    def __strand(self, name: str) -> Strand:
        if self.__scope.is_factory:
            raise ContextUnavailable(
                f"ctx.{name} belongs to a step, and a provider factory runs once for the whole "
                "run. Use ctx.data or the ambient values here, or read it in a hook."
            )
        self.__scope.run.progress_reads += 1
        return self.__scope.strand

    def __getattr__(self, name: str) -> object:
        if name != "_Context__scope" and name in (attributes := self.__scope.run.attributes):
            self.__scope.run.progress_reads += 1
            return attributes[name]
        raise AttributeError(f"The context has no attribute {name!r}; nothing has assigned it.")

    def __setattr__(self, name: str, value: object) -> None:
        # In release 0.1.0 that name was free.
        is_free = name == "conversation_state" and self.__scope.conversation_state is None
        if hasattr(Context, name) and not is_free:
            raise AttributeError(f"ctx.{name} is built in and cannot be assigned.")
        self.__scope.run.attributes[name] = value

    def __delattr__(self, name: str) -> None:
        if name not in self.__scope.run.attributes:
            raise AttributeError(f"ctx.{name} is not a free attribute, so it cannot be deleted.")
        del self.__scope.run.attributes[name]

    def __repr__(self) -> str:
        return f"<Context of run {self.run_id}>"


AgentContext = Context


def context_of(scope: Scope) -> Context:
    if (ctx := scope.context and scope.context()) is None:
        scope.context = weakref.ref(ctx := Context(scope))
    return cast(Context, ctx)


@overload
def context() -> Context: ...
@overload
def context(data_class: type[T], /) -> Context[T]: ...
def context(data_class: type | None = None, /) -> Context:
    """The context of the code that is running. `data_class` types and checks its `data`."""
    if (scope := current_scope.get()) is None:
        raise ContextUnavailable(
            "context() was called outside a run. In a thread of your own, use thena_django.Thread."
        )
    data = scope.run.data
    if data_class and not isinstance(data, dict if is_typeddict(data_class) else data_class):
        raise ContextUnavailable(
            f"This run's data is a {type(data).__name__}, not a {data_class.__name__}. "
            f"Set data_class = {data_class.__name__} on the workflow."
        )
    return context_of(scope)
