"""`RowWatcher`: waits for rows to change. However many wait, a process makes one query a poll."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from ..conf import get_settings
from .loop import background_loop
from .notify import subscribe
from .poller import Poller
from .pools import follower_pool
from .topics import News

Callback = Callable[[Any], object]
#: Given ids, each row's value for its watchers, and a version that differs after any change.
Read = Callable[[list[str]], Mapping[str, tuple[Any, object]]]


class RowWatcher:
    """Tells of changes that it finds by polling, or that are announced on `topic`."""

    def __init__(self, name: str, read: Read, topic: str = "") -> None:
        self._name = name
        self._read = read
        self._topic = topic
        self._lock = threading.Lock()
        self._callbacks: defaultdict[str, set[Callback]] = defaultdict(set)
        self._subscription = ExitStack()
        self._polling: object = None
        self._seen: Mapping[str, tuple[Any, object]] = {}
        self._read_at = 0.0

    @contextmanager
    def watch(self, row_id: str, changed: Callback) -> Iterator[None]:
        """Call `changed(value)`, on any thread, when the row may have changed."""
        with self._lock:
            self._callbacks[row_id].add(changed)
            if self._polling is None:
                self._start()
        try:
            yield
        finally:
            with self._lock:
                self._callbacks[row_id].discard(changed)
                if not self._callbacks[row_id]:
                    del self._callbacks[row_id]

    def _start(self) -> None:
        if self._topic:
            self._subscription.enter_context(subscribe(self._topic, self._tell))
        self._seen, self._read_at = {}, time.monotonic()
        # In slices: this outlives a test's settings, and must not sleep out its long interval.
        poller = Poller(
            self._name, self._poll, interval=lambda: min(get_settings().POLL_SECONDS, 1)
        )
        self._polling = background_loop().submit(poller.run(waits_first=True))

    def _tell(self, values: News) -> None:
        with self._lock:
            calls = [
                (changed, value)
                for row_id, value in values.items()
                for changed in self._callbacks.get(row_id, ())
            ]
        for changed, value in calls:
            changed(value)

    async def _poll(self, poller: Poller) -> None:
        with self._lock:
            if not (ids := list(self._callbacks)):
                self._subscription.close()
                self._polling = None
                return poller.stop()
        if time.monotonic() - self._read_at >= get_settings().POLL_SECONDS * 0.9:
            self._read_at = time.monotonic()
            now = await follower_pool(partial(self._read, ids))
            self._tell({pk: state[0] for pk, state in now.items() if state != self._seen.get(pk)})
            self._seen = now
        return None
