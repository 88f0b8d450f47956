"""`Workflow`, and the blocks that its steps are made of."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar, overload

from ..budget import Budget
from ..errors import DefinitionError
from ..state.context import Context
from ..support.values import clean_text
from .agent import Agent
from .approval import NeedsApproval
from .tool import Tool

MAX_STEP_NAME = 100

R = TypeVar("R")
OfContext = Callable[[Context], Any]
#: Seconds, a length of time, or the moment at which it ends.
Duration: TypeAlias = float | timedelta | datetime
#: A list stands for its steps in order, wherever one step is expected.
Step: TypeAlias = (
    "type[Agent] | type[Workflow] | Parallel | Loop | Route | Sleep | WaitForEvent"
    " | OfContext | Sequence[Step]"
)
Runnable: TypeAlias = "type[Agent] | type[Workflow]"


class Workflow:
    """Steps that run in order and share a context. It can itself be a step of another."""

    #: How steps name it when it is nested; by default, the class's name.
    name: ClassVar[str] = ""
    steps: ClassVar[Sequence[Step]] = ()
    budget: ClassVar[Budget | None] = None
    #: A dataclass, TypedDict or pydantic model that `data` is validated against at the start.
    data_class: ClassVar[type | None] = None
    #: A dataclass whose fields all have defaults; its instance is `ctx.workflow_state`.
    workflow_state_class: ClassVar[type | None] = None
    #: The same, for `ctx.conversation_state`, which lasts from run to run of a conversation.
    conversation_state_class: ClassVar[type | None] = None
    #: Higher ones are claimed first. Like the next, it counts only on the registered class.
    priority: ClassVar[int] = 0
    #: In place of OUTAGE_WAIT_SECONDS.
    outage_wait_seconds: ClassVar[float | None] = None
    #: A replay may run the site's code that it reaches. This too is read on the registered class.
    allow_replay: ClassVar[bool] = False


@dataclass(frozen=True)
class Parallel:
    branches: tuple[Step, ...]


@dataclass(frozen=True)
class Loop:
    steps: tuple[Step, ...]
    until: OfContext | None
    max_iterations: int
    on_exhausted: "Step | None"


@dataclass(frozen=True)
class Route:
    choose: OfContext
    options: tuple[tuple[object, Step], ...]
    default: "Step | None"


@dataclass(frozen=True)
class Sleep:
    duration: Duration | OfContext

    @property
    def functions(self) -> list[Any]:
        return [self.duration] if callable(self.duration) else []


@dataclass(frozen=True)
class WaitForEvent:
    name: str | OfContext
    timeout: Duration | OfContext | None
    on_timeout: "Step | None"

    @property
    def functions(self) -> list[Any]:
        return [each for each in (self.name, self.timeout) if callable(each)]

    @property
    def label(self) -> str:
        """Its event's name, or that of the function which gives it."""
        return self.name if isinstance(self.name, str) else name_of(self.name)


@dataclass(frozen=True)
class FunctionStep(Generic[R]):
    function: Callable[[Context], R]
    idempotent: bool = False
    name: str = ""

    def __call__(self, ctx: Context) -> R:
        return self.function(ctx)


def parallel(*branches: Step) -> Parallel:
    """Run steps at once, each on the history as it is now. The output lists theirs in order."""
    if not branches:
        raise DefinitionError("parallel() has no branches.", "Give it at least one step.")
    if len(branches) == 1 and isinstance(branches[0], list | tuple) and len(branches[0]) > 1:
        raise DefinitionError(
            "parallel() got one list, which is one branch that runs in order.",
            "Write parallel(A, B), or parallel(*steps).",
        )
    return Parallel(branches)


def until_answered(ctx: Context) -> bool:
    """A loop's `until`: true when the last turn was an answer, and not a tool call."""
    return ctx.turn is not None and not ctx.turn.called_tool


def loop(
    *steps: Step,
    until: OfContext | None = None,
    max_iterations: int = 10,
    on_exhausted: "Step | None" = None,
) -> Loop:
    """Repeat steps, at least once, until `until` is true. If it never is, run `on_exhausted`."""
    if not steps:
        raise DefinitionError("loop() has no steps.", "Give it at least one.")
    if not isinstance(max_iterations, int) or max_iterations < 1:
        raise DefinitionError(f"max_iterations is {max_iterations!r}.", "Give a number from 1 up.")
    if until is not None and not callable(until):
        raise DefinitionError(f"until is {until!r}.", "Give a function of ctx.")
    return Loop(steps, until, max_iterations, on_exhausted)


def route(
    choose: OfContext, options: Mapping[Any, Step], *, default: "Step | None" = None
) -> Route:
    """Run the step under the key that `choose` returns, or `default` for any other key."""
    if not callable(choose) or not isinstance(options, Mapping):
        raise DefinitionError(
            "route() takes a function of ctx and a dict.", "Write route(choose, {key: step})."
        )
    return Route(choose, tuple(options.items()), default)


@overload
def step(
    function: Callable[[Context], R], /, *, idempotent: bool = False, name: str = ""
) -> FunctionStep[R]: ...
@overload
def step(
    *, idempotent: bool = False, name: str = ""
) -> Callable[[Callable[[Context], R]], FunctionStep[R]]: ...
def step(function: OfContext | None = None, /, *, idempotent: bool = False, name: str = "") -> Any:
    """Give a function step options. An `idempotent` one runs again if a crash caught it mid-way.

    `name` stands for the function's own, in the run's record and in its stored position.
    """
    if not isinstance(name, str) or len(name) > MAX_STEP_NAME or clean_text(name) != name:
        raise DefinitionError(
            f"{name!r:.120} cannot be a step's name.",
            f"Give text of at most {MAX_STEP_NAME} characters.",
        )
    if function is None:
        return partial(step, idempotent=idempotent, name=name)
    if not callable(function) or isinstance(function, type | Tool):
        raise DefinitionError(
            f"@step got {function!r}, which is not a function of ctx.",
            "Pass options by name, as in @step(idempotent=True).",
        )
    return FunctionStep(function, idempotent, name)


class SubWorkflow(Tool[[str], str]):
    """A tool that the interpreter runs as steps, so that it is journalled like any other."""

    target: Runnable


def as_tool(
    target: Runnable,
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    needs_approval: NeedsApproval = False,
) -> SubWorkflow:
    """Let a model hand a task to an agent or workflow, which has a history of its own."""
    if not is_runnable(target):
        raise DefinitionError(f"as_tool() got {target!r}.", "Pass an Agent or Workflow class.")

    def delegate(message: str) -> str:
        """
        Args:
            message: The task, with all that is needed to do it. It cannot see this conversation.
        """
        raise TypeError("Only an agent can call this tool. Use run() to run it yourself.")

    made = SubWorkflow(
        delegate,
        name=name or snake_case(name_of(target)),
        description=description or inspect.cleandoc(target.__doc__ or f"Ask {name_of(target)}."),
        timeout=timeout,
        idempotent=True,  # It goes on from its own position; its tools answer for themselves.
        needs_approval=needs_approval,
    )
    made.target = target
    return made


def is_runnable(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, (Agent, Workflow))


def name_of(named: Any) -> str:
    if isinstance(named, FunctionStep):
        return named.name or name_of(named.function)
    name: str = named.name if is_runnable(named) else ""
    return name or getattr(named, "__name__", type(named).__name__)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def steps_of(runnable: Runnable) -> Sequence[Step]:
    """Return a workflow's steps. An Agent alone is a one-step workflow."""
    return runnable.steps if issubclass(runnable, Workflow) else (runnable,)
