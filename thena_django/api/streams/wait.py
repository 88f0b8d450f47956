"""Keeps a request open without keeping its database connection."""

import asyncio
from uuid import UUID

from asgiref.sync import sync_to_async
from django.db import connections

from ...engine.support.tasks import wait_until_set
from ...execution import queue
from ...models.status import UNFINISHED
from ...runtime.notify import on_this_loop
from ...runtime.watcher import watch_run


def release_connections() -> None:
    """Close this thread's connections. Django would, but only after the last byte."""
    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block:
            connection.close()


async def wait_for_end(run_id: UUID, seconds: float) -> None:
    """Return when the run has ended or the time is up."""
    has_ended = asyncio.Event()
    tell = on_this_loop(has_ended.set)
    with watch_run(str(run_id), lambda status: None if status in UNFINISHED else tell()):
        if await sync_to_async(_goes_on)(run_id):
            await wait_until_set(has_ended, seconds)


def _goes_on(run_id: UUID) -> bool:
    goes_on = queue.unfinished().filter(pk=run_id).exists()
    release_connections()
    return goes_on
