"""Counts a model call as one of unknown cost until it is charged."""

from ..budget import Meter
from ..state.trace import Node


class CallInFlight:
    """A crash cannot be recorded when it happens, so the call is stored as unpriced in advance."""

    def __init__(self, meter: Meter, node: Node) -> None:
        self._meter = meter
        self._node = node
        self._is_counted = False

    def __enter__(self) -> "CallInFlight":
        self._is_counted = True
        self._count(1)
        return self

    def __exit__(self, *error: object) -> None:
        self.end()

    def end(self) -> None:
        """Take the count back: the call has been charged, or was never made."""
        if self._is_counted:
            self._is_counted = False
            self._count(-1)

    def _count(self, calls: int) -> None:
        self._meter.add(unpriced_calls=calls)
        self._node.count(unpriced_calls=calls)
