"""Whether the code that is running belongs to a replay."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .errors import ForbiddenInReplay

_is_replay: ContextVar[bool] = ContextVar("is_replay", default=False)


def is_replay() -> bool:
    """Whether this code runs in a replay, where nothing may be written or sent."""
    return _is_replay.get()


@contextmanager
def replaying(is_on: bool = True) -> Iterator[None]:
    token = _is_replay.set(is_on)
    try:
        yield
    finally:
        _is_replay.reset(token)


def refuse_in_replay(action: str) -> None:
    if is_replay():
        raise ForbiddenInReplay(
            f"{action} is not allowed in a replay. Put it under `if not thena_django.is_replay():`."
        )
