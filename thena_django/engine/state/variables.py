"""Packs the variables of a prompt's template as JSON, so that they render the same again."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NoReturn

from ..support.values import find_non_json

_READERS: dict[str, Callable[[str], Any]] = {
    "json": json.loads,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "Decimal": Decimal,
}


def pack(value: object) -> list[str] | None:
    """Return the value's kind and text, or None if it would not come back as it is."""
    if type(value) in (datetime, date, time, Decimal):
        return [type(value).__name__, str(value)]
    # By its type: `isinstance` would load a lazy object, on the event loop.
    if value is None or issubclass(type(value), str | int | float | list | tuple | dict):
        with suppress(Exception):
            text = json.dumps(value, allow_nan=False, default=_refuse)
            # The first test is many times quicker, and the second lets tuples through.
            if json.loads(text) == value or not find_non_json(value, ""):
                return ["json", text]
    return None


def _refuse(value: object) -> NoReturn:
    raise TypeError  # The encoder's own error would load a lazy object, for its class.


def is_time_of_day(value: object) -> bool:
    return isinstance(value, datetime | time)


def unpack_all(packed: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for name, each in packed.items():
        with suppress(LookupError, TypeError, ValueError, ArithmeticError):  # A case was edited.
            values[name] = _READERS[each[0]](each[1])
    return values
