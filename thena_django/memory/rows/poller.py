"""The background job that indexes changed rows, a batch at a time in each worker."""

import asyncio
from functools import partial

from ...runtime.poller import Poller, every
from ...runtime.pools import document_claim_pool, row_pool
from .declaration import registered
from .indexing import work_on
from .queue import Claim, claim_next


def row_poller() -> Poller:
    interval = every(1, is_idle=lambda: not registered)
    # A worker that leaves hands its rows back, as reading a file may take minutes.
    return Poller("Indexing rows", _claim_next, interval=interval, finishes_tasks=False)


async def _claim_next(poller: Poller) -> None:
    if registered and not poller.slots_taken and (claim := await document_claim_pool(claim_next)):
        poller.start(_work(claim))


async def _work(claim: Claim) -> None:
    try:
        await row_pool(partial(work_on, claim))
    except asyncio.CancelledError:
        await document_claim_pool(claim.hand_back)
        raise
