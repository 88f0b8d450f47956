"""Bounds the sockets, event streams and long polls that one user has open in this process."""

import threading
from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from .conf import get_settings
from .engine.errors import LimitExceeded
from .runtime.fork import per_process

_lock = per_process(threading.Lock)
_by_user: Callable[[], "WeakValueDictionary[Hashable, WeakSet[WatcherSlot]]"]
_by_user = per_process(WeakValueDictionary)


class TooManyWatchers(LimitExceeded):
    """The user has too many open. It passes when one closes."""


class WatcherSlot:
    """One of a user's watchers. Building it may query, and raises TooManyWatchers.

    It is held weakly, so a response that was dropped before it could be sent gives it back too.
    """

    def __init__(self, user: Any) -> None:
        with _lock():
            self._taken = _by_user().setdefault(user.pk, WeakSet())
        settings = get_settings()
        if self._take(settings.MAX_WATCHERS_PER_USER):
            return
        is_backend = user.has_perm("thena_django.act_as")
        name = "MAX_WATCHERS_PER_BACKEND" if is_backend else "MAX_WATCHERS_PER_USER"
        if not self._take(limit := getattr(settings, name)):
            raise TooManyWatchers(
                f"You have {limit:,} sockets, event streams and waits open ({name}). Close one."
            )

    def release(self) -> None:
        with _lock():
            self._taken.discard(self)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        self.release()

    def _take(self, limit: int) -> bool:
        with _lock():
            if has_room := len(self._taken) < limit:
                self._taken.add(self)
            return has_room
