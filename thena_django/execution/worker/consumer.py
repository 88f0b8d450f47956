"""`RunConsumer`: the Channels consumer on `thena.runs`."""

import asyncio
from typing import Any

from channels.consumer import AsyncConsumer, get_handler_name

from ...engine.support.tasks import wait_through_cancellation
from ...runtime.loop import spawn
from ...runtime.notify import receiver_of
from ...runtime.topics import RUNS
from .worker import Worker


class RunConsumer(AsyncConsumer):  # type: ignore[misc]
    """Claims runs when woken and executes each as a supervised task, for as long as it lives.

    A handler only nudges the worker: a consumer takes one message at a time, so a run that was
    awaited in one would block its own abort.
    """

    # It needs no channel of its own, and must outlive a layer that fails.
    channel_layer_alias = None

    def __init__(self, worker: Worker | None = None) -> None:
        self.worker = worker or Worker()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        tasks = [spawn(self.worker.work()), spawn(super().__call__(scope, receive, send))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await wait_through_cancellation(tasks)
        for task in done:
            task.result()

    async def dispatch(self, message: dict[str, Any]) -> None:
        # The base class first waits for the one thread that all `sync_to_async` calls share.
        if handler := getattr(self, get_handler_name(message), None):
            await handler(message)

    async def run_wake(self, message: dict[str, Any]) -> None:
        self.worker.wake()


async def serve(worker: Worker) -> None:
    """Feed a consumer the wakes from this process and from the channel layer, until it drains.

    Channels' own worker would begin only at the first message, and end at the first layer error.
    """
    with receiver_of(RUNS) as receive:
        await RunConsumer(worker)({"type": "channel", "channel": RUNS}, receive, None)
