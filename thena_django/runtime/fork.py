"""State that a forked process must not inherit, such as threads and the locks that they hold."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_values: dict[object, Any] = {}
os.register_at_fork(after_in_child=_values.clear)


def per_process(build: Callable[[], T]) -> Callable[[], T]:
    """Cache what `build` returns, until a fork. If two threads call it, one result is kept."""

    def get() -> T:
        value: T = _values[get] if get in _values else _values.setdefault(get, build())
        return value

    return get
