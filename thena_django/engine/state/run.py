"""The live state of a run, by who shares it: all steps, one strand, or one workflow."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ..citations import StoredCitation
from ..messages import ToolCall, TurnInfo
from ..provider import Provider
from ..waits import WaitResult
from .abort_signal import AbortSignal
from .buckets import Notes
from .conversation import SharedState
from .host import Host, OutageWatch, RunStore
from .output_codec import OutputCodec
from .playback import Observations
from .position import dump_typed, load_typed, require_json
from .prompts import PromptChoice
from .suspects import Suspects, Trials
from .transcript import History


@dataclass(frozen=True)
class Decision:
    """The answer to a request for approval."""

    approved: bool
    reason: str = ""
    #: Why it is not approved, if it is not.
    cause: Literal["rejected", "expired", "withdrawn"] = "rejected"
    #: The arguments that staff changed, with their new values.
    changes: Mapping[str, Any] = field(default_factory=dict)
    #: Another run has told the contact, who needs no second message about it.
    is_told: bool = False


@dataclass
class Control:
    """What the run has been asked to do. It is safe to ask from any thread."""

    signal: AbortSignal = field(default_factory=AbortSignal)
    stop_requested: bool = False
    #: The worker is leaving: the run is suspended before its next turn or step.
    draining: bool = False
    ended: bool = False

    def abort(self, reason: object = None) -> bool:
        return not self.ended and self.signal.trigger(reason)

    def stop(self) -> bool:
        if self.ended or self.stop_requested or self.signal.aborted:
            return False
        self.stop_requested = True
        return True

    def as_json(self) -> dict[str, Any]:
        return {"stop_requested": self.stop_requested}


class Attributes:
    """Holds the free attributes of `ctx`."""

    def __init__(self, stored: dict[str, Any] | None) -> None:
        self.values: dict[str, object] = stored or {}

    def as_json(self) -> dict[str, Any]:
        named = list(self.values.items())  # A tool's thread may be adding one.
        return {n: require_json(value, f"ctx.{n}") for n, value in named if not n.startswith("_")}


@dataclass(kw_only=True)
class RunState:
    """What every step of the run shares."""

    run_id: str
    #: Its own tenant and session.
    owner: tuple[str, str]
    data: Any
    host: Host
    store: RunStore
    control: Control
    notes: Notes
    conversation: SharedState
    attributes: dict[str, object]
    #: The places of the messages that say something to the contact beside tool calls.
    interim_places: list[str]
    #: See `state.unanswered`.
    unanswered: list[dict[str, str]]
    codec: OutputCodec
    #: How many times staff have retried the run. A step that failed runs again only after one.
    retries: int
    decisions: Mapping[str, Decision]
    wait_results: Mapping[str, WaitResult]
    #: Staff have the conversation, so no agent that answers the contact asks its model again.
    is_silenced: bool
    #: The calls of the conversation's other runs that staff have yet to decide, or have approved.
    open_requests: Sequence[ToolCall]
    #: The places of the confirmations that an answer to the contact has covered.
    said_places: list[str]
    #: Gives "" if the position can be stored as it is now.
    why_it_cannot_pause: Callable[[], str]
    #: Records a branch that the run took, given as to `LiveShape.branch_of`.
    note_branch: Callable[[Any, int | None], None]
    outages: OutageWatch
    suspects: Suspects
    trials: Trials
    #: Its last worker died. Hooks are then committed as in flight too, in case one was the cause.
    is_watched: bool
    #: By an agent's name.
    prompts: Mapping[str, PromptChoice]
    #: Whether a model call, tool or step has ended since the run was claimed.
    has_progressed: bool = False
    observations: Observations = field(default_factory=Observations)
    #: How often the site's code has read from `ctx` what steps may have changed.
    progress_reads: int = 0
    providers_by_factory: dict[object, Provider | str] = field(default_factory=dict)
    factory_lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def note_progress(self) -> None:
        self.has_progressed = True
        self.store.commit_soon()


@dataclass
class Strand:
    """A series of steps with one history and output: the run, a branch or a sub-workflow."""

    history: History
    codec: OutputCodec
    output: Any = None
    reply: str = ""
    reply_is_cut: bool = False
    citations: Sequence[StoredCitation] = ()
    turn: TurnInfo | None = None
    #: A branch reads its parent's output and turn until it has its own.
    parent: "Strand | None" = None
    #: Its output is its own even if it is None.
    has_output: bool = False

    def set_output(self, output: Any) -> None:
        self.output, self.has_output = output, True

    @property
    def last_output(self) -> Any:
        is_own = self.has_output or self.output is not None
        return self.parent.last_output if self.parent and not is_own else self.output

    @property
    def last_turn(self) -> TurnInfo | None:
        return self.parent.last_turn if self.turn is None and self.parent else self.turn

    @property
    def is_cut(self) -> bool:
        """Whether the site's token limit cut the reply or, with no reply, the last answer."""
        return self.reply_is_cut if self.reply else bool(self.turn and self.turn.is_cut)

    def restore(self, stored: dict[str, Any] | None) -> "Strand":
        if stored:
            self.output, self.reply = self.codec.load(stored["output"]), stored["reply"]
            self.reply_is_cut = stored.get("reply_is_cut", False)
            self.citations = stored.get("citations", ())
            self.turn = TurnInfo(**stored["turn"]) if stored["turn"] else None
            self.has_output = stored.get("has_output", False)
            if stored.get("left", 0) != self.history.transcript.left_exchange:
                self._forget_reply()
        return self

    def _forget_reply(self) -> None:
        """The run has since left its conversation's line, and its reply went out then."""
        self.reply, self.reply_is_cut, self.citations = "", False, ()
        self.turn = self.turn and replace(self.turn, is_cut=False)

    def as_json(self) -> dict[str, Any]:
        # The marks are left out when unset, so that during a deploy a worker of the
        # earlier release can still go on from here.
        turn = self.turn and {k: v for k, v in vars(self.turn).items() if v or k != "is_cut"}
        stored = {"output": self.codec.dump(self.output), "reply": self.reply, "turn": turn}
        marks = {
            "reply_is_cut": self.reply_is_cut,
            "citations": self.citations,
            "has_output": self.has_output,
            "left": self.history.transcript.left_exchange,
        }
        return stored | {name: mark for name, mark in marks.items() if mark}


class WorkflowState:
    """Holds the instance of a workflow's `workflow_state_class`."""

    def __init__(self, cls: type, stored: Any) -> None:
        self.value = cls() if stored is None else load_typed(cls, stored)

    def as_json(self) -> Any:
        return dump_typed(self.value, "ctx.workflow_state")
