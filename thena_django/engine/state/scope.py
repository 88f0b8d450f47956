"""The engine's side of the context: everything that a step can reach from where it stands."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ..budget import Meter
from ..errors import Aborted, Suspended
from ..events import StepKind
from ..support.secrets import summarise_error
from ..support.values import find_non_json
from .cleanups import Cleanups
from .position import Frame
from .reply.extras import Attached
from .run import RunState, Strand
from .steps.observer import step_observer
from .steps.trace import Node, Trace
from .suspects import Activity, has_begun
from .user_code import call_user_code, is_async

T = TypeVar("T")

current_scope: ContextVar["Scope | None"] = ContextVar("scope", default=None)


@dataclass(eq=False, kw_only=True)
class Scope:
    run: RunState
    trace: Trace
    strand: Strand
    meter: Meter
    cleanups: Cleanups
    workflow_state: Any = None
    conversation_state: Any = None
    node: Node | None = None
    tool_call_id: str | None = None
    #: The author's code that is in flight here.
    activity: Activity | None = None
    #: While a tool or a function step runs, what it attaches to the reply.
    attached: Attached | None = None
    #: How many sub-workflows deep this is.
    depth: int = 0
    #: True for a provider factory, which serves the whole run and so belongs to no step.
    is_factory: bool = False
    #: The scope of the whole run, if this is not it.
    root: "Scope | None" = None
    #: The `Context` that the author's code gets here, held weakly: a cycle would leave every
    #: run to the garbage collector.
    context: Any = field(default=None, init=False)

    @property
    def outermost(self) -> "Scope":
        return self.root or self

    @contextmanager
    def nested(self, **changes: Any) -> Iterator["Scope"]:
        """A copy that differs by `changes`, and that `context()` resolves to within the block."""
        with replace(self, root=self.outermost, **changes).entered() as scope:
            yield scope

    @contextmanager
    def entered(self) -> Iterator["Scope"]:
        token = current_scope.set(self)
        try:
            yield self
        finally:
            current_scope.reset(token)

    @contextmanager
    def collecting(self) -> Iterator[Attached]:
        """Collect what the block attaches to the reply."""
        outer, self.attached = self.attached, Attached()
        try:
            yield self.attached
        finally:
            self.attached = outer

    @property
    def is_stopping(self) -> bool:
        return self.run.control.stop_requested or self.meter.is_spent

    def may_continue(self) -> bool:
        """The checkpoint before each step and turn. False means that it is to be skipped."""
        self.run.control.signal.raise_if_aborted()
        if not self.is_stopping:
            self.meter.check()
        if self.is_stopping:
            return False
        # A run that nobody could go on with does better to finish in the time that is left.
        if self.run.control.draining and not self.run.why_it_cannot_pause():
            raise Suspended
        return True

    async def commit(self) -> None:
        """Store the run so far. Every side effect comes right after one of these."""
        await self.run.store.commit()
        self.run.control.signal.raise_if_aborted()

    @asynccontextmanager
    async def in_flight(
        self, label: str, arguments: object = None, progress: dict[str, Any] | None = None
    ) -> AsyncIterator[None]:
        """Commit that the author's code in the block starts, and charge a crash in it to `label`.

        `progress`, a tool's or a step's frame, is marked as started.
        """
        run, progress = self.run, {} if progress is None else progress
        activity = Activity(run.suspects, label, arguments, progress)
        async with run.trials.admit(crashes := run.suspects.crashes_of(label)):
            progress["started"], self.activity = run.retries, activity
            activity.mark()
            try:
                await self.commit()
                activity.enter()
                yield
                run.suspects.acquit(activity)
            finally:
                activity.close()
                self.activity = None
            if crashes:  # Or the next suspect's trial could be charged to this one too.
                await run.store.commit()

    async def call(self, function: Callable[..., Any], *args: Any, is_work: bool = False) -> Any:
        """Call the author's code. `is_work` marks a tool or function step, which may be slow."""
        if self.run.is_watched and self.activity is None:
            name = getattr(function, "__name__", type(function).__name__)
            async with self.in_flight(f"function {name}"):
                return await self.call(function, *args, is_work=is_work)
        host, signal = self.run.host, self.run.control.signal
        if is_work and self.node:
            function = self.node.watch(function)

        def in_thread() -> Any:
            signal.raise_if_aborted()  # The abort may have come while it queued for a thread.
            if begin:
                begin()
            try:
                return function(*args)
            finally:
                self.cleanups.run_late()

        async def in_task() -> Any:
            # The process may have frozen since the commit. A thread is checked as it is lent.
            if is_work and not self.run.store.has_fresh_lease:
                await self.commit()
            try:
                return await function(*args)
            finally:
                await self.cleanups.arun_late()

        offload = host.offload_work if is_work else host.offload_hooks
        is_sync, store = not is_async(function), self.run.store
        # A thread that the store needs too cannot wait for a commit.
        queued = self.activity if is_work and is_sync and not host.is_atomic else None
        with queued.queueing(self.commit, store.commit_soon) if queued else nullcontext() as begin:
            result = await call_user_code(host, offload, in_thread if is_sync else in_task)
        signal.raise_if_aborted()
        return result

    async def convert(self, function: Callable[[Any], T], value: object) -> T:
        """Read what the author's code returned.

        A QuerySet or a model instance may query, which the event loop must not, and a lazy
        translation needs the run scope's language.
        """
        is_plain = find_non_json(value, "") is None
        return function(value) if is_plain else await self.call(function, value)

    @contextmanager
    def step(self, kind: StepKind, name: str, frame: Frame, input: object = None) -> Iterator[Node]:
        """Record the block as a step under the present one."""
        parent = self.node
        node = self.node = self.trace.begin(kind, name, frame.path, parent, input)
        if observer := step_observer.get():
            observer.begin(node)
        try:
            yield node
        except Suspended:
            node.suspend()
            raise
        except (Aborted, asyncio.CancelledError):
            if kind in ("tool", "function"):
                node.cut("interrupted" if has_begun(frame.values) else "not_made")
            node.end("aborted" if self.run.control.signal.aborted else "cancelled")
            raise
        except BaseException as error:
            node.error = node.error or summarise_error(error, self.run.host.mask)
            node.raised = node.raised or type(error)
            node.end("failed")
            raise
        else:
            is_whole = kind in ("model", "tool", "function")  # A stop lets these finish.
            was_cut_short = node.was_skipped if is_whole else self.is_stopping
            node.end("failed" if node.error else "stopped" if was_cut_short else "completed")
        finally:
            self.node = parent
            if observer:
                observer.end(node)

    @asynccontextmanager
    async def within_deadline(self) -> AsyncIterator[None]:
        """Cut the block, even in a call that hangs, when this meter's `max_duration` is up."""
        if (budget := self.meter.first_deadline()) is None:
            yield
            return
        timeout = asyncio.timeout(budget.limits()["max_duration"] - self.meter.elapsed)
        try:
            async with timeout:
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            self.meter.run_out(budget, "max_duration")
