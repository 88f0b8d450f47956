"""Keeps a request open without keeping its database connection or its thread."""

import asyncio
from uuid import UUID

from asgiref.sync import sync_to_async

from ...engine.support.tasks import wait_until_set
from ...execution import queue
from ...execution.changes import watch_for_end
from ...runtime.asgiref_internals import release_request_thread
from ...runtime.connections import release_connections
from ...runtime.loop import on_this_loop


async def wait_for_end(run_id: UUID, seconds: float) -> None:
    """Return when the run has ended or the time is up."""
    has_ended = asyncio.Event()
    with watch_for_end(str(run_id), on_this_loop(has_ended.set)):
        if await queue.unfinished().filter(pk=run_id).aexists():
            await release_request()
            await wait_until_set(has_ended, seconds)


async def release_request() -> None:
    """Give up the request's connections and, under ASGI, its thread, before a long wait."""
    await sync_to_async(release_connections)()
    release_request_thread()
