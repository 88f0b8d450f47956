"""`RunHandle`: wait for a run, follow it or steer it, from any process."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db import connection

from ...db.django_internals import is_in_atomic_block
from ...engine.errors import UnknownRun, WouldDeadlock
from ...engine.events import ExecutionEvent
from ...engine.state.scope import current_scope
from ...models import Approval, Run
from ...runtime.asgiref_internals import has_sync_caller
from ...runtime.batcher import Batcher
from ...runtime.bridge import call_on, control_call
from ...runtime.loop import on_this_loop
from ...runtime.pools import access_pool, client_pool
from .. import control
from ..approvals.checks import check_decision
from ..changes import has_uncommitted_changes, watch_for_end
from ..waits.wake import wake_early
from .follow import follow, text_of
from .result import RunResult, read_outcome, read_outcomes, result_of

_read_with_others = Batcher(read_outcomes)


class RunHandle:
    """A reference to a run, by which to wait for it, follow it or steer it.

    Each request returns False, and changes nothing, if it comes twice or too late.

    `by` is the user who asks, for the record.
    """

    def __init__(self, run_id: str | UUID) -> None:
        try:
            self._id = UUID(str(run_id))
        except ValueError:
            raise UnknownRun(f"{run_id!r:.80} is not a run's id.") from None
        self.run_id = str(self._id)

    def __repr__(self) -> str:
        return f"RunHandle({self.run_id!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RunHandle) and other.run_id == self.run_id

    def __hash__(self) -> int:
        return hash(self.run_id)

    def result(self, timeout: float | None = None) -> RunResult:
        """Wait for the end. Raises RunFailed, RunAborted, or TimeoutError while the run goes on."""
        refuse_inside_a_run("result()")
        deadline = None if timeout is None else time.monotonic() + timeout
        may_have_ended = threading.Event()
        with watch_for_end(self.run_id, may_have_ended.set):
            while (run := self._read_if_finished()) is None:
                if not may_have_ended.wait(deadline and max(0, deadline - time.monotonic())):
                    return self._result_or_timeout(timeout)
                may_have_ended.clear()
        return result_of(run)

    async def aresult(self, timeout: float | None = None) -> RunResult:
        """The async twin of `result`."""
        refuse_inside_a_run("aresult()")
        may_have_ended = asyncio.Event()
        with watch_for_end(self.run_id, on_this_loop(may_have_ended.set)), suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while (run := await self._aread_if_finished()) is None:
                    await may_have_ended.wait()
                    may_have_ended.clear()
                return result_of(run)
        return await call_on(client_pool, self._result_or_timeout, timeout)

    def events(self, after: str = "") -> AsyncIterator[ExecutionEvent]:
        """Yield the run's events, past and new, up to its end. `after` is an event's `id`."""
        return follow(self._id, after)

    def text(self) -> AsyncIterator[str]:
        """Yield the text for the contact, as it is written."""
        return text_of(self.events())

    def abort(self, reason: object = None, *, by: Any = None) -> bool:
        """Cut the run at once. True means that it will end as "aborted"."""
        return control.abort(self._id, reason, by)

    def stop(self, reason: object = None, *, by: Any = None) -> bool:
        """Let the turn in flight finish, and skip the rest."""
        return control.stop(self._id, reason, by)

    def approve(
        self, call_id: str, *, by: Any = None, arguments: Mapping[str, Any] | None = None
    ) -> bool:
        """Let a call that waits for approval be made, with `arguments` in place of those named.

        Raises InvalidArguments, or PermissionDenied if `by` lacks the tool's own permission.
        """
        edited = check_decision(self._id, call_id, by, arguments)
        return control.decide(self._id, call_id, Approval.Status.APPROVED, None, by, edited)

    def reject(self, call_id: str, reason: str = "", *, by: Any = None) -> bool:
        """Refuse a call that waits for approval. The model is told `reason` as its result."""
        check_decision(self._id, call_id, by)
        return control.decide(self._id, call_id, Approval.Status.REJECTED, reason, by)

    def retry(self) -> bool:
        """Queue a failed run again. It goes on from its last good position."""
        return control.retry(self._id)

    def wake(self) -> bool:
        """End the run's sleep now. A wait for an event ends as if its time were up."""
        return wake_early(self._id)

    async def aabort(self, reason: object = None, *, by: Any = None) -> bool:
        """The async twin of `abort`."""
        return await control_call(self.abort, reason, by=by)

    async def astop(self, reason: object = None, *, by: Any = None) -> bool:
        """The async twin of `stop`."""
        return await control_call(self.stop, reason, by=by)

    async def aapprove(
        self, call_id: str, *, by: Any = None, arguments: Mapping[str, Any] | None = None
    ) -> bool:
        """The async twin of `approve`."""
        return await self._adecide(call_id, Approval.Status.APPROVED, None, by, arguments)

    async def areject(self, call_id: str, reason: str = "", *, by: Any = None) -> bool:
        """The async twin of `reject`."""
        return await self._adecide(call_id, Approval.Status.REJECTED, reason, by)

    async def aretry(self) -> bool:
        """The async twin of `retry`."""
        return await control_call(self.retry)

    async def awake(self) -> bool:
        """The async twin of `wake`."""
        return await control_call(self.wake)

    async def _adecide(
        self, call_id: str, status: str, reason: object, by: Any, changes: object = None
    ) -> bool:
        edited = None
        if by is not None or changes is not None:  # The checks may run the site's code.
            edited = await call_on(access_pool, check_decision, self._id, call_id, by, changes)
        return await control_call(control.decide, self._id, call_id, status, reason, by, edited)

    def _read_if_finished(self) -> Run | None:
        if (run := read_outcome(self._id)).is_finished:
            return run
        # On SQLite a transaction never sees what others commit after it began.
        if is_in_atomic_block() and (has_uncommitted_changes() or connection.vendor == "sqlite"):
            raise WouldDeadlock(
                "result() would wait for ever: no worker can go on with the run until this "
                "transaction commits. Use run() here, wait after the commit, or in a test call "
                "thena_django.testing.run_queued() first."
            )
        return None

    async def _aread_if_finished(self) -> Run | None:
        if not has_sync_caller() and (run := await _read_with_others(self._id)):
            return run if run.is_finished else None
        return await call_on(client_pool, self._read_if_finished)

    def _result_or_timeout(self, timeout: float | None) -> RunResult:
        if (run := self._read_if_finished()) is None:
            raise TimeoutError(f"Run {self.run_id} did not end in {timeout:g} seconds. It goes on.")
        return result_of(run)


def refuse_inside_a_run(call: str) -> None:
    if current_scope.get() is not None:
        raise WouldDeadlock(
            f"{call} inside a run could wait for a thread or a conversation that this run holds. "
            "Use as_tool() to run a workflow within it, or start() to begin one after it."
        )
