"""What a run has for the contact beside its reply. Whoever ends the run decides what is sent."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ...citations import StoredCitation, marker_of
from ...messages import ChatMessage
from ..files import Part, by_kind
from ..transcript import History, Transcript, sequence_of
from .citable import CITABLE

#: Under a call's result, and after every message of a sub-workflow that the call ran.
_UNDER_A_RESULT = 999_999


@dataclass
class Attached:
    """What one tool call or function step attaches to the reply."""

    #: JSON, which becomes `Entry.rich`.
    rich: dict[str, Any] = field(default_factory=dict)
    files: list[Part] = field(default_factory=list)
    #: The sources that answers may cite from now on, by id.
    citable: dict[str, StoredCitation] = field(default_factory=dict)

    @property
    def for_result(self) -> dict[str, Any] | None:
        """The `Entry.rich` of a tool's result."""
        return {CITABLE: dict(self.citable)} if self.citable else None

    def store(self, history: History, result_place: str = "") -> None:
        """Add it as a message that nobody sees yet.

        Call it with no `await` after the step's end, so that one commit stores both or neither.
        """
        if self.rich:
            place = sequence_of(_UNDER_A_RESULT, result_place) if result_place else None
            message = ChatMessage("assistant", **by_kind(self.files))
            history.add(message, place, internal=True, hidden=True, rich=self.rich)
        if self.citable and not result_place:  # A function step has no result to hold them.
            lines = (f"{marker_of(id)} {each['title']}" for id, each in self.citable.items())
            message = ChatMessage("system", "\n".join(lines))
            history.add(message, internal=True, hidden=True, rich=self.for_result)


@dataclass(frozen=True)
class InterimText:
    """What an agent wrote to the contact beside its tool calls."""

    #: Its message's `sequence`.
    place: str
    text: str
    #: One of those calls failed, so the text may promise what did not happen.
    is_doubtful: bool


@dataclass(frozen=True)
class ReplyExtras:
    """A run's interim texts and confirmations, and whether any of its steps attached something."""

    interim: tuple[InterimText, ...] = ()
    has_attached: bool = False
    confirmations: tuple[str, ...] = ()
    #: The places of the confirmations that an answer has covered.
    said: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, transcript: Transcript, interim_places: Iterable[str], said_places: Iterable[str]
    ) -> "ReplyExtras":
        with transcript.lock:
            # What came before a wait went out then.
            entries = {p: e for p, e in transcript.entries.items() if e.own_exchange is None}
            confirmations = tuple(
                e.message.content for e in transcript.entries.values() if e.confirmation
            )
        done = {e.message.tool_call_id for e in entries.values() if not e.message.is_error}
        said = {place: entries[place].message for place in interim_places if place in entries}
        interim = (
            InterimText(place, message.content, any(c.id not in done for c in message.tool_calls))
            for place, message in sorted(said.items())
        )
        has_attached = any(
            e.rich and e.hidden and e.message.role == "assistant" for e in entries.values()
        )
        return cls(tuple(interim), has_attached, confirmations, tuple(said_places))
