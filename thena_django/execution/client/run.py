"""`run`: execute a workflow here and now. It is stored, and obeys the admin, like any other."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache, partial
from typing import Unpack

from asgiref.sync import async_to_sync
from django.db import transaction
from django.utils import timezone

from ...conf import get_settings
from ...db.transactions import in_transaction
from ...engine.errors import InvalidInput, RunAborted, RunPaused, SessionBusy, UnknownRun
from ...engine.state.host import Listener
from ...engine.state.user_code import is_async
from ...engine.support.tasks import wait_through_cancellation
from ...models import Approval, Run, Status
from ...runtime.bridge import call_on
from ...runtime.loop import background_loop
from ...runtime.notify import announce
from ...runtime.pools import caller_pool, upload_pool
from ...runtime.topics import RUNS
from ..changes import ERASED_REASON
from ..files.move import move_to_storage
from ..intake.arrival import Accepted
from ..intake.enqueue import InlineLease, accept_inline
from ..intake.request import RunOptions, read_request
from ..journal.load import Claim
from ..worker.attempt import Attempt
from ..worker.claim import open_claims
from .handle import RunHandle, refuse_inside_a_run
from .inline import CANCELLED, execute_inline, inline_name
from .result import RunResult, result_of
from .start import session_lock

LOOK_AGAIN_SECONDS = 0.1


def run(
    workflow: str, message: str, *, on_event: Listener | None = None, **options: Unpack[RunOptions]
) -> RunResult:
    """Execute a workflow and return its result. `on_event` is called with each ExecutionEvent."""
    refuse_inside_a_run("run()")
    call = _InlineCall(workflow, message, options, on_event)
    while (found := call.try_claim()) is None:
        time.sleep(LOOK_AGAIN_SECONDS)
    if isinstance(found, RunResult):
        return found
    (attempt,) = execute_from_sync([found], call.listeners)
    if call.has_files_to_move(attempt):
        _move_files(attempt.run_id)
    with _ending_of(attempt) as result:
        return result or RunHandle(attempt.run_id).result()


async def arun(
    workflow: str, message: str, *, on_event: Listener | None = None, **options: Unpack[RunOptions]
) -> RunResult:
    """The async twin of `run`, on the caller's event loop. Cancelling it aborts the run."""
    refuse_inside_a_run("arun()")
    call = _InlineCall(workflow, message, options, on_event)
    while (found := await call.atry_claim()) is None:
        await asyncio.sleep(LOOK_AGAIN_SECONDS)
    if isinstance(found, RunResult):
        return found
    (attempt,) = await execute_inline(
        [found], call.listeners, is_atomic=found.run.lease_expires_at is None
    )
    if call.has_files_to_move(attempt):
        await call_on(upload_pool, _move_files, attempt.run_id)
    with _ending_of(attempt) as result:
        return result or await RunHandle(attempt.run_id).aresult()


def execute_from_sync(
    claims: Sequence[Claim], listeners: Sequence[Listener] = (), *, may_park: bool = False
) -> list[Attempt]:
    if in_transaction():
        # A loop of its own, on which Django's async ORM also comes back to this thread.
        execute = async_to_sync(execute_inline, force_new_loop=True)
        return execute(claims, listeners, is_atomic=True, may_park=may_park)
    task: Future[asyncio.Task[list[Attempt]]] = Future()
    # For this thread, where slow receivers delay nobody else.
    signals: list[Callable[[], None]] = []

    async def on_background_loop() -> list[Attempt]:
        executing = execute_inline(
            claims, listeners, is_atomic=False, send_at_end=signals.append, may_park=may_park
        )
        task.set_result(asyncio.create_task(executing))
        return await task.result()

    ended = background_loop().submit(on_background_loop())
    try:
        return ended.result()
    except (KeyboardInterrupt, SystemExit):
        background_loop().call_soon(task.result().cancel)
        has_ended: Future[None] = Future()
        ended.add_done_callback(lambda _: has_ended.set_result(None))
        has_ended.result()  # So that the abort is stored, and clean-ups run, before the exit.
        raise
    finally:
        for send in signals:
            copy_context().run(send)  # What a receiver sets must reach no other run's.


