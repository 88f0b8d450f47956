"""Which messages to leave out when a server's content filter refuses a history.

The server does not say which message it minds.
"""

from collections.abc import Sequence
from itertools import takewhile

from ..state.transcript import Entry


def with_less_past(entries: Sequence[Entry]) -> list[Entry]:
    """The entries without the likeliest of the earlier runs. This run's own always stay."""
    past = sorted({entry.exchange for entry in entries if entry.exchange is not None})
    # A message that was refused when it came has had no answer.
    answered = {entry.exchange for entry in entries if _is_answer(entry)}.intersection(past)
    kept = answered if len(answered) < len(past) else set(past[len(past) - len(past) // 4 :])
    return [entry for entry in entries if entry.exchange is None or entry.exchange in kept]


def newest_input(entries: Sequence[Entry]) -> list[Entry]:
    """What this run has added since a model last took its history."""
    own = [entry for entry in entries if entry.exchange is None]
    newest = list(takewhile(lambda entry: entry.message.role != "assistant", reversed(own)))
    return newest or [entry for entry in own if entry.message.role == "user"]


def _is_answer(entry: Entry) -> bool:
    return entry.message.role == "assistant" and not entry.message.tool_calls
