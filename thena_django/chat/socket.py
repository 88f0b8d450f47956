"""The widget's socket. It takes a ticket, and then sends what changes in the transcript.

It can start or steer nothing. Any later frame only asks it to look now.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.utils import translation
from pydantic import Field, ValidationError

from ..api.errors import Refusal, invalid_fields
from ..api.output import dump_json
from ..api.parser import Input
from ..api.streams.events import explain
from ..db.compiled import compiled_query
from ..execution.changes import watch_run
from ..models import ChatVisitor, Run, Status
from ..runtime.bridge import call_on
from ..runtime.fork import per_process
from ..runtime.loop import on_this_loop
from ..runtime.pools import chat_pool
from ..runtime.watcher import RowWatcher
from .reading import count_reading
from .runs import slot_for
from .tickets import Ticket, read_ticket
from .transcript import MAX_MESSAGES, PAGE, Item, Transcript, read_progress, read_transcript
from .visitors import get_chat

Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]

GREETING_SECONDS = 10
MAX_GREETING_LENGTH = 20_000
#: The least time between two readings for one socket. A slow reading is followed by a longer rest.
REST_SECONDS = 0.05


class Greeting(Input):
    ticket: str
    limit: int = Field(PAGE, ge=1, le=MAX_MESSAGES)


async def serve_socket(scope: dict[str, Any], receive: Receive, send: Send) -> None:
    """The ASGI application. It closes with 4000 plus the status of whatever ends it."""
    await receive()
    await send({"type": "websocket.accept"})
    try:
        async with asyncio.timeout(GREETING_SECONDS):
            if (first := await receive())["type"] != "websocket.receive":
                return
        greeting = _read_greeting(first.get("text") or "")
        ticket = read_ticket(greeting.ticket, scope["url_route"]["kwargs"]["chat"])
        count_reading(ticket.chat, ticket.session_mark)
        feed = Feed(ticket, scope["session"].session_key, greeting.limit)
        async with asyncio.timeout(ticket.expires_at - time.time()):
            with slot_for(ticket.watcher):
                await feed.serve(receive, send)
    except TimeoutError:
        await send({"type": "websocket.close", "code": 4408})
    except Exception as error:
        await send({"type": "websocket.close", "code": 4000 + explain(error).status})


def _read_greeting(text: str) -> Greeting:
    if len(text) > MAX_GREETING_LENGTH:
        raise Refusal(413, "limit_exceeded", "That is too long for a ticket.")
    try:
        return Greeting.model_validate_json(text)
    except ValidationError as error:
        raise invalid_fields(error.errors()) from None


class Feed:
    """One socket's view of the transcript."""

    def __init__(self, ticket: Ticket, session_key: str | None, limit: int) -> None:
        self._ticket = ticket
        self._session_key = session_key
        self._limit = limit
        self._told: Transcript | None = None
        self._has_news = asyncio.Event()
        #: Whether the news may be more than that a draft has grown.
        self._is_stale = True

    async def serve(self, receive: Receive, send: Send) -> None:
        """Return when the visitor has gone."""
        tasks = [asyncio.ensure_future(each) for each in (self._listen(receive), self._tell(send))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _listen(self, receive: Receive) -> None:
        while (await receive())["type"] == "websocket.receive":
            count_reading(self._ticket.chat, self._ticket.session_mark)
            self._wake(None)

    def _wake(self, run_status: str | None) -> None:
        self._is_stale |= run_status != Status.RUNNING
        self._has_news.set()

    async def _tell(self, send: Send) -> None:
        wake = on_this_loop(self._wake)
        watched: list[UUID] = []
        with ExitStack() as rows, ExitStack() as runs:
            for pk, _ in self._ticket.rows:
                rows.enter_context(_watcher().watch(str(pk), wake))
            while True:
                self._has_news.clear()
                is_stale, self._is_stale, began = self._is_stale, False, time.monotonic()
                told, frame = await call_on(chat_pool, self._read, is_stale)
                self._told = told
                rest = max(REST_SECONDS, min(1, time.monotonic() - began))
                if told.watched != watched:
                    runs.close()
                    for run_id in (watched := told.watched):
                        runs.enter_context(watch_run(str(run_id), wake))
                        self._has_news.set()  # It may have written since it was read.
                if frame:
                    await send({"type": "websocket.send", "text": frame})
                await asyncio.sleep(rest)
                await self._has_news.wait()

    def _read(self, is_stale: bool) -> tuple[Transcript, str]:
        """Return the transcript, and a frame with what is new in it, if anything is."""
        told, settings = self._told, get_chat(self._ticket.chat)
        with translation.override(self._ticket.language):
            now = None
            if told and told.running and not is_stale:
                progress = read_progress(settings, told.running)
                if progress.shape == told.progress.shape:
                    now = replace(told, progress=progress)
            if now is None:
                now = read_transcript(settings, self._ticket.check(self._session_key), self._limit)
        known: dict[str, Item] = {item.key: item for item in told.items} if told else {}
        items = [item.as_json() for item in now.items if known.get(item.key) != item]
        is_same = told is not None and not items and now.outline == told.outline
        return now, "" if is_same else dump_json(now.outline | {"items": items})


def _read_versions(ids: list[str]) -> dict[str, tuple[None, object]]:
    """Two queries, however many sockets are open."""
    rows = _visits(ids=list(map(int, ids)))
    runs = defaultdict(set)
    for run in _unfinished_runs(ids=[row["conversation_id"] for row in rows]):
        runs[run["conversation_id"]].add(tuple(run.values()))
    found = {str(r["id"]): (None, (*r.values(), runs.get(r["conversation_id"]))) for r in rows}
    # One that cannot be seen was erased, or is in a test's transaction. It counts as changed.
    return dict.fromkeys(ids, (None, object())) | found


@compiled_query
def _visits(*, ids: Any) -> Any:
    # Staff's replies, a hand-back and each new message take a number. A takeover alone does not.
    columns = ("conversation__last_number", "conversation__held_at")
    return ChatVisitor.objects.filter(pk__in=ids).values("id", "epoch", "conversation_id", *columns)


@compiled_query
def _unfinished_runs(*, ids: Any) -> Any:
    runs = Run.objects.filter(conversation__in=ids, finished_at=None)
    return runs.values("id", "conversation_id", "status", "revision")


_watcher = per_process(lambda: RowWatcher("Watching chats", _read_versions))
