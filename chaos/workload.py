"""Sends the messages, as a site would: again with the same key whenever the database is away."""

import time
from collections.abc import Callable
from itertools import count
from typing import TypeVar

from django.db import Error, connection

from thena_django import send_event, start
from thena_django.models import Run

from .sizes import Size

T = TypeVar("T")

#: One run in so many is joined by an order, which sleeps and waits for an event.
RUNS_PER_ORDER = 16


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
    def __init__(self, size: Size) -> None:
        self.size = size
        self.is_sent = False
        #: How many of the runs may be sent so far. Without it, slow faults would find none left.
        self.allowance = self._sent = 0
        #: The id of the run that took each message that must be answered.
        self.accepted: dict[str, str] = {}
        self.poison: list[str] = []
        #: The id of each order's run, by its session.
        self.orders: dict[str, str] = {}
        self._new_conversations = count(size.conversations)

    def send_all(self) -> None:
        conversations = self.size.conversations
        for index in range(self.size.runs):
            # Three deep in each conversation: there is always a line, and sending meets faults too.
            while index % 20 == 0 and index - finished_count() > 3 * conversations:
                time.sleep(0.1)
            while index >= self.allowance:
                time.sleep(0.02)
            if index % RUNS_PER_ORDER == 0:
                self._order()
            number, conversation = divmod(index, conversations)
            workflow = "nested" if (number + conversation) % 4 == 0 else "plain"
            self._ask(workflow, conversation, number)
            if index % (self.size.runs // self.size.refunds) == 0:
                self.send_apart("refund", 1)
                self.send_apart("lasting_refund", 1)
            self._sent += 1
        connection.close()
        self.is_sent = True

    @property
    def has_more(self) -> bool:
        return self._sent < min(self.allowance, self.size.runs)

    def send_apart(self, workflow: str, runs: int) -> None:
        for _ in range(runs):
            self._ask(workflow, next(self._new_conversations), 0)

    def send_poison(self) -> None:
        conversation = next(self._new_conversations)
        self.poison.append(_start("poison", f"c{conversation}/m0"))
        self._ask("chat", conversation, 1)

    def _order(self) -> None:
        session_id = f"c{(conversation := next(self._new_conversations))}"
        self.orders[session_id] = _start("order", f"{session_id}/m0")
        self._ask("chat", conversation, 1)
        if len(self.orders) % 2:
            pay(session_id)

    def _ask(self, workflow: str, conversation: int, number: int) -> None:
        message = f"c{conversation}/m{number}"
        self.accepted[message] = _start(workflow, message)


def pay(session_id: str) -> None:
    patiently(lambda: send_event("paid", session_id, session_id=session_id, idempotency_key="paid"))


def _start(workflow: str, message: str) -> str:
    session_id = message.split("/")[0]
    return patiently(
        lambda: start(workflow, message, session_id=session_id, idempotency_key=message).run_id
    )