class _InlineCall:
    """One call of `run` or `arun`, which differ only in how they wait."""

    def __init__(
        self, workflow: str, message: str, options: RunOptions, on_event: Listener | None
    ) -> None:
        if not (on_event is None or callable(on_event)) or is_async(on_event):
            raise InvalidInput(
                "on_event must be a plain function of the event. To follow a run from async code, "
                "use start() and `async for event in handle.events()`."
            )
        self.listeners = [on_event] if on_event else []
        # Read at the first try, on a thread: `user` may be lazy.
        self._read = cache(partial(read_request, workflow, message, options))
        self._options = options
        self._has_files = bool(options.get("files"))
        self._patience = get_settings().BUSY_WAIT_SECONDS
        self._deadline = time.monotonic() + self._patience

    def try_claim(self) -> Claim | RunResult | None:
        """Try to store the run and claim it.

        Return the claim, the result of a run that needs no executing, or None to try again.
        """
        request = self._read()
        lease = None if in_transaction() else get_settings().LEASE_SECONDS
        found = accept_inline(request, InlineLease(inline_name(), lease))
        if isinstance(found, Accepted):
            if not (found.is_repeat or found.is_for_staff):
                return open_claims([found.run_id], [found.run_id], inline_name())[0]
            found = Run.objects.get(pk=found.run_id)
            if found.is_finished:
                return result_of(found)
            if found.status == Status.WAITING:
                pending = found.approvals.filter(status=Approval.Status.PENDING)
                raise _paused(found, list(pending.values_list("call_id", flat=True)))
        if time.monotonic() >= self._deadline:
            raise SessionBusy(
                f"Run {found.pk} is still {found.status} after {self._patience:g} seconds "
                "(BUSY_WAIT_SECONDS). Use start() to queue the message, or abort that run."
            )
        return None

    async def atry_claim(self) -> Claim | RunResult | None:
        async with session_lock(self._options):
            return await self._claim_on_a_thread()

    async def _claim_on_a_thread(self) -> Claim | RunResult | None:
        pool = upload_pool if self._has_files else caller_pool
        claiming = asyncio.create_task(call_on(pool, self.try_claim))
        try:
            return await asyncio.shield(claiming)
        except asyncio.CancelledError:
            # The thread goes on. A run that it stores would block its conversation until the
            # lease ran out, and then be executed by a worker.
            await wait_through_cancellation([claiming])
            if not claiming.exception() and isinstance(claim := claiming.result(), Claim):
                await _abort_unbegun(claim)
            raise

    def has_files_to_move(self, attempt: Attempt) -> bool:
        has_files = self._has_files or attempt.journal.has_written_files
        return has_files and bool(get_settings().FILE_STORAGE)


def _move_files(run_id: str) -> None:
    """Move the run's files to the storage. A site that only calls `run` may have no worker."""
    transaction.on_commit(lambda: move_to_storage(message__run=run_id), robust=True)


async def _abort_unbegun(claim: Claim) -> None:
    # As if it had been asked through the row, which an attempt reads before it begins.
    claim.run.abort_requested_at, claim.run.abort_reason = timezone.now(), CANCELLED
    await execute_inline([claim], (), is_atomic=claim.run.lease_expires_at is None)


@contextmanager
def _ending_of(attempt: Attempt) -> Iterator[RunResult | None]:
    """Yield the attempt's result, or None if a worker now has the run and must be waited for."""
    try:
        yield None if attempt.is_lost else _result_here(attempt)
    except UnknownRun:
        raise RunAborted(attempt.run_id, ERASED_REASON) from None


def _paused(run: Run, call_ids: list[str]) -> RunPaused:
    return RunPaused(str(run.pk), call_ids, run.reply if run.exchange is None else "")


def _result_here(attempt: Attempt) -> RunResult:
    assert attempt.outcome is not None
    if attempt.run.conversation_id:
        announce(RUNS)  # Messages may have queued behind this one.
    if not attempt.run.is_finished:
        call_ids = [call.id for call in attempt.outcome.awaiting_approval]
        raise RunPaused(attempt.run_id, call_ids, attempt.run.reply)
    return result_of(attempt.run, attempt.outcome)
