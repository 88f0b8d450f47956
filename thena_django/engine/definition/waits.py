"""The steps that wait: `sleep` and `wait_for_event`."""

from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal

from ..errors import DefinitionError, InvalidInput
from ..support.values import clean_identifier
from .workflow import Duration, OfContext, Sleep, Step, WaitForEvent

MAX_EVENT_NAME_LENGTH = 200
MAX_WAIT = timedelta(days=100 * 365)


def sleep(duration: Duration | OfContext) -> Sleep:
    """Wait for some seconds or a timedelta, or until a datetime. A function of ctx may give any."""
    _check(read_duration, duration, "sleep()")
    return Sleep(duration)


def wait_for_event(
    name: str | OfContext,
    *,
    timeout: Duration | OfContext | None = None,
    on_timeout: "Step | None" = None,
) -> WaitForEvent:
    """Wait for `send_event(name, payload)`, and output the payload.

    After `timeout` the output is None, `on_timeout` runs, and the workflow goes on.
    """
    _check(read_event_name, name, "wait_for_event()")
    if timeout is not None:
        _check(read_duration, timeout, "timeout")
    return WaitForEvent(name, timeout, on_timeout)


def read_duration(given: object) -> timedelta | datetime:
    if isinstance(given, datetime):
        if not 1970 < given.year < 9000:
            raise InvalidInput(f"The wait ends in the year {given.year}, which is out of range.")
        return given
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if isinstance(seconds, bool) or not isinstance(seconds, int | float | Decimal):
        raise InvalidInput(
            f"A wait lasts for seconds or a timedelta, or until a datetime, not {given!r:.50}."
        )
    longest = MAX_WAIT.total_seconds()
    if not Decimal(seconds).is_finite() or seconds > longest:
        raise InvalidInput(f"A wait lasts for at most 100 years, not for {given!s:.50}.")
    # One that was worked out from a time that has passed is over, and no mistake.
    return timedelta(seconds=float(max(seconds, 0)))


def read_event_name(given: object) -> str:
    if not isinstance(given, str) or not given.strip() or len(given) > MAX_EVENT_NAME_LENGTH:
        raise InvalidInput(
            f"An event's name is a string of 1 to {MAX_EVENT_NAME_LENGTH} characters, "
            f"not {given!r:.50}."
        )
    return clean_identifier(given)


def _check(read: Callable[[object], object], given: object, where: str) -> None:
    if callable(given) and not isinstance(given, type):
        return
    try:
        read(given)
    except InvalidInput as error:
        raise DefinitionError(f"{where} got a bad value.", str(error)) from None
