"""The webhook: verify, store, acknowledge."""

import asyncio
import logging
from dataclasses import replace
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError, InterfaceError, connections, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.views.decorators.csrf import csrf_exempt

from ...conf import get_settings
from ...engine.support.secrets import locate_error
from ...runtime.bridge import call_on
from ...runtime.connections import distrust_connections
from ...runtime.pools import custom_webhook_pool, webhook_pool
from ...transports.events import Event, Incoming
from ...transports.inboxes import Inbox, get_inbox, inbox_names
from .store import read_events, store_events

logger = logging.getLogger("thena_django")

LOOKUP_SECONDS = 5.0


@csrf_exempt
@login_not_required
async def webhook(request: HttpRequest, inbox: str) -> HttpResponse:
    if inbox not in inbox_names():
        return _answer(404, "There is no such inbox.")
    if request.method not in ("GET", "POST"):
        return HttpResponseNotAllowed(["GET", "POST"])
    # On our threads: under ASGI, a sync view would open a connection for each request.
    found = get_inbox(inbox)
    pool = custom_webhook_pool if found.is_custom else webhook_pool
    if not isinstance(accepted := await call_on(pool, _accept, request, found), list):
        return accepted
    events = await asyncio.gather(*(_identified(found, event) for event in accepted))
    return await call_on(pool, _store, found, events)


for _alias in connections:
    transaction.non_atomic_requests(using=_alias)(webhook)


def _accept(request: HttpRequest, inbox: Inbox) -> HttpResponse | list[Event]:
    """Answer the request, or return its events if a contact must be looked up first."""
    if request.method == "GET":
        return inbox.transport.handshake(request)
    limit = get_settings().MAX_WEBHOOK_BYTES
    # Not `request.body`: Django's cap on that is lower than what the services send.
    if len(body := request.read(limit + 1)) > limit:
        return _answer(413, f"The body has more than {limit:,} bytes (MAX_WEBHOOK_BYTES).")
    if not inbox.transport.verify(request, body):
        return _answer(403, "The signature or secret is wrong.")
    events = read_events(inbox, body)
    return events if any(map(_needs_lookup, events)) else _store(inbox, events)


def _needs_lookup(event: Event) -> bool:
    return isinstance(event, Incoming) and event.needs_lookup


async def _identified(inbox: Inbox, event: Any) -> Any:
    """Return the event with its whole contact or, if the service cannot say, as it came."""
    if not _needs_lookup(event):
        return event
    try:
        async with asyncio.timeout(LOOKUP_SECONDS):
            return replace(event, contact=await inbox.transport.identify(event))
    except Exception as error:
        logger.warning("A contact of %s was not looked up: %s", inbox.name, locate_error(error))
        return event


def _store(inbox: Inbox, events: list[Event]) -> HttpResponse:
    try:
        store_events(inbox, events)
    except (DatabaseError, InterfaceError) as error:
        distrust_connections()
        logger.error("A webhook of %s was not stored: %s", inbox.name, locate_error(error))
        return _answer(503, "It was not stored. Send it again.")
    return _answer(200, "")


def _answer(status: int, text: str) -> HttpResponse:
    return HttpResponse(text, status=status, content_type="text/plain")
