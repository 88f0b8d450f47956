"""Executes claimed runs on one event loop, and renews their leases."""

import asyncio
import logging
import os
import secrets
import socket
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from django.db import Error

from ...conf import get_settings
from ...db.compiled import compiled_query
from ...engine.state.host import Listener, Offload
from ...engine.state.suspects import Trials
from ...engine.support.secrets import locate_error
from ...models import Run, Status
from ...runtime.bridge import call_unawaited
from ...runtime.connections import check_shared_connection
from ...runtime.loop import on_this_loop, spawn
from ...runtime.notify import subscribe
from ...runtime.poller import Poller
from ...runtime.pools import worker_pool
from ...runtime.topics import CONTROL, News
from .. import queue
from ..journal.group_commit import GroupCommitter
from ..journal.load import Claim
from ..outages.circuits import Circuits, RunOutages
from .attempt import Attempt, SendAtEnd

logger = logging.getLogger("thena_django")


def new_worker_name(kind: str = "") -> str:
    return f"{socket.gethostname()[:200]}:{os.getpid()}:{kind or secrets.token_hex(3)}"


class Runner:
    """Executes attempts, commits their progress and renews their leases.

    With `callers_thread`, everything happens in the caller's transaction, with no lease.
    """

    def __init__(
        self,
        name: str,
        callers_thread: Offload | None = None,
        on_room: Callable[[], object] = lambda: None,
    ) -> None:
        self.name = name
        self.attempts: dict[Attempt, asyncio.Task[None]] = {}
        self.circuits = Circuits()
        self._trials = Trials()
        self._callers_thread = callers_thread
        self._on_room = on_room
        self._renewed_at = time.monotonic()
        self._committer = GroupCommitter(
            callers_thread or worker_pool, may_retry=callers_thread is None
        )

    def begin(
        self,
        claim: Claim,
        listeners: Sequence[Listener] = (),
        send_at_end: SendAtEnd = call_unawaited,
        *,
        may_park: bool = True,
    ) -> Attempt:
        outages = RunOutages(self.circuits, claim.run, may_park=may_park)
        attempt = Attempt(
            *(claim, self._committer, outages, self._trials),
            *(self._callers_thread, listeners, send_at_end),
        )
        task = self.attempts[attempt] = spawn(attempt.execute(), f"thena-run-{claim.run.pk}")
        task.add_done_callback(partial(self._forget, attempt))
        return attempt

    async def support(self) -> None:
        """Commit the runs' progress and renew their leases until cancelled.

        If this ends, the runs cannot go on.
        """
        with subscribe(CONTROL, on_this_loop(self._apply_requests)):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._committer.write_for_ever())
                if self._callers_thread is None:
                    check_shared_connection()
                    heartbeat = Poller(
                        "The heartbeat",
                        self._heartbeat,
                        interval=heartbeat_seconds,
                        survives=lambda error: isinstance(error, Error),
                    )
                    tasks.create_task(heartbeat.run(waits_first=True))

    def renew_now(self) -> None:
        """Renew the leases on this thread, as the loop's heartbeat cannot."""
        run_ids = [attempt.run.pk for attempt in list(self.attempts)]
        queue.renew(self.name, run_ids, get_settings().LEASE_SECONDS)

    def abandon(self) -> None:
        """End every attempt with no further write. Their leases will run out."""
        for attempt, task in list(self.attempts.items()):
            attempt.journal.abandon()
            task.cancel()

    def _forget(self, attempt: Attempt, task: "asyncio.Task[None]") -> None:
        del self.attempts[attempt]
        if not task.cancelled() and (error := task.exception()):
            extra = {"run_id": str(attempt.run.pk)}
            logger.error("A run was dropped: %s", locate_error(error), extra=extra)
        self._on_room()

    def _apply_requests(self, requests: News) -> None:
        for attempt in self.attempts:
            if request := requests.get(attempt.run_id):
                attempt.apply_request(**request)

    async def _heartbeat(self, poller: Poller) -> None:
        """Renew the leases when they are due, and read the requests that no wake brought."""
        check_shared_connection()
        now, attempts, lease = time.monotonic(), list(self.attempts), get_settings().LEASE_SECONDS
        run_ids = [attempt.run.pk for attempt in attempts]
        if now - self._renewed_at > lease / 4:
            if run_ids:
                await worker_pool(partial(queue.renew, self.name, run_ids, lease))
            self._renewed_at = now
        rows = await worker_pool(partial(_read_requests, run_ids)) if run_ids else {}
        for attempt in attempts:
            _apply_row(rows.get((attempt.run.pk, attempt.run.epoch)), attempt)


def heartbeat_seconds() -> float:
    return min(get_settings().POLL_SECONDS, get_settings().LEASE_SECONDS / 6)


def _read_requests(run_ids: list[Any]) -> dict[tuple[Any, int], Any]:
    return {(row["id"], row["epoch"]): row for row in _running(ids=run_ids)}


@compiled_query
def _running(*, ids: Any) -> Any:
    runs = Run.objects.filter(pk__in=ids, status=Status.RUNNING)
    return runs.values("id", "epoch", "abort_requested_at", "abort_reason", "stop_requested_at")


def _apply_row(row: Any, attempt: Attempt) -> None:
    if row is None:
        attempt.journal.lose()
    elif row["abort_requested_at"] or row["stop_requested_at"]:
        attempt.apply_request(
            abort=row["abort_requested_at"] is not None, reason=row["abort_reason"]
        )
