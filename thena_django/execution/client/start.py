"""`start`: hand a message to a worker."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from datetime import datetime
from functools import partial
from typing import Unpack
from weakref import WeakValueDictionary

from django.utils.functional import LazyObject

from ...engine.definition.registry import find_workflow
from ...runtime.asgiref_internals import has_sync_caller
from ...runtime.batcher import Batcher
from ...runtime.bridge import call_on
from ...runtime.pools import caller_pool, upload_pool
from ..intake.arrival import Accepted
from ..intake.enqueue import accept, accept_together
from ..intake.request import RunOptions, RunRequest, read_request
from .handle import RunHandle

_session_locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()


def start(
    workflow: str,
    message: str,
    *,
    run_at: datetime | None = None,
    priority: int | None = None,
    **options: Unpack[RunOptions],
) -> RunHandle:
    """Store a run for a worker to execute. It joins the caller's transaction, if there is one."""
    request = read_request(workflow, message, options, run_at, priority=priority)
    return RunHandle(accept(request).run_id)


async def astart(
    workflow: str,
    message: str,
    *,
    run_at: datetime | None = None,
    priority: int | None = None,
    **options: Unpack[RunOptions],
) -> RunHandle:
    """The async twin of `start`. Calls that come together share one commit."""
    pool = upload_pool if options.get("files") else caller_pool
    if has_sync_caller() or pool is upload_pool:
        async with session_lock(options):
            return await call_on(
                pool, start, workflow, message, run_at=run_at, priority=priority, **options
            )
    read = partial(read_request, workflow, message, options, run_at, priority=priority)
    async with session_lock(options):
        request = await pool(read) if _runs_site_code(workflow, options) else read()
    if accepted := await _accept_with_others(request):
        return RunHandle(accepted.run_id)
    async with session_lock(options):
        return RunHandle((await pool(partial(accept, request))).run_id)


def session_lock(options: RunOptions) -> AbstractAsyncContextManager[object]:
    """The lock at which a loop's calls for one conversation queue.

    It keeps their order, and a conversation that is locked in the database takes up one thread
    however many wait for it. A sync caller takes none: its transaction may be what they wait for.
    """
    if not (session_id := options.get("session_id")) or has_sync_caller():
        return nullcontext()
    key = asyncio.get_running_loop(), repr(options.get("tenant") or ""), repr(session_id)
    return _session_locks.setdefault(key, asyncio.Lock())


def _runs_site_code(workflow: str, options: RunOptions) -> bool:
    """Whether reading the request may query or be slow, as a lazy user or a validator may."""
    is_lazy = issubclass(type(options.get("user")), LazyObject)  # `isinstance` would load it.
    return is_lazy or find_workflow(workflow).workflow.data_class is not None


@Batcher
def _accept_with_others(requests: list[RunRequest]) -> Sequence[Accepted | None]:
    """Store the requests in one commit. None means that a caller is to try again alone."""
    return accept_together(requests) or [None] * len(requests)
