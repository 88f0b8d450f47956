"""Finds the events in a `text/event-stream`, wherever the network cut it."""

import codecs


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
