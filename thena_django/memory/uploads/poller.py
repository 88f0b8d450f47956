"""The background job that reads and embeds uploaded documents, one at a time in each worker."""

import asyncio
from functools import partial

from ...models import Document
from ...runtime.poller import Poller, every
from ...runtime.pools import document_claim_pool, document_pool
from . import steps

#: Uploads are rare, and every poll adds to the cost of an idle worker.
POLLS_APART = 3


def upload_poller() -> Poller:
    # A worker that leaves hands its document back, as reading one may take minutes.
    return Poller(
        "Reading documents", _claim_next, interval=every(POLLS_APART), finishes_tasks=False
    )


async def _claim_next(poller: Poller) -> None:
    if not poller.slots_taken and (document := await document_claim_pool(steps.claim)):
        poller.start(_work_under_lease(document))


async def _work_under_lease(document: Document) -> None:
    work = asyncio.ensure_future(document_pool(partial(steps.work_on, document)))
    try:
        while not (await asyncio.wait([work], timeout=steps.LEASE_SECONDS / 3))[0]:
            await document_claim_pool(partial(steps.renew, document))
        work.result()
    except asyncio.CancelledError:
        await document_claim_pool(partial(steps.hand_back, document))
        raise
    finally:
        work.cancel()
