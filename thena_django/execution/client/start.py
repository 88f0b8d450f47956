"""`start`: hand a message to a worker."""

from collections.abc import Callable
from contextvars import copy_context
from datetime import datetime
from functools import partial
from typing import Unpack

from ...runtime.batcher import Gathered
from ...runtime.database import database_call, has_sync_caller, storage_call
from ..intake.arrival import Accepted
from ..intake.enqueue import accept, accept_together
from ..intake.request import RunOptions, RunRequest, read_request
from .handle import RunHandle


def start(
    workflow: str, message: str, *, run_at: datetime | None = None, **options: Unpack[RunOptions]
) -> RunHandle:
    """Store a run for a worker to execute. It joins the caller's transaction, if there is one."""
    return RunHandle(accept(read_request(workflow, message, options, run_at)).run_id)


async def astart(
    workflow: str, message: str, *, run_at: datetime | None = None, **options: Unpack[RunOptions]
) -> RunHandle:
    """The async twin of `start`. Calls that come together share one commit."""
    if options.get("files"):  # Reading them may be slow, so it must not be part of a batch.
        return await storage_call(start, workflow, message, run_at=run_at, **options)
    if not has_sync_caller():
        # Read on the thread, as a lazy user or a validator of `data` may query.
        read = partial(copy_context().run, read_request, workflow, message, options, run_at)
        match await _accept_with_others(read):
            case Accepted(run_id):
                return RunHandle(run_id)
            case Exception() as error:
                raise error
    return await database_call(start, workflow, message, run_at=run_at, **options)


@Gathered
def _accept_with_others(reads: list[Callable[[], RunRequest]]) -> list[Accepted | Exception | None]:
    """None means that nothing was stored, and the caller is to try alone."""
    requests = [_request_or_error(read) for read in reads]
    accepted = iter(accept_together([each for each in requests if isinstance(each, RunRequest)]))
    return [each if isinstance(each, Exception) else next(accepted, None) for each in requests]


def _request_or_error(read: Callable[[], RunRequest]) -> RunRequest | Exception:
    try:
        return read()
    except Exception as error:
        return error
