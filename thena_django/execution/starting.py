"""`start`: hand a message to a worker."""

from datetime import datetime
from typing import Unpack

from .accepting import accept
from .database import database_call
from .handle import RunHandle
from .request import RunOptions, read_request


def start(
    workflow: str, message: str, *, run_at: datetime | None = None, **options: Unpack[RunOptions]
) -> RunHandle:
    """Store a run for a worker to execute. It joins the caller's transaction, if there is one."""
    return RunHandle(accept(read_request(workflow, message, options, run_at)).run_id)


async def astart(
    workflow: str, message: str, *, run_at: datetime | None = None, **options: Unpack[RunOptions]
) -> RunHandle:
    """The async twin of `start`."""
    return await database_call(start, workflow, message, run_at=run_at, **options)
