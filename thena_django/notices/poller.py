"""The background job that watches for notices and sends them.

Every worker runs it. A dead worker can tell nobody, so each web process runs it too.
"""

import asyncio
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_started
from django.dispatch import receiver
from django.utils import translation

from ..conf import get_settings
from ..conf.functions import get_mask
from ..engine.support.secrets import summarise_error
from ..engine.wording import Code
from ..runtime.connections import outage_count
from ..runtime.fork import per_process
from ..runtime.loop import background_loop
from ..runtime.poller import Poller, every
from ..runtime.pools import mail_pool, notice_pool, notice_text_pool
from . import batches, watch, webhook
from .batches import Batch, Failure
from .mail import send_mail

T = TypeVar("T")

#: To each destination at once, so that one which hangs delays no other.
MAX_SENDS = 4
REST_SECONDS = 0.05
#: A site may have many web processes, and they only stand in for its workers.
WEB_POLLS = 5


class Notifier:
    """One process's share of the job."""

    def __init__(self) -> None:
        self._sending: Counter[str] = Counter()
        self._watched_at = -math.inf
        self._outages, self._trusts_heartbeats_at = outage_count(), 0.0

    async def poll(self, poller: Poller) -> None:
        if not (names := get_settings().NOTICES):
            return
        if time.monotonic() - self._watched_at >= min(get_settings().LEASE_SECONDS / 6, 5):
            self._watched_at = time.monotonic()
            await notice_pool(self._watch)
        room = {name: MAX_SENDS - self._sending[name] for name in names}
        for batch in await notice_pool(partial(batches.claim, room)):
            self._sending[batch.name] += 1
            poller.start(self._send(batch, poller))

    def _watch(self) -> None:
        # While the database was away no worker could write a heartbeat. Let the living do so first.
        if self._outages != outage_count():
            self._outages = outage_count()
            self._trusts_heartbeats_at = time.monotonic() + get_settings().LEASE_SECONDS / 2
        watch.watch_approvals()
        if time.monotonic() >= self._trusts_heartbeats_at:
            watch.watch_workers()

    async def _send(self, batch: Batch, poller: Poller) -> None:
        try:
            record = partial(batches.record_outcome, batch, await _attempt(batch))
            await poller.outage.wait_out(partial(notice_pool, record))
        finally:
            self._sending[batch.name] -= 1


async def _attempt(batch: Batch) -> Failure | None:
    try:
        async with asyncio.timeout(batches.PATIENCE_SECONDS * 1.5):
            if batch.destination.EMAIL:
                return await mail_pool(partial(_in_its_language, send_mail, batch))
            body = await notice_text_pool(partial(_in_its_language, webhook.build_body, batch))
            return await webhook.post(batch, body)
    except TimeoutError as error:
        return Failure(Code.SERVICE_SILENT(cause=type(error).__name__))
    except Exception as error:
        return Failure(summarise_error(error, get_mask()))


def _in_its_language(function: Callable[[Batch], T], batch: Batch) -> T:
    with translation.override(batch.destination.LANGUAGE or settings.LANGUAGE_CODE):
        return function(batch)


def notice_poller(polls: int = 1) -> Poller:
    interval = every(polls, is_idle=lambda: not get_settings().NOTICES)
    return Poller("Sending notices", Notifier().poll, interval=interval, rest=REST_SECONDS)


async def send_due_notices() -> None:
    """Look once, and return when all that is due has been tried."""
    notifier = Notifier()

    async def poll(poller: Poller) -> None:
        was_idle = not poller.slots_taken
        await notifier.poll(poller)
        if was_idle and not poller.slots_taken:
            poller.stop()

    await Poller("Sending notices", poll, survives=lambda error: False).run()


_web_poller = per_process(threading.Lock)


@receiver(request_started)
def start_in_web_process(sender: type, **kwargs: object) -> None:
    """Start the job at a server's first request. Django's test client is no server."""
    is_server = isinstance(sender, type) and issubclass(sender, WSGIHandler | ASGIHandler)
    if is_server and _has_destinations() and _web_poller().acquire(blocking=False):
        background_loop().submit(notice_poller(WEB_POLLS).run())


def _has_destinations() -> bool:
    # Unvalidated: a mistake in THENA must not fail every page of the site.
    given = getattr(settings, "THENA", None)
    return isinstance(given, dict) and bool(given.get("NOTICES"))
