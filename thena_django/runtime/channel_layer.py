"""Carries announcements between processes, over the site's channel layer."""

import asyncio
import atexit
import logging
import os
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from channels.exceptions import ChannelFull
from channels.layers import channel_layers
from django.conf import settings

from ..engine.support.tasks import wait_until_set
from .loop import background_loop, spawn
from .topics import MESSAGE_TYPES, WAKES, News

TIMEOUT_SECONDS = 2.0
PROBE_SECONDS = 3.0

logger = logging.getLogger("thena_django")
#: True in the listener's task, and so in those that its private layer starts.
_is_listening = ContextVar("thena_is_listening", default=False)


def _is_from_another_layer(record: logging.LogRecord) -> bool:
    return not _is_listening.get()


def reaches_other_processes() -> bool:
    backend = getattr(settings, "CHANNEL_LAYERS", {}).get("default", {}).get("BACKEND", "")
    return bool(backend) and not backend.endswith("InMemoryChannelLayer")


class Relay:
    """Sends and receives announcements on the background loop, so a slow layer delays no caller."""

    def __init__(self, deliver: Callable[[str, News], None]) -> None:
        self._deliver = deliver
        atexit.register(self._flush_at_exit)
        self._pid = os.getpid()
        self._origin = secrets.token_hex(8)
        self._lock = threading.Lock()
        self._outgoing: dict[str, dict[str, Any]] = {}
        self._is_idle = threading.Event()
        self._is_idle.set()
        self._topics: set[str] = set()
        self._has_new_topic = asyncio.Event()
        self._sender: object = None
        self._listener: asyncio.Task[None] | None = None
        self._is_down = False

    def send(self, topic: str, news: News) -> None:
        if not reaches_other_processes():
            return
        with self._lock:
            # What piles up during one send leaves as one message, so a burst needs one connection.
            self._outgoing.setdefault(topic, {}).update(news)
            if self._is_idle.is_set():
                self._is_idle.clear()
                self._sender = background_loop().submit(self._send_all())

    def listen(self, topic: str) -> None:
        if topic not in self._topics and reaches_other_processes():
            background_loop().call_soon(partial(self._add_topic, topic))

    async def _send_all(self) -> None:
        while outgoing := self._take_outgoing():
            for topic, news in outgoing.items():
                message = {
                    "type": MESSAGE_TYPES[topic],
                    "topic": topic,
                    "from": self._origin,
                    "news": news,
                }
                try:
                    layer = channel_layers["default"]
                    async with asyncio.timeout(TIMEOUT_SECONDS):
                        await (layer.send if topic in WAKES else layer.group_send)(topic, message)
                except ChannelFull:
                    pass  # Unread wakes are waiting, and one is as good as many.
                except Exception as error:
                    self._log_outage(error)

    def _take_outgoing(self) -> dict[str, dict[str, Any]]:
        with self._lock:
            outgoing, self._outgoing = self._outgoing, {}
            if not outgoing:
                self._is_idle.set()
        return outgoing

    def _flush_at_exit(self) -> None:
        if self._pid == os.getpid():  # A forked child inherits this hook, but not the sender.
            self._is_idle.wait(TIMEOUT_SECONDS)

    def _add_topic(self, topic: str) -> None:
        self._topics.add(topic)
        self._has_new_topic.set()
        self._listener = self._listener or spawn(self._listen_for_ever())

    async def _listen_for_ever(self) -> None:
        # Without Redis the layer logs a traceback a second, where `_log_outage` says it once.
        _is_listening.set(True)
        logging.getLogger("channels_redis.pubsub").addFilter(_is_from_another_layer)
        while True:
            layer = None
            try:
                # A layer of its own each time: one that has lost Redis may not subscribe again.
                layer = channel_layers.make_backend("default")
                await self._listen(layer)
            except Exception as error:
                self._log_outage(error)
            await _disconnect(layer)
            await asyncio.sleep(1)

    async def _listen(self, layer: Any) -> None:
        own, has_heard = await layer.new_channel(), asyncio.Event()
        async with asyncio.TaskGroup() as receivers:
            receivers.create_task(self._receive(layer, own, has_heard))
            channels: set[str] = set()
            while True:
                self._has_new_topic.clear()
                for channel in self._topics.intersection(WAKES) - channels:
                    receivers.create_task(self._receive(layer, channel, asyncio.Event()))
                    channels.add(channel)
                # Groups expire and Redis forgets, and neither says so: join again, and probe.
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    for group in self._topics.difference(WAKES):
                        await layer.group_add(group, own)
                    has_heard.clear()
                    await layer.send(own, {"type": "probe"})
                    await has_heard.wait()
                self._is_down = False
                await wait_until_set(self._has_new_topic, PROBE_SECONDS)

    async def _receive(self, layer: Any, channel: str, has_heard: asyncio.Event) -> None:
        while True:
            message = await layer.receive(channel)
            has_heard.set()
            topic = channel if channel in WAKES else message.get("topic")
            if topic and message.get("from") != self._origin:
                self._deliver(topic, message.get("news", {}))

    def _log_outage(self, error: BaseException) -> None:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if not self._is_down:
            logger.warning(
                "The channel layer failed with %s. Polling stands in until it is back.",
                type(error).__name__,
            )
        self._is_down = True


async def _disconnect(layer: Any) -> None:
    with suppress(Exception):
        async with asyncio.timeout(TIMEOUT_SECONDS):
            # On the pub/sub layer `flush` only disconnects; on any other it deletes messages.
            await (layer.flush() if "PubSub" in type(layer).__name__ else layer.close_pools())
