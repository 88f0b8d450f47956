"""Sends the messages, as a site would: again with the same key whenever the database is away."""

import time
from collections.abc import Callable
from typing import TypeVar

from django.db import Error, connection

from thena_django import start
from thena_django.models import Run

T = TypeVar("T")


def patiently(function: Callable[[], T]) -> T:
    while True:
        try:
            return function()
        except Error:
            connection.close()
            time.sleep(0.1)


def finished_count() -> int:
    return patiently(Run.objects.exclude(finished_at=None).count)


class Workload:
    def __init__(self, runs: int, conversations: int) -> None:
        self.runs = runs
        self._conversations = conversations
        #: The id of the run that took each message.
        self.accepted: dict[str, str] = {}

    def send_all(self) -> None:
        for index in range(self.runs):
            # Three deep in each conversation: there is always a line, and sending meets faults too.
            while index % 20 == 0 and index - finished_count() > 3 * self._conversations:
                time.sleep(0.1)
            self._send(*divmod(index, self._conversations))
        connection.close()

    def _send(self, number: int, conversation: int) -> None:
        session_id, message = f"c{conversation}", f"c{conversation}/m{number}"
        workflow = "nested" if (number + conversation) % 4 == 0 else "plain"
        self.accepted[message] = patiently(
            lambda: start(workflow, message, session_id=session_id, idempotency_key=message).run_id
        )
