"""Reads JSON that may have any shape."""

import json
import re
from datetime import UTC, datetime
from typing import Any

_LAST_SECOND = 1 << 35


class LenientJson:
    """A JSON value in which whatever is missing, or of the wrong type, reads as empty."""

    def __init__(self, value: Any) -> None:
        self.value = value

    @classmethod
    def parse(cls, source: bytes | str) -> "LenientJson":
        try:
            return cls(json.loads(source))
        except (ValueError, RecursionError):
            return cls(None)

    def __getitem__(self, key: str) -> "LenientJson":
        return LenientJson(self.fields.get(key))

    def __bool__(self) -> bool:
        return bool(self.value)

    @property
    def fields(self) -> dict[str, Any]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> list["LenientJson"]:
        """The items of a list. A lone value counts as a list of one."""
        if isinstance(self.value, list):
            return [LenientJson(item) for item in self.value]
        return [] if self.value is None else [self]

    @property
    def first(self) -> "LenientJson":
        return next(iter(self.items), LenientJson(None))

    @property
    def text(self) -> str:
        return str(self.value) if type(self.value) in (str, int, float) else ""

    @property
    def integer(self) -> int | None:
        """A count, which JavaScript may write as a string, or as its two 32-bit halves."""
        low, high = self["low"].value, self["high"].value or 0
        if type(low) is int and type(high) is int:
            return high % 2**32 << 32 | low % 2**32
        return int(self.text) if re.fullmatch(r"[0-9]{1,19}", self.text) else None

    @property
    def phone(self) -> str:
        found = re.fullmatch(r"\+?([0-9]{6,15})", self.text)
        return f"+{found[1]}" if found else ""

    @property
    def time(self) -> datetime | None:
        """The time in Unix seconds, which JavaScript may write as `{"low": ..., "high": ...}`."""
        seconds = (self["low"] or self).text
        if re.fullmatch(r"[0-9]{1,11}", seconds) and 0 < int(seconds) < _LAST_SECOND:
            return datetime.fromtimestamp(int(seconds), UTC)
        return None
