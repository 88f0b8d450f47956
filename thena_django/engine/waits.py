"""What a suspended run waits for, and how each wait ended."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

WaitOutcome = Literal["event", "time", "woken"]


@dataclass(frozen=True)
class PendingWait:
    """A sleep, or a wait for an event."""

    #: Unique in the run, and the same after a resume.
    key: str
    #: The event's name; "" for a sleep.
    event: str
    until: datetime | None

    def as_json(self) -> dict[str, Any]:
        return {"event": self.event or None, "until": self.until and self.until.isoformat()}


@dataclass(frozen=True)
class WaitResult:
    outcome: WaitOutcome
    payload: Any = None
