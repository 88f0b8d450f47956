"""Tells this process, and by the channel layer the others, that the database has news.

An announcement may be lost. It only saves waiting: everyone who listens also polls.
"""

import asyncio
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from django.db import connection, transaction

from .channel_layer import CHANGES, WAKE, News, Relay

Subscriber = Callable[[News], object]

_subscribers: defaultdict[str, set[Subscriber]] = defaultdict(set)
_lock = threading.Lock()


def _deliver(topic: str, news: News) -> None:
    with _lock:
        subscribers = list(_subscribers[topic])
    for subscriber in subscribers:
        subscriber(news)


relay = Relay(_deliver)
os.register_at_fork(after_in_child=relay.reset)


def announce(topic: str, news: News) -> None:
    """Never blocks, and never fails."""
    _deliver(topic, news)
    relay.send(topic, news)


def announce_statuses(statuses: Mapping[str, str]) -> None:
    announce(CHANGES, statuses)
    if "queued" in statuses.values():
        announce(WAKE, {})


@contextmanager
def subscribe(topic: str, subscriber: Subscriber) -> Iterator[None]:
    """Call `subscriber`, on any thread, with each announcement. It must not block."""
    with _lock:
        _subscribers[topic].add(subscriber)
    relay.listen(topic)
    try:
        yield
    finally:
        with _lock:
            _subscribers[topic].discard(subscriber)


def on_this_loop(function: Callable[..., object]) -> Callable[..., None]:
    """A function that any thread may call to have `function` run on the running loop."""
    loop, thread = asyncio.get_running_loop(), threading.current_thread()

    def call(*args: Any) -> None:
        # Waking a loop takes a system call, which its own thread can do without.
        is_at_home = threading.current_thread() is thread
        with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            (loop.call_soon if is_at_home else loop.call_soon_threadsafe)(function, *args)

    return call


def after_commit(function: Callable[[], object]) -> None:
    def announce_on_commit() -> None:
        function()

    transaction.on_commit(announce_on_commit, robust=True)


def has_uncommitted() -> bool:
    """Whether the caller's transaction has started or changed a run that no worker can see yet."""
    return any(getattr(hook[1], "__module__", "") == __name__ for hook in connection.run_on_commit)
