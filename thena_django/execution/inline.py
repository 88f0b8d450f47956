"""`run`: execute a workflow here and now. It is stored, and obeys the admin, like any other."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Unpack

from asgiref.sync import async_to_sync

from ..conf import get_settings
from ..engine.errors import RunAborted, RunFailed, RunPaused, SessionBusy, UnknownRun
from ..engine.host import Listener
from ..models import Approval, Run, Status
from .accepting import Accepted, Holder, accept_to_hold
from .announcements import announce
from .attempt import Attempt
from .background import background
from .database import database_call, in_transaction
from .deleting import ERASED_REASON
from .handle import RunHandle, refuse_inside_a_run
from .holding import hold, inline_name
from .loading import Claim, load_claims
from .relay import WAKE
from .request import RunOptions, RunRequest, read_request
from .results import RunResult, result_of

LOOK_AGAIN_SECONDS = 0.1


def run(
    workflow: str, message: str, *, on_event: Listener | None = None, **options: Unpack[RunOptions]
) -> RunResult:
    """Execute a workflow and return its result. `on_event` is called with each ExecutionEvent."""
    refuse_inside_a_run("run()")
    request, deadline = read_request(workflow, message, options), _busy_deadline()
    while (found := _take_turn(request, deadline)) is None:
        time.sleep(LOOK_AGAIN_SECONDS)
    if isinstance(found, RunResult):
        return found
    attempt = hold_from_sync([found], [on_event] if on_event else [])[0]
    if not attempt.is_lost:
        return _result_of(attempt)
    try:
        return RunHandle(attempt.run_id).result()  # A worker has taken it over.
    except UnknownRun:
        raise _erased(attempt) from None


async def arun(
    workflow: str, message: str, *, on_event: Listener | None = None, **options: Unpack[RunOptions]
) -> RunResult:
    """The async twin of `run`, on the caller's event loop. Cancelling it aborts the run."""
    refuse_inside_a_run("arun()")
    request = await database_call(read_request, workflow, message, options)
    deadline = _busy_deadline()
    while (found := await database_call(_take_turn, request, deadline)) is None:
        await asyncio.sleep(LOOK_AGAIN_SECONDS)
    if isinstance(found, RunResult):
        return found
    is_atomic = found.run.lease_expires_at is None
    (attempt,) = await hold([found], [on_event] if on_event else [], is_atomic=is_atomic)
    if not attempt.is_lost:
        return _result_of(attempt)
    try:
        return await RunHandle(attempt.run_id).aresult()
    except UnknownRun:
        raise _erased(attempt) from None


def hold_from_sync(claims: Sequence[Claim], listeners: Sequence[Listener] = ()) -> list[Attempt]:
    if in_transaction():
        # A loop of its own, on which Django's async ORM also comes back to this thread.
        return async_to_sync(hold, force_new_loop=True)(claims, listeners, is_atomic=True)
    task: Future[asyncio.Task[list[Attempt]]] = Future()

    async def on_background_loop() -> list[Attempt]:
        task.set_result(asyncio.create_task(hold(claims, listeners, is_atomic=False)))
        return await task.result()

    ended = background.submit(on_background_loop())
    try:
        return ended.result()
    except (KeyboardInterrupt, SystemExit):
        background.call_soon(task.result().cancel)
        has_ended: Future[None] = Future()
        ended.add_done_callback(lambda _: has_ended.set_result(None))
        has_ended.result()  # So that the abort is stored, and clean-ups run, before the exit.
        raise


def _busy_deadline() -> float:
    return time.monotonic() + get_settings().BUSY_WAIT_SECONDS


def _take_turn(request: RunRequest, deadline: float) -> Claim | RunResult | None:
    """The run to execute, the result of the same request made before, or None to look again."""
    lease = None if in_transaction() else get_settings().LEASE_SECONDS
    found = accept_to_hold(request, Holder(inline_name(), lease))
    if isinstance(found, Accepted):
        if not (found.is_repeat or found.is_for_staff):
            return load_claims([found.run_id], [found.run_id], inline_name())[0]
        found = Run.objects.get(pk=found.run_id)
        if found.is_finished:
            return result_of(found)
        if found.status == Status.WAITING:
            pending = found.approvals.filter(status=Approval.Status.PENDING)
            raise RunPaused(str(found.pk), list(pending.values_list("call_id", flat=True)))
    if time.monotonic() >= deadline:
        raise SessionBusy(
            f"Run {found.pk} is still {found.status} after {get_settings().BUSY_WAIT_SECONDS:g} "
            "seconds (BUSY_WAIT_SECONDS). Use start() to queue the message, or abort that run."
        )
    return None


def _result_of(attempt: Attempt) -> RunResult:
    stored, outcome = attempt.run, attempt.outcome
    assert outcome is not None
    if stored.conversation_id:
        announce(WAKE, {})  # Messages may have queued behind this one.
    if not stored.is_finished:
        raise RunPaused(attempt.run_id, [call.id for call in outcome.awaiting_approval])
    if stored.status == Status.FAILED:
        raise RunFailed(attempt.run_id, stored.error) from outcome.error
    if stored.status == Status.ABORTED:
        if (reason := outcome.abort_reason) is None:  # It was asked for through the row.
            reason = stored.abort_reason or None
        cause = reason if isinstance(reason, BaseException) else None
        raise RunAborted(attempt.run_id, reason) from cause
    return RunResult(
        run_id=attempt.run_id,
        status=stored.status,
        output=outcome.output,
        reply=stored.reply,
        usage=stored.usage,
    )


def _erased(attempt: Attempt) -> RunAborted:
    return RunAborted(attempt.run_id, ERASED_REASON)
