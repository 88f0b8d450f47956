"""The background job that moves files to their storage, and removes unused ones."""

from ...runtime.poller import Poller
from ...runtime.pools import file_move_pool
from .move import move_to_storage
from .remove import remove_unused


def file_poller() -> Poller:
    return Poller("Moving and removing files", _move_and_remove)


async def _move_and_remove(poller: Poller) -> float | None:
    has_more = [await file_move_pool(remove_unused), await file_move_pool(move_to_storage)]
    return 0 if any(has_more) else None
