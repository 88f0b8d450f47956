"""Every use of Daphne's undocumented API. `tests/api/streams/test_slow_readers.py` pins it."""

from functools import partial
from typing import Any


class DaphneConnection:
    """The Twisted side of one request or WebSocket."""

    def __init__(self, protocol: Any, is_socket: bool) -> None:
        self._protocol = protocol
        self._transport = protocol.transport
        self._is_socket = is_socket

    def register(self, producer: object) -> None:
        """Have Twisted pause and resume `producer` as the write buffer fills and empties."""
        if self._is_socket:
            self._transport.unregisterProducer()  # The HTTP channel that the handshake came by.
            self._transport.registerProducer(producer, True)
        elif self._is_request_open:
            self._protocol.registerProducer(producer, True)

    def unregister(self) -> None:
        if self._is_socket:
            self._transport.unregisterProducer()
        elif self._is_request_open:
            self._protocol.unregisterProducer()

    def pause_reading(self) -> None:
        """Stop taking a socket's frames, which Daphne would queue without limit."""
        if self._is_socket:
            self._transport.pauseProducing()

    def resume_reading(self) -> None:
        if self._is_socket:
            self._transport.resumeProducing()

    def drop(self) -> None:
        """Close at once, and discard what is buffered."""
        self._transport.abortConnection()

    @property
    def _is_request_open(self) -> bool:
        return not self._protocol.finished and self._protocol.channel is not None


def connection_behind(send: object, *, is_socket: bool) -> DaphneConnection | None:
    """Return the connection that an ASGI `send` writes to, if it is Daphne's own."""
    if not (isinstance(send, partial) and getattr(send.func, "__module__", "") == "daphne.server"):
        return None
    protocol = send.args[0]
    return DaphneConnection(protocol, is_socket) if getattr(protocol, "transport", None) else None
