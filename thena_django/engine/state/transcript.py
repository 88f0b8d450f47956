"""A run's messages, and the view of them that each branch or sub-workflow has.

A message's place is a *sequence*: fixed-width numbers joined by dots. Places are reserved in the
order that the workflow declares, before the work that fills them begins, so concurrent tools and
branches can each store a message once, at once, and still sort correctly. A branch numbers its
messages under its own place: 000002.000001 comes after 000002 and before 000003.
"""

import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..messages import ChatMessage
from ..support.values import in_jsonb_order

#: The last place of an exchange. An entry there stands for that exchange and all before it: it is
#: their summary or, with no text, a mark that they were not loaded.
EARLIER = "999999"
#: The place before it, for what the contact is told when the run gave no reply. Release 0.1.0 put
#: those at EARLIER; they are hidden from the history, so none is taken for a summary.
AFTER_THE_RUN = "999998"
#: The place before that, for notes to later runs on how this one ended.
CLOSING_NOTE = "999997"
#: How the place ends of a result that only says that its call is still waiting. No reserved
#: place is zero.
PLACEHOLDER_END = ".000000"


def sequence_of(number: int, parent: str = "") -> str:
    return f"{parent}.{number:06d}" if parent else f"{number:06d}"


def placeholder_place(request: str, number: int) -> str:
    """The place, right after the message that made it, of a waiting call's placeholder."""
    return sequence_of(number, request + PLACEHOLDER_END) + PLACEHOLDER_END


@dataclass(eq=False)
class Entry:
    """A message with its place and what the engine knows about it."""

    message: ChatMessage
    sequence: str
    #: The earlier exchange of the conversation that it belongs to; None in this run.
    exchange: int | None = None
    #: In this run, the exchange that holds it, if the run has left the line since.
    own_exchange: int | None = None
    #: The place of the sub-workflow whose private history holds it; "" for the conversation.
    lane: str = ""
    #: Working notes: the contact never sees them, nor do later runs.
    internal: bool = False
    #: Its text is not for the contact, but later runs need the tool calls that are beside it.
    unsaid: bool = False
    #: Put there by the workflow's code, not said by anyone.
    injected: bool = False
    partial: bool = False
    hidden: bool = False
    #: Ended by the site's own token limit. Unlike a partial one, it stays in the history.
    cut: bool = False
    #: A server's content filter refused it, so later runs leave it out.
    refused: bool = False
    #: The journal has its files, so a change to its flags does not write them again.
    has_stored_files: bool = False
    #: A tool left it for the contact. See `state.confirmations`.
    confirmation: bool = False
    #: What it carries beside its text: things for the contact, or sources that may be cited.
    rich: dict[str, Any] | None = None

    @property
    def key(self) -> str:
        return f"{self.exchange or ''}:{self.sequence}"

    @property
    def order(self) -> tuple[float, str]:
        """Sorts it as the conversation went."""
        return self.exchange or self.own_exchange or math.inf, self.sequence


@dataclass
class Transcript:
    """Every message of one run, and which of them the journal has yet to store."""

    entries: dict[str, Entry] = field(default_factory=dict)
    unsaved: dict[str, Entry] = field(default_factory=dict)
    #: The exchange at whose end the run last left its conversation's line, or 0.
    left_exchange: int = 0
    #: Set when the history is replaced: of the earlier runs' messages, only these stay visible.
    past_kept: list[Entry] | None = None
    #: The attempt is over, so no later snapshot would store what a tool's thread adds.
    is_closed: bool = False
    #: Tools append from their own threads.
    lock: threading.RLock = field(default_factory=threading.RLock)

    def close(self) -> None:
        with self.lock:
            self.is_closed = True

    def save(self, entry: Entry) -> None:
        with self.lock:
            self.entries[entry.sequence] = self.unsaved[entry.sequence] = entry

    def take_changes(self) -> tuple[list[Entry], list[Entry] | None]:
        with self.lock:
            changes = list(self.unsaved.values()), self.past_kept
            self.unsaved, self.past_kept = {}, None
        return changes


