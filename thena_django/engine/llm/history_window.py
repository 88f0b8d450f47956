"""Cuts a history to an agent's bounds, at places that stay the same from run to run.

A provider's cache holds a request's beginning, so a cut that moved with every turn would have the
whole history paid for again each time. The bounds leave a range of turns to cut at, and the cut
goes to the roundest number in it: 64 before 48, and 48 before 52. That one stays the roundest for
many turns. It needs nothing stored, and nothing from further back than the range.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..definition.agent import Bounds
from ..messages import ChatMessage

#: A cut keeps at least this share of what the bounds allow, where whole turns make that possible.
LEAST_KEPT = 1 / 2
#: A long tool result stays whole for at most so many messages, and at least a quarter as many.
RECENT_MESSAGES = 48
#: The share of the bound on length that earlier turns' results may take by staying whole.
WHOLE_RESULTS = 1 / 4
SHORTENED = "\n[The rest of this old result is left out.]"


@dataclass(frozen=True)
class Turn:
    """A message and, if it calls tools, their results: kept or cut as one."""

    messages: list[ChatMessage]
    #: Its exchange or, in this run, its index. No cut parts turns with the same number.
    number: int
    is_from_user: bool
    #: Where in the conversation it was said.
    exchange: float = math.inf
    #: For another agent's turn, which is told in one message: that, with its results shortened.
    brief: ChatMessage | None = None


def length_of(message: ChatMessage) -> int:
    calls = message.tool_calls
    return len(message.content) + (sum(len(str(c.arguments)) for c in calls) if calls else 0)


class WindowSizer:
    """Chooses how many of the latest `turns` fit in a request.

    The `fixed` messages stay whatever is cut, and count towards the bounds.

    `unread` is the number of the latest turn that was not loaded, if there are any.
    """

    def __init__(
        self,
        turns: Sequence[Turn],
        fixed: Sequence[ChatMessage],
        bounds: Bounds,
        unread: int | None = None,
    ) -> None:
        self._turns, self._bounds, self._unread = turns, bounds, unread
        self._room = bounds.length * WHOLE_RESULTS
        self._fixed = self._add((0, 0, 0), fixed)
        self._ends = list(self._measure())

    @property
    def has_room(self) -> bool:
        """Whether the fixed messages alone are within the bounds."""
        return self._load(*self._fixed) <= 1

    def loads(self) -> list[tuple[int, float]]:
        """For each number, latest first: the share of the bounds taken from there to the end."""
        return [(number, self._load(*size)) for number, size in self._ends]

    def cut(self) -> tuple[list[Turn], bool]:
        """The turns that fit, with old results shortened, and whether any are left out."""
        first = _steady_start(self.loads(), LEAST_KEPT, self._unread)
        ages = [
            (number, max(count / RECENT_MESSAGES, _share(spare, self._room)))
            for number, (count, _, spare) in self._ends
        ]
        first_whole = _steady_start(ages, 1 / 4, self._unread)
        kept = [
            turn if turn.number >= first_whole else self._shortened(turn)
            for turn in self._turns
            if turn.number >= first
        ]
        return kept, first > 0

    def _measure(self) -> Iterator[tuple[int, tuple[int, int, int]]]:
        size, turns = self._fixed, self._turns
        for index in reversed(range(len(turns))):
            if brief := turns[index].brief:
                count, length, spare = self._add(size, [brief])
                size = count, length, spare + length_of(turns[index].messages[0]) - length_of(brief)
            else:
                size = self._add(size, turns[index].messages)
            if not index or turns[index - 1].number != turns[index].number:
                yield turns[index].number, size

    def _add(
        self, size: tuple[int, int, int], messages: Sequence[ChatMessage]
    ) -> tuple[int, int, int]:
        """Add messages to a size: a count, characters once shortened, and characters so spared."""
        count, length, spare = size
        for message in messages:
            spared = self._spared(message)
            length, spare = length + length_of(message) - spared, spare + spared
        return count + len(messages), length, spare

    def _load(self, count: int, length: int, spare: int) -> float:
        # The most that whole results may take, and not what they take now: were the load to
        # fall each time that some are shortened, the cut would move back and forth.
        whole = max(self._fixed[2], min(spare, self._room))
        return max(
            _share(count, self._bounds.messages), _share(length + whole, self._bounds.length)
        )

    def _spared(self, message: ChatMessage) -> int:
        return _spared(message, self._bounds.old_result_length)

    def _shortened(self, turn: Turn) -> Turn:
        if turn.brief:
            return replace(turn, messages=[turn.brief])
        if not any(map(self._spared, turn.messages)):
            return turn
        return replace(turn, messages=shortened(turn.messages, self._bounds.old_result_length))


def shortened(messages: Sequence[ChatMessage], length: int) -> list[ChatMessage]:
    """The messages, with `length` characters left of each long tool result."""
    return [
        replace(each, content=each.content[:length] + SHORTENED) if _spared(each, length) else each
        for each in messages
    ]


def _spared(message: ChatMessage, length: int) -> int:
    return max(0, len(message.content) - length - len(SHORTENED)) if message.role == "tool" else 0


def _share(used: float, allowed: float) -> float:
    return used / allowed if allowed else 2.0 * bool(used)


def _steady_start(loads: Sequence[tuple[int, float]], least: float, unread: int | None) -> int:
    """The roundest number from which on the load is between `least` and 1; 0 if all of it fits."""
    too_early = next((number for number, load in loads if load > 1), unread)
    if too_early is None:
        return 0
    latest = next((number for number, load in loads if load >= least), too_early)
    if latest <= too_early:
        return too_early + 1
    zeros = (too_early ^ latest).bit_length() - 1
    return latest >> zeros << zeros
