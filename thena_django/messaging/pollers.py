"""The background jobs that take inbound messages to runs, and end idle takeovers."""

from functools import partial
from typing import Any

from ..conf import get_settings
from ..db.clock import database_now
from ..db.compiled import compiled_query
from ..models import InboundMessage
from ..outbox.poller import REST_SECONDS, SOON_SECONDS
from ..runtime.poller import Poller, every
from ..runtime.pools import messaging_pool
from ..runtime.topics import INBOUND
from ..transports.inboxes import inbox_names
from .contacts import takeover
from .inbound import media, route, start_run

#: Each holds a file in memory.
MAX_FETCHES = 8
#: In one look, so that neither job starves the other.
MAX_ANSWERED = 25
MAX_ROUTED_BATCHES = 4
POLLS_BETWEEN_IDLE_CHECKS = 5


def inbound_poller() -> Poller:
    return Poller("Receiving messages", _process_due, topic=INBOUND, rest=REST_SECONDS)


def idle_takeover_poller() -> Poller:
    return Poller(
        "Handing back idle conversations",
        _release_idle,
        interval=every(POLLS_BETWEEN_IDLE_CHECKS),
    )


async def _release_idle(poller: Poller) -> None:
    if takeover.has_idle_time():
        await messaging_pool(takeover.release_idle)


async def _process_due(poller: Poller) -> float | None:
    if not (inbox_names() and (statuses := await messaging_pool(_statuses_due_soon))):
        return None
    if InboundMessage.Status.NEW in statuses:
        await messaging_pool(_route)
    if InboundMessage.Status.FETCHING in statuses and (room := MAX_FETCHES - poller.slots_taken):
        for row in await messaging_pool(partial(media.claim, room)):
            poller.start(_fetch(row, poller))
    if due := await messaging_pool(start_run.due_conversations):
        for typing in await messaging_pool(partial(start_run.answer, due[:MAX_ANSWERED])):
            poller.start(typing.show(), takes_slot=False)
    return min(SOON_SECONDS, get_settings().POLL_SECONDS)


def _statuses_due_soon() -> set[str]:
    # A read comes first: on SQLite the work takes the one write lock, which a poll should not.
    found = _due_soon(get_settings().POLL_SECONDS, inboxes=inbox_names())
    return {row["status"] for row in found}


@compiled_query
def _due_soon(seconds: float, *, inboxes: Any) -> Any:
    rows = InboundMessage.objects.filter(due_at__lte=database_now(seconds), inbox__in=inboxes)
    return rows.values("status").distinct()


def _route() -> None:
    for _ in range(MAX_ROUTED_BATCHES):
        if route.route_next() < route.BATCH:
            return


async def _fetch(row: InboundMessage, poller: Poller) -> None:
    store = partial(media.store_result, row, await media.fetch(row))
    await poller.outage.wait_out(partial(messaging_pool, store))
