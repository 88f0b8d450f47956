"""Makes a stream or a socket wait for a reader who is slow.

Uvicorn's `send` waits by itself. Daphne's returns at once and buffers without limit, so there we
ask Twisted to tell us when the connection's buffer is full.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .daphne_internals import DaphneConnection, connection_behind

Send = Callable[[Any], Awaitable[None]]

#: A reader who does not catch up in this time is dropped. It can go on from its last event.
STALL_SECONDS = 60.0
_SCOPE_KEY = "thena_django.connection"


def with_connection(scope: dict[str, Any], send: Send) -> dict[str, Any]:
    """Return a scope from which `pacing` can reach the connection, as a view has no `send`."""
    connection = connection_behind(send, is_socket=scope["type"] == "websocket")
    return scope | {_SCOPE_KEY: connection} if connection else scope


@contextmanager
def pacing(scope: Mapping[str, Any]) -> Iterator[Callable[[], Awaitable[None]]]:
    """Yield a function to await between writes. It returns once the reader has caught up."""
    connection: DaphneConnection | None = scope.get(_SCOPE_KEY)
    producer = _Producer(connection)
    if connection:
        connection.register(producer)
    try:
        yield producer.wait_for_room
    finally:
        producer.resumeProducing()
        if connection:
            connection.unregister()


@contextmanager
def paced(scope: dict[str, Any], send: Send) -> Iterator[Send]:
    """Yield a `send` that waits for the reader."""
    with pacing(with_connection(scope, send)) as wait_for_room:

        async def send_in_turn(message: Any) -> None:
            await wait_for_room()
            await send(message)

        yield send_in_turn


class _Producer:
    """Twisted's `IPushProducer`."""

    def __init__(self, connection: DaphneConnection | None) -> None:
        self._connection = connection
        self._has_room = asyncio.Event()
        self._has_room.set()
        self._stall_timer: asyncio.TimerHandle | None = None

    async def wait_for_room(self) -> None:
        while not self._has_room.is_set():  # Another writer may have filled it again.
            await self._has_room.wait()

    def pauseProducing(self) -> None:
        if self._connection and self._has_room.is_set():
            self._has_room.clear()
            self._connection.pause_reading()
            loop = asyncio.get_running_loop()
            self._stall_timer = loop.call_later(STALL_SECONDS, self._connection.drop)

    def resumeProducing(self) -> None:
        if self._connection and not self._has_room.is_set():
            self._connection.resume_reading()
        self.stopProducing()

    def stopProducing(self) -> None:
        """Let the writers go. If the connection is lost, Daphne discards what they send."""
        self._has_room.set()
        if self._stall_timer:
            self._stall_timer.cancel()
