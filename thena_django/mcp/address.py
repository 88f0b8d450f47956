"""Where an MCP server is, and with which credentials it is reached."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from urllib.parse import urlsplit

from ..engine.errors import ToolsetUnavailable

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True, repr=False)
class Address:
    """Only runs with equal addresses share a connection."""

    url: str = ""
    headers: Pairs = ()
    command: tuple[str, ...] = ()
    env: Pairs = ()
    cwd: str | None = None

    def __str__(self) -> str:
        """The host or the program. The rest of a URL or a command may hold a secret."""
        if self.url:
            return urlsplit(self.url).netloc.rpartition("@")[2]
        return PurePath(self.command[0]).name


def as_headers(values: Mapping[str, object]) -> Pairs:
    pairs = as_pairs(values)
    for name, value in pairs:
        # "Bearer " is what an empty token leaves.
        if _CONTROL.search(value) or value != value.strip():
            raise ToolsetUnavailable(
                f"The header {name} has a control character, or a space at one end."
            )
    return pairs


def as_pairs(values: Mapping[str, object]) -> Pairs:
    return tuple(sorted((name, str(value)) for name, value in values.items()))
