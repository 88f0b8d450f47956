"""Whether a reply holds a text, and whether a call has some arguments."""

import unicodedata
from typing import Any

from ...messaging.agent_content import offer_choices
from ..replay.recording import Behaviour

_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_NO_EMPHASIS = str.maketrans("", "", "*_~`")


def texts_for_contact(behaviour: Behaviour) -> list[str]:
    """List all that the contact would read: interim texts, the reply and the options under it."""
    offers = [c.arguments.get("options") for c in behaviour.calls if c.name == offer_choices.name]
    # A run's later choices replace its earlier ones.
    options = offers[-1] if offers and isinstance(offers[-1], list) else []
    return [text for text in (*behaviour.interim, behaviour.reply, *map(str, options)) if text]


def has_text(message: str, wanted: str) -> bool:
    """Look for `wanted` as a reader would, who sees "full **refund**" as "full refund"."""
    plain = _fold(wanted.translate(_NO_EMPHASIS))
    if plain and plain in _fold(message.translate(_NO_EMPHASIS)):
        return True
    return _fold(wanted) in _fold(message)


def _fold(text: str) -> str:
    # Composed at the end, or "cafe" would be found in "café".
    folded = unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())
    return " ".join(folded.translate(_STRAIGHT_QUOTES).split())


def has_values(given: Any, wanted: Any) -> bool:
    """Compare JSON values. At any depth, an object in `given` may have further keys."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(
            key in given and has_values(given[key], value) for key, value in wanted.items()
        )
    if isinstance(wanted, list):
        is_as_long = isinstance(given, list) and len(given) == len(wanted)
        return is_as_long and all(map(has_values, given, wanted))
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)
