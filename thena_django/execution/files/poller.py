"""What every worker does for files in a storage, beside its runs."""

import asyncio

from ...conf import get_settings
from ...engine.support.tasks import wait_until_set
from ...runtime.database import Outage
from ...runtime.threads import ThreadPool
from ..worker import worker
from .move import move_to_storage
from .remove import remove_unused

#: Of its own, so that a slow upload delays no run.
_pool = ThreadPool("thena-file-duty", lambda: 1)


async def tend_storage(leaving: asyncio.Event) -> None:
    outage, has_more = Outage("Moving and removing files"), False
    while True:
        if not has_more:
            await wait_until_set(leaving, get_settings().POLL_SECONDS)
        if leaving.is_set():
            return
        try:
            has_more = any([await _pool(remove_unused), await _pool(move_to_storage)])
        except Exception as error:
            has_more = False
            outage.note(error)
        else:
            outage.end()


worker.duties.append(tend_storage)
