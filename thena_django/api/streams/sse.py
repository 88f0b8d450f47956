"""Server-sent events that really stream, under ASGI and under WSGI."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

from asgiref.sync import async_to_sync
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, StreamingHttpResponse

from ...db.transactions import in_transaction
from ...runtime.back_pressure import pacing
from ...runtime.connections import release_connections
from ...runtime.loop import background_loop
from ...watchers import WatcherSlot
from ..output import dump_json
from .events import Frame
from .wait import release_request

#: A string is sent as it is, and must not be empty.
Frames = AsyncGenerator[Frame | str | None]

KEEP_ALIVE = ": keep-alive\n\n"
_HEADERS = {
    "X-Accel-Buffering": "no",  # For nginx.
    "Content-Encoding": "identity",  # GZipMiddleware would hold events back.
}


class EventStream(StreamingHttpResponse):
    """A response of server-sent events, which holds a watcher's slot until it is closed."""

    def __init__(self, request: HttpRequest, frames: Frames, slot: WatcherSlot) -> None:
        # Given the other kind of iterator, either handler would read it to its end before sending.
        chunks = (
            _for_asgi(request, frames, slot)
            if isinstance(request, ASGIRequest)
            else _for_wsgi(frames)
        )
        super().__init__(chunks, content_type="text/event-stream", headers=_HEADERS)
        self._slot = slot

    def close(self) -> None:
        self._slot.release()
        super().close()


async def _for_asgi(request: ASGIRequest, frames: Frames, slot: WatcherSlot) -> AsyncGenerator[str]:
    # Here and not in the view, as middleware may query on the response's way out.
    await release_request()
    yield KEEP_ALIVE  # Sends the headers, though the run may be queued for long.
    # Django does not close the response of a reader who has gone.
    with slot, pacing(request.scope) as wait_for_room:
        async with aclosing(frames):
            async for frame in frames:
                yield _encode(frame)
                await wait_for_room()


def _for_wsgi(frames: Frames) -> Iterator[str]:
    is_atomic = in_transaction()  # Asking opens a connection, so it comes before the release.
    release_connections()
    yield KEEP_ALIVE
    if is_atomic:  # A TestCase: no other thread can see the run, or move it on.
        yield from async_to_sync(_stored_chunks)(frames)
        return
    try:
        while chunk := background_loop().submit(_next_chunk(frames)).result():
            yield chunk
    finally:
        background_loop().submit(_close(frames))


async def _next_chunk(frames: Frames) -> str:
    async for frame in frames:
        return _encode(frame)
    return ""


async def _stored_chunks(frames: Frames) -> list[str]:
    chunks = []
    async with aclosing(frames):
        while (chunk := await _next_chunk(frames)) not in ("", KEEP_ALIVE):
            chunks.append(chunk)
    return chunks


async def _close(frames: Frames) -> None:
    await frames.aclose()


def _encode(frame: Frame | str | None) -> str:
    if frame is None:
        return KEEP_ALIVE
    if isinstance(frame, str):
        return frame
    event_id = f"id: {frame['id']}\n" if "id" in frame else ""
    return f"{event_id}event: {frame['type']}\ndata: {dump_json(frame)}\n\n"
