"""Packs the variables of a prompt's template as JSON, so that they render the same again."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from ...engine.support.values import find_non_json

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
    return None if find_non_json(value, "") else ["json", json.dumps(value)]


def unpack_all(packed: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for name, each in packed.items():
        with suppress(LookupError, TypeError, ValueError, ArithmeticError):  # A case was edited.
            values[name] = _READERS[each[0]](each[1])
    return values
