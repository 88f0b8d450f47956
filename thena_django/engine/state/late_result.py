"""Hears how a tool or function step ends, even after its run has stopped waiting for it."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from ..errors import Aborted
from ..events import now
from ..messages import ToolResult
from ..support.secrets import Mask, summarise_error
from .user_code import is_async


class Return(NamedTuple):
    """What the author's code returned, or the summary of what it raised."""

    value: object
    is_error: bool
    at: datetime


class Work(Future[Return]):
    """One call of a tool or function step."""

    #: Whether its step has stopped waiting for it.
    is_cut = False


def watched(function: Callable[..., Any], ended: Work, mask: Mask) -> Callable[..., Any]:
    """Wrap `function` so that it resolves `ended`, on its own thread, unless it is cancelled."""

    @contextmanager
    def reporting_errors() -> Iterator[None]:
        try:
            yield
        except (Exception, Aborted) as error:
            # Not the error, whose traceback would lead back here in a cycle.
            # Its text may run a query, so that is read only when nobody else will.
            summary = summarise_error(error, mask) if ended.is_cut else type(error).__name__
            ended.set_result(Return(summary, True, now()))
            raise

    def report(value: object) -> object:
        if isinstance(value, ToolResult):
            ended.set_result(Return(value.content, value.is_error, now()))
        else:
            ended.set_result(Return(value, False, now()))
        return value

    async def report_awaited(awaitable: Awaitable[object]) -> object:
        with reporting_errors():
            value = await awaitable
        return report(value)

    def call(*args: Any) -> Any:
        with reporting_errors():
            value = function(*args)
        return report_awaited(value) if inspect.isawaitable(value) else report(value)

    async def acall(*args: Any) -> Any:
        return await call(*args)

    return acall if is_async(function) else call