class History:
    """One strand's view of the messages: those that it began with, then its own."""

    def __init__(
        self,
        transcript: Transcript,
        stored: dict[str, Any] | None,
        *,
        inherited: Sequence[Entry] = (),
        place: str = "",
        lane: str = "",
    ) -> None:
        stored = stored or {}
        self.transcript = transcript
        self._place = place
        self._lane = lane
        self._left_out: set[str] = set(stored.get("left_out", ()))
        self._inherited = [
            e for e in inherited if e.sequence != EARLIER and e.key not in self._left_out
        ]
        #: What stands for the exchanges that come before `entries()`, or before some of them.
        self.earlier = [] if self._left_out else [e for e in inherited if e.sequence == EARLIER]
        # The run's own input is stored before the run begins, and holds the first places.
        self._last: int = stored.get("last", 0 if place else len(transcript.entries))

    def entries(self) -> list[Entry]:
        prefix = f"{self._place}." if self._place else ""
        with self.transcript.lock:
            own = [
                entry
                for sequence, entry in self.transcript.entries.items()
                if sequence.startswith(prefix)
                and entry.lane == self._lane
                and not (entry.hidden or entry.partial)
            ]
        if self.transcript.left_exchange:  # Others may have spoken between its own messages.
            return sorted(self._inherited + own, key=lambda entry: entry.order)
        return self._inherited + sorted(own, key=lambda entry: entry.sequence)

    def with_whole_run(self) -> list[Entry]:
        """What it began with, and every message of the run, in no order."""
        with self.transcript.lock:
            return [*self._inherited, *self.transcript.entries.values()]

    def reserve(self, count: int) -> list[str]:
        with self.transcript.lock:
            first, self._last = self._last + 1, self._last + count
        return [sequence_of(first + offset, self._place) for offset in range(count)]

    def add(self, message: ChatMessage, place: str | None = None, **flags: Any) -> Entry:
        if message.tool_calls:
            message = _as_read_back(message)
        with self.transcript.lock:
            entry = Entry(message, place or self.reserve(1)[0], lane=self._lane, **flags)
            self.transcript.save(entry)
        return entry

    def replace(self, messages: Iterable[ChatMessage]) -> None:
        """Make `messages` the view. Those already here in that order are not stored again."""
        with self.transcript.lock:
            current, wanted = self.entries(), list(messages)
            kept = _match_in_order(current, wanted)
            dropped = set(current) - set(kept)
            left_out = dropped.intersection(self._inherited)
            self._inherited = [entry for entry in self._inherited if entry not in left_out]
            if self._place:  # A branch may not change what the others see.
                self._left_out.update(entry.key for entry in (*left_out, *self.earlier))
            else:
                self.transcript.past_kept = list(self._inherited)
            self.earlier = []  # A summary may tell of what has just been hidden.
            for entry in dropped - left_out:
                entry.hidden = True
                self.transcript.save(entry)
            for message in wanted[len(kept) :]:
                self.add(message, injected=True)

    def mark_refused(self, entries: Iterable[Entry], is_refused: bool) -> None:
        for entry in entries:
            if entry.refused != is_refused:
                entry.refused = is_refused
                self.transcript.save(entry)

    def branch(self, place: str, block_start: str, stored: dict[str, Any] | None) -> "History":
        """A view frozen where a parallel block began."""
        before = [e for e in self.entries() if e.exchange is not None or e.sequence < block_start]
        before += self.earlier
        return History(self.transcript, stored, inherited=before, place=place, lane=self._lane)

    def private(self, place: str, stored: dict[str, Any] | None) -> "History":
        """A sub-workflow's history, which starts empty and never joins this one."""
        return History(self.transcript, stored, place=place, lane=place)

    def as_json(self) -> dict[str, Any]:
        return {"last": self._last, "left_out": sorted(self._left_out)}


def _as_read_back(message: ChatMessage) -> ChatMessage:
    """Order the calls' arguments as the database will return them.

    Were storage to reorder them, the next run would miss the provider's cache.
    """
    calls = [replace(each, arguments=in_jsonb_order(each.arguments)) for each in message.tool_calls]
    return replace(message, tool_calls=tuple(calls))


def _match_in_order(current: list[Entry], wanted: list[ChatMessage]) -> list[Entry]:
    """The entries that hold the longest start of `wanted`."""
    # A message that was read from the history is matched to its own entry, not to an equal one.
    known = {id(entry.message) for entry in current}
    remaining, kept = iter(current), []
    for message in wanted:
        for entry in remaining:
            if entry.message is message or (id(message) not in known and entry.message == message):
                kept.append(entry)
                break
        else:
            break
    return kept
