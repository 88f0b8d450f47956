"""Waits for a run to change. However many wait, the process makes one query at each poll."""

import asyncio
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from uuid import UUID

from ..conf import get_settings
from ..db.compiled import prepared
from ..models import Run
from .channel_layer import CHANGES, News
from .database import Outage
from .loop import background
from .notify import subscribe
from .threads import caller_pool

#: The status that a watcher is given for a run that no longer exists.
ERASED = "erased"


class RunWatcher:
    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._watchers: defaultdict[str, set[Callable[[str], object]]] = defaultdict(set)
        self._subscription = ExitStack()
        self._poller: object = None

    @contextmanager
    def watch(self, run_id: str, changed: Callable[[str], object]) -> Iterator[None]:
        """Call `changed(status)`, on any thread, when the run may have changed."""
        with self._lock:
            self._watchers[run_id].add(changed)
            if self._poller is None:
                self._subscription.enter_context(subscribe(CHANGES, self._tell))
                self._poller = background.submit(self._poll_while_watched())
        try:
            yield
        finally:
            with self._lock:
                self._watchers[run_id].discard(changed)
                if not self._watchers[run_id]:
                    del self._watchers[run_id]

    def _tell(self, statuses: News) -> None:
        with self._lock:
            calls = [
                (changed, status)
                for run_id, status in statuses.items()
                for changed in self._watchers.get(run_id, ())
            ]
        for changed, status in calls:
            changed(status)

    async def _poll_while_watched(self) -> None:
        outage = Outage("Watching runs")
        seen: dict[str, tuple[str, int]] = {}
        polled_at = time.monotonic()
        while True:
            # In slices: this outlives a test's settings, and must not sleep out its long interval.
            await asyncio.sleep(min(get_settings().POLL_SECONDS, 1))
            with self._lock:
                if not (run_ids := list(self._watchers)):
                    self._subscription.close()
                    self._poller = None
                    return
            if time.monotonic() - polled_at < get_settings().POLL_SECONDS * 0.9:
                continue
            polled_at = time.monotonic()
            try:
                now = await caller_pool(partial(_revisions, run_ids))
            except Exception as error:
                outage.note(error)
                continue
            outage.end()
            self._tell({pk: state[0] for pk, state in now.items() if state != seen.get(pk)})
            seen = now


def _revisions(run_ids: list[str]) -> dict[str, tuple[str, int]]:
    rows = _states(ids=list(map(UUID, run_ids)))
    found = {str(row["id"]): (row["status"], row["revision"]) for row in rows}
    return dict.fromkeys(run_ids, (ERASED, 0)) | found


@prepared
def _states(*, ids: Any) -> Any:
    return Run.objects.filter(pk__in=ids).values("id", "status", "revision")


watch_run = RunWatcher().watch
