"""Streams a visitor's run through a protocol's `Writer`."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from django.http import HttpRequest
from django.utils.translation import get_language, override
from django.utils.translation import gettext as _

from ...api.streams.events import explain
from ...api.streams.sse import EventStream
from ...models import Status
from ...runtime.bridge import call_on
from ...runtime.pools import access_pool
from ...watchers import WatcherSlot
from ..runs import VisitorEvent, describe_state, find_run, follow_run
from ..visitors import Visitor
from .history import History, files_url, read_history
from .writer import Writer

_OUTAGE = "outage"


def stream(
    request: HttpRequest, visitor: Visitor, writer: Writer, slot: WatcherSlot
) -> EventStream:
    return EventStream(request, Relay(visitor, writer).frames(), slot)


class Relay:
    """Made in the view, whose language and addresses it keeps."""

    def __init__(self, visitor: Visitor, writer: Writer) -> None:
        self._visitor, self._writer, self._run_id = visitor, writer, writer.run_id
        self._language, self._files_url = get_language(), files_url(visitor)
        self._outage = ""

    async def frames(self) -> AsyncGenerator[str | None]:
        yield "".join(self._writer.begin())
        try:
            async with aclosing(follow_run(self._visitor, self._run_id)) as events:
                while True:
                    # For each event, as under WSGI each is read in a task of its own.
                    with override(self._language):
                        event = await anext(events)
                    if event is None:
                        yield await self._after_silence() or None
                    elif event.type in ("run.finished", "run.waiting"):
                        # An approval may take hours, and neither protocol's clients wait so long.
                        yield await self._end(event)
                        return
                    elif chunks := self._tell(event):
                        yield chunks
        except Exception as error:
            refusal = explain(error, self._run_id).error
            yield "".join(self._writer.fail(refusal.code, refusal.detail))

    def _tell(self, event: VisitorEvent) -> str:
        told: list[str] = []
        if event.type == "text.delta" and self._outage:
            told += self._writer.set_activity(_OUTAGE, self._outage, is_active=False)
            self._outage = ""
        return "".join([*told, *self._writer.tell(event)])

    async def _after_silence(self) -> str:
        """Tell of an outage. A run is parked without an event."""
        if self._outage:
            return ""
        self._outage = words = await call_on(access_pool, self._describe_outage)
        return "".join(self._writer.set_activity(_OUTAGE, words, is_active=True)) if words else ""

    def _describe_outage(self) -> str:
        run = find_run(self._visitor, self._run_id)
        with override(self._language):
            return describe_state(run) if run.is_parked else ""

    async def _end(self, event: VisitorEvent) -> str:
        history, notice = await call_on(access_pool, self._read_ending, event)
        settled = self._writer.settle(history.of_run(self._run_id, "bot"))
        return "".join([*settled, *self._writer.finish(history, event.status, notice)])

    def _read_ending(self, event: VisitorEvent) -> tuple[History, str]:
        with override(self._language):
            history = read_history(self._visitor, self._files_url)
            if notices := history.of_run(self._run_id, "notice"):
                return history, notices[0].text
            if event.status == Status.COMPLETED and history.of_run(self._run_id, "bot"):
                return history, ""
            # The widget has a banner for this.
            if history.is_held:
                return history, _("Someone from our team will answer you here.")
            return history, event.notice
