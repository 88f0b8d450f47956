"""Reads a response as JSON: a stream of events or one document, whichever came."""

import codecs
import json
from collections.abc import Callable, Iterable

from .failures import Failure

_KEPT_FOR_ERRORS = 2_000


class EventStream:
    def __init__(self) -> None:
        self._unread: list[bytes] = []
        self._data: list[bytes] = []
        self._is_after_return = False

    def feed(self, received: bytes) -> list[bytes]:
        """The data of each event that `received` completes."""
        if self._is_after_return:  # CR ends a line at once, and an LF after it belongs to it.
            received = received.removeprefix(b"\n")
        self._is_after_return = received.endswith(b"\r")
        events = []
        for piece in received.splitlines(keepends=True):
            self._unread.append(piece)
            if not piece.endswith((b"\n", b"\r")):
                break
            line = b"".join(self._unread).rstrip(b"\r\n").removeprefix(codecs.BOM_UTF8)
            self._unread.clear()
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line:
                if (data := b"\n".join(self._data)).strip():
                    events.append(data)
                self._data.clear()
        return events

    def finish(self) -> list[bytes]:
        """The last event, from a server that leaves out the blank line after it."""
        return self.feed(b"\n\n\n")


class BodyReader:
    """Reads a response as a stream of events or as one document.

    It tells which by the first bytes: servers ignore `stream`, and mislabel what they send.
    """

    def __init__(self, on_event: Callable[[object], bool] = lambda event: False) -> None:
        #: Returns True for the stream's last event.
        self._on_event = on_event
        self._stream: EventStream | None = None
        self._pieces: list[bytes] = []
        self._start = b""
        #: The parsed body, if it was no stream.
        self.document: object = None
        self.is_stream = False
        #: The stream ended with `[DONE]`.
        self.is_done = False

    def feed(self, piece: bytes) -> bool:
        """Read a piece of the response. True means that the server has said that it is done."""
        if self._stream:
            return self._read(self._stream.feed(piece))
        self._pieces.append(piece)
        if len(self._start) < _KEPT_FOR_ERRORS:
            self._start = (self._start + piece[:_KEPT_FOR_ERRORS]).lstrip()
            start = self._start.removeprefix(codecs.BOM_UTF8).lstrip()
            if start.startswith((b"data:", b"event:", b":", b"id:", b"retry:")):
                self._stream, self.is_stream = EventStream(), True
                return self.feed(b"".join(self._pieces))
        return False

    def finish(self) -> None:
        if self._stream:
            self._read(self._stream.finish())
        else:
            self.document = _parse(b"".join(self._pieces), errors="replace")

    def _read(self, events: Iterable[bytes]) -> bool:
        for data in events:
            self.is_done = data.startswith(b"[DONE]")
            if self.is_done or self._on_event(_parse(data, errors="strict")):
                return True
        return False


def _parse(content: bytes, errors: str) -> object:
    try:
        return json.loads(content.decode(errors=errors).removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        detail = getattr(error, "doc", "")
        raise Failure("sent something that is not JSON", detail, transient=True) from None
