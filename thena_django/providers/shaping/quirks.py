"""The ways in which a request can be reshaped, and which of them each server has needed."""

import time
from collections.abc import Hashable
from enum import StrEnum, auto

#: A server may be replaced or mended, so what it needed is found out anew after this long.
REMEMBER_SECONDS = 60 * 60
MAX_REMEMBERED = 2_000


class Quirk(StrEnum):
    """One way to reshape a request. Staff see its value under `adapted` in the call's step."""

    RESPONSES_API = auto()
    MAX_COMPLETION_TOKENS = auto()
    NO_INCLUDE = auto()
    NO_CACHE_MARKS = auto()
    STRICT_SCHEMA = auto()
    NO_SCHEMA = auto()

    ALTERNATING_ROLES = auto()
    NO_SYSTEM_ROLE = auto()
    PLAIN_NAMES = auto()
    PLAIN_IDS = auto()
    SHORT_IDS = auto()
    NINE_CHARACTER_IDS = auto()
    CALLS_AS_TEXT = auto()

    REASONING_ON_EVERY_ANSWER = auto()
    SIGNATURE_ON_EVERY_CALL = auto()
    NO_OLD_REASONING = auto()
    NO_REASONING = auto()
    NO_CALL_FIELDS = auto()
    NO_THINKING = auto()

    FILES_AFTER_RESULTS = auto()
    NO_OLD_FILES = auto()
    NO_DOCUMENTS = auto()
    NO_IMAGES = auto()


Quirks = frozenset[Quirk]

# For the process and not for a provider, which a factory may build anew for each run.
_remembered: dict[Hashable, tuple[float, Quirks]] = {}


def recall(key: Hashable) -> Quirks:
    until, quirks = _remembered.get(key, (0.0, frozenset()))
    return quirks if time.monotonic() < until else frozenset()


def remember(key: Hashable, quirks: Quirks) -> None:
    if len(_remembered) >= MAX_REMEMBERED:
        forget_all()
    _remembered[key] = time.monotonic() + REMEMBER_SECONDS, quirks


def forget_all() -> None:
    _remembered.clear()
