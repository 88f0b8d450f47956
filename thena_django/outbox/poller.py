"""The background job that delivers the outbox."""

import asyncio
from functools import partial

from ..conf import get_settings
from ..models import OutboundMessage
from ..runtime.poller import Poller
from ..runtime.pools import messaging_pool
from ..runtime.topics import OUTBOUND
from ..transports.inboxes import inbox_names
from . import deliver
from .formatting import format_fixed_replies

MAX_SENDS = 32
#: Between looks while something is about to fall due.
SOON_SECONDS = 0.1
REST_SECONDS = 0.05


def outbox_poller() -> Poller:
    return Poller("Delivering messages", _send_due, topic=OUTBOUND, rest=REST_SECONDS)


async def _send_due(poller: Poller) -> float | None:
    interval = get_settings().POLL_SECONDS
    format_fixed_replies()
    if not inbox_names() or not await messaging_pool(partial(deliver.is_any_due, interval)):
        return None
    if room := MAX_SENDS - poller.slots_taken:
        for row in await messaging_pool(partial(deliver.claim, room)):
            poller.start(_send(row, poller))
    return min(SOON_SECONDS, interval)


async def _send(row: OutboundMessage, poller: Poller) -> None:
    store = partial(deliver.record_outcome, row, await deliver.attempt(row))
    # Only this worker knows how the request went.
    while not await poller.outage.wait_out(partial(messaging_pool, store)):
        await asyncio.sleep(SOON_SECONDS)
