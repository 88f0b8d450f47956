"""What every worker does for the inboxes, beside its runs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from ..conf import get_settings
from ..db.clock import database_now
from ..db.compiled import prepared
from ..engine.support.secrets import locate_error
from ..engine.support.tasks import wait_until_set
from ..models import InboundMessage
from ..outbox import deliver
from ..runtime.channel_layer import WAKE
from ..runtime.database import Outage, is_transient
from ..runtime.notify import on_this_loop, subscribe
from ..runtime.threads import ThreadPool
from ..transports.inboxes import inbox_names
from .contacts import takeover
from .inbound import media, route, start_run

logger = logging.getLogger("thena_django")

MAX_SENDS = 32
#: Each holds a file in memory.
MAX_FETCHES = 8
#: In one turn, so that neither job starves the other.
MAX_ANSWERED = 25
MAX_SORTED_BATCHES = 4
#: Between looks while something is about to fall due.
SOON_SECONDS = 0.1
#: The least time between looks, so that a stream of wakes is served in batches.
REST_SECONDS = 0.05
IDLE_CHECK_SECONDS = 5

#: Apart from the journal's threads, so that a busy inbox delays no run.
_pool = ThreadPool("thena-inbox", lambda: 3)


class Duty:
    """Takes turns until the worker leaves, and then finishes the requests that it has begun."""

    def __init__(self, name: str, turn: Callable[["Duty"], Awaitable[bool]]) -> None:
        self.requests: set[asyncio.Task[None]] = set()
        self._outage = Outage(name)
        self._turn = turn
        self._has_news = asyncio.Event()
        self._tasks = asyncio.TaskGroup()

    async def serve(self, leaving: asyncio.Event) -> None:
        with subscribe(WAKE, on_this_loop(lambda news: self._has_news.set())):
            async with self._tasks:
                self._tasks.create_task(self._wake_at(leaving))
                while not leaving.is_set():
                    self._has_news.clear()
                    has_more = await self._take_turn()
                    await asyncio.sleep(REST_SECONDS)
                    await wait_until_set(self._has_news, _pause(has_more))

    def begin(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.create_task(work)

    def begin_request(self, request: Awaitable[Any], settle: Callable[[Any], None]) -> None:
        task = self._tasks.create_task(self._complete(request, settle))
        self.requests.add(task)
        task.add_done_callback(self.requests.discard)
        task.add_done_callback(lambda _: self._has_news.set())

    async def _wake_at(self, leaving: asyncio.Event) -> None:
        await leaving.wait()
        self._has_news.set()

    async def _take_turn(self) -> bool:
        try:
            has_more = bool(inbox_names()) and await self._turn(self)
        except Exception as error:
            self._outage.note(error)
            return False
        self._outage.end()
        return has_more

    async def _complete(self, request: Awaitable[Any], settle: Callable[[Any], None]) -> None:
        try:
            await self._store(partial(settle, await request))
        except Exception as error:  # The row's time will run out, and say so.
            logger.error("An inbox's request was dropped: %s", locate_error(error))

    async def _store(self, outcome: Callable[[], None]) -> None:
        """Only this worker knows how the request went, so it outwaits the database."""
        while True:
            try:
                return await _pool(outcome)
            except Exception as error:
                if not is_transient(error):
                    raise
                self._outage.note(error)
            await asyncio.sleep(get_settings().POLL_SECONDS)


def _pause(has_more: bool) -> float:
    return min(SOON_SECONDS if has_more else float("inf"), get_settings().POLL_SECONDS)


async def receive_messages(leaving: asyncio.Event) -> None:
    await Duty("Receiving messages", _inbound_turn).serve(leaving)


async def deliver_messages(leaving: asyncio.Event) -> None:
    await Duty("Delivering messages", _outbound_turn).serve(leaving)


async def hand_back_idle(leaving: asyncio.Event) -> None:
    outage = Outage("Handing back idle conversations")
    while not leaving.is_set():
        try:
            if takeover.has_idle_time():
                await _pool(takeover.release_idle)
            outage.end()
        except Exception as error:
            outage.note(error)
        await wait_until_set(leaving, IDLE_CHECK_SECONDS * get_settings().POLL_SECONDS)


async def _inbound_turn(duty: Duty) -> bool:
    """Whether to look again soon."""
    if not (statuses := await _pool(_inbound_statuses)):
        return False
    if InboundMessage.Status.NEW in statuses:
        await _pool(_sort)
    if InboundMessage.Status.FETCHING in statuses and (room := MAX_FETCHES - len(duty.requests)):
        for row in await _pool(partial(media.claim, room)):
            duty.begin_request(media.fetch(row), partial(media.settle, row))
    if ripe := await _pool(start_run.ripe_conversations):
        for typing in await _pool(partial(start_run.answer, ripe[:MAX_ANSWERED])):
            duty.begin(typing.show())
    return True


def _inbound_statuses() -> set[str]:
    """A read comes first: on SQLite the work takes the one write lock, which a poll should not."""
    found = _due_soon(get_settings().POLL_SECONDS, inboxes=inbox_names())
    return {row["status"] for row in found}


@prepared
def _due_soon(seconds: float, *, inboxes: Any) -> Any:
    rows = InboundMessage.objects.filter(due_at__lte=database_now(seconds), inbox__in=inboxes)
    return rows.values("status").distinct()


def _sort() -> None:
    for _ in range(MAX_SORTED_BATCHES):
        if route.sort_next() < route.BATCH:
            return


async def _outbound_turn(duty: Duty) -> bool:
    if not await _pool(partial(deliver.is_any_due, get_settings().POLL_SECONDS)):
        return False
    if room := MAX_SENDS - len(duty.requests):
        for row in await _pool(partial(deliver.claim, room)):
            duty.begin_request(deliver.attempt(row), partial(deliver.settle, row))
    return True
