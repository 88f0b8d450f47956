"""Tells this process, and by the channel layer the others, that the database has news.

An announcement may be lost. It only saves waiting: everyone who listens also polls.
"""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction

from .channel_layer import Relay
from .fork import per_process
from .loop import on_this_loop
from .topics import MESSAGE_TYPES, News

Subscriber = Callable[[News], object]

_subscribers: Callable[[], dict[str, set[Subscriber]]] = per_process(lambda: defaultdict(set))
_lock = per_process(threading.Lock)


def _deliver(topic: str, news: News) -> None:
    with _lock():
        subscribers = list(_subscribers()[topic])
    for subscriber in subscribers:
        subscriber(news)


_relay = per_process(lambda: Relay(_deliver))


def announce(topic: str, news: News | None = None) -> None:
    """Tell the subscribers now. It never blocks, and never fails."""
    _deliver(topic, news or {})
    _relay().send(topic, news or {})


def wake_on_commit(topic: str) -> None:
    transaction.on_commit(lambda: announce(topic), robust=True)


@contextmanager
def subscribe(topic: str, subscriber: Subscriber) -> Iterator[None]:
    """Call `subscriber`, on any thread, with each announcement. It must not block."""
    with _lock():
        _subscribers()[topic].add(subscriber)
    _relay().listen(topic)
    try:
        yield
    finally:
        with _lock():
            _subscribers()[topic].discard(subscriber)


@contextmanager
def receiver_of(topic: str) -> Iterator[Callable[[], Awaitable[dict[str, Any]]]]:
    """An ASGI `receive` for a wake's messages, from this process and from the channel layer."""
    messages: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

    def put(news: News) -> None:
        if messages.empty():  # One wake is as good as many.
            messages.put_nowait({"type": MESSAGE_TYPES[topic], "news": news})

    with subscribe(topic, on_this_loop(put)):
        yield messages.get
