"""The socket behind a live page.

It says when the page is out of date, and the browser then fetches it through the site's own
middleware. Only text that a model is writing travels on the socket itself.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any

from channels.consumer import get_handler_name
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.conf import settings
from django.contrib.admin import AdminSite
from django.core.exceptions import PermissionDenied
from django.http import Http404

from ...db.errors import is_transient
from ...engine.support.secrets import trace_without_text
from ...runtime.batcher import SharedReading
from ...runtime.bridge import database_call
from ...runtime.loop import on_this_loop
from ...runtime.notify import subscribe
from ...runtime.poller import Poller
from ...runtime.pools import caller_pool
from ...runtime.topics import CHANGES, News
from ...watchers import TooManyWatchers, WatcherSlot
from ...websockets import reload_session
from .changes import ChangeToken

logger = logging.getLogger("thena_django")

#: Close codes.
UNEXPECTED_FRAME, FORBIDDEN, NOT_FOUND, TOO_MANY, BROKEN = 4400, 4403, 4404, 4429, 4500
HEARTBEAT_SECONDS = 10
MIN_GAP_SECONDS = 0.05

#: For the tabs that one session has open on one page.
_shared_token = SharedReading[Callable[[], ChangeToken], ChangeToken](
    lambda reads: reads[0](), caller_pool
)


class LiveConsumer(AsyncJsonWebsocketConsumer):  # type: ignore[misc]
    """The consumer that tells a live page when its `ChangeToken` changes.

    `read_token(request, **url_kwargs)` may raise PermissionDenied or Http404.
    """

    channel_layer_alias = None

    def __init__(self, site: AdminSite, read_token: Callable[..., ChangeToken]) -> None:
        super().__init__()
        self._site = site
        self._read_token = read_token
        self._follower: asyncio.Task[None] | None = None
        self._last: ChangeToken | None = None
        self._last_sent_at = 0.0

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            if self._follower:
                self._follower.cancel()

    async def dispatch(self, message: dict[str, Any]) -> None:
        # Channels' own would first wait for the thread that all sync code shares.
        await getattr(self, get_handler_name(message))(message)

    async def connect(self) -> None:
        await self.accept()  # Even to refuse: only then does a browser learn the code.
        self._follower = asyncio.create_task(self._follow())

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        if self._follower and self._follower.cancel():
            self._follower = None
            await self.close(UNEXPECTED_FRAME)

    async def _follow(self) -> None:
        try:
            with await self._take_slot():
                await self._send_changes()
        except TooManyWatchers:
            await self.close(TOO_MANY)
        except PermissionDenied:
            await self.close(FORBIDDEN)
        except Http404:
            await self.close(NOT_FOUND)
        except Exception as error:
            trace = trace_without_text(error)
            logger.error("A live page's socket failed. The page polls instead.\n%s", trace)
            await self.close(BROKEN)

    async def _take_slot(self) -> WatcherSlot:
        if not self.scope["user"].is_authenticated:
            raise PermissionDenied
        return await database_call(WatcherSlot, self.scope["user"])

    async def _send_changes(self) -> None:
        poller = Poller("A live page", self._poll, survives=is_transient)
        with subscribe(CHANGES, self._listener(on_this_loop(poller.wake))):
            await poller.run()

    async def _poll(self, poller: Poller) -> None:
        began = time.monotonic()
        same_view = (self.scope["path"], *sorted(self.scope["cookies"].items()))
        await self._send_difference(await _shared_token(self._check_and_read, same_view))
        # However busy the site, a viewer keeps a thread for a third of the time at most.
        await asyncio.sleep(max(MIN_GAP_SECONDS, 2 * (time.monotonic() - began)))

    def _listener(self, wake: Callable[[], None]) -> Callable[[News], None]:
        run_id = str(self.scope["url_route"]["kwargs"].get("run_id", ""))
        return lambda news: wake() if not run_id or run_id in news else None

    def _check_and_read(self) -> ChangeToken:
        """Check the viewer's access, and read the page's token.

        The session and the user are read afresh, so that losing access ends the updates.
        """
        request = reload_session(self.scope["cookies"].get(settings.SESSION_COOKIE_NAME))
        request.method, request.path = "GET", self.scope["path"]
        request.COOKIES = self.scope["cookies"]
        if not self._site.has_permission(request):
            raise PermissionDenied
        return self._read_token(request, **self.scope["url_route"]["kwargs"])

    async def _send_difference(self, token: ChangeToken) -> None:
        frame = difference(self._last, token)
        self._last = token
        if frame or time.monotonic() - self._last_sent_at > HEARTBEAT_SECONDS:
            self._last_sent_at = time.monotonic()
            await self.send_json(frame)


def difference(before: ChangeToken | None, after: ChangeToken) -> dict[str, Any]:
    """Build the frame that takes a page from one token to the next.

    Only new text is sent, so what piles up for a viewer who does not read stays small.
    """
    frame: dict[str, Any] = {}
    if before is None or before.state != after.state:
        frame["stale"] = True
    for key, shown in (before.drafts if before else {}).items():
        if not after.drafts.get(key, "").startswith(shown):
            frame.setdefault("forget", []).append(key)
            frame["stale"] = True
    for key, text in after.drafts.items():
        shown = before.drafts.get(key, "") if before and key not in frame.get("forget", ()) else ""
        if text != shown:
            frame.setdefault("append", {})[key] = text[len(shown) :]
    return frame
