"""One attempt at a run: from a stored position to an outcome."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from ..ambient import current_session, current_tenant
from ..budget import Budget, BudgetUsage, Meter
from ..citations import StoredCitation
from ..definition.registry import Registration
from ..definition.shape import LiveShape
from ..definition.workflow import steps_of
from ..errors import Aborted, CannotResume, FatalError, ProviderDown, Suspended
from ..events import StepRecord
from ..messages import ApprovalRequest, ToolCall
from ..state.buckets import Notes
from ..state.cleanups import Cleanups
from ..state.conversation import SharedState
from ..state.host import Host, OutageWatch, RunStore
from ..state.playback import Observations
from ..state.position import Frame, dump_position, load_typed
from ..state.prompts import PromptChoice
from ..state.reply.extras import ReplyExtras
from ..state.run import Attributes, Control, Decision, RunState, Strand, WorkflowState
from ..state.scope import Scope
from ..state.steps.trace import Trace
from ..state.suspects import Suspects, Trials
from ..state.transcript import Entry, History, Transcript
from ..state.unanswered import without_uncited
from ..state.user_code import call_user_code
from ..support.tasks import wait_through_cancellation
from ..support.values import to_json, to_str
from ..waits import PendingWait, WaitResult
from ..wording import Code
from .resume.restore import refusing_misfits, restore_position
from .steps import run_sequence


@dataclass(frozen=True, kw_only=True)
class StoredRun:
    """All that the journal holds of a run. A new run has only its input."""

    run_id: str
    data: Any
    budget: Budget | None
    position: str
    retries: int
    #: The visible end of the conversation before this run, and this run's own messages.
    past: Sequence[Entry]
    entries: Sequence[Entry]
    notes: dict[str, list[str]]
    #: What is remembered about the contact, as notes for the `memory` bucket.
    facts: Sequence[str] = ()
    unfinished_steps: Sequence[StepRecord]
    decisions: Mapping[str, Decision]
    #: Whether its last worker died before the run had made any progress.
    follows_crash: bool = False
    wait_results: Mapping[str, WaitResult] = field(default_factory=dict)
    #: The exchange at whose end it last left its conversation's line, or 0.
    left_exchange: int = 0
    #: Staff came to have the conversation while it waited for approval.
    is_silenced: bool = False
    open_requests: Sequence[ToolCall] = ()
    #: None if it has no conversation, or a workflow that keeps nothing there.
    conversation_state: dict[str, Any] | None = None
    #: By an agent's name.
    prompts: Mapping[str, PromptChoice] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """The run's position, and what has changed since the last snapshot."""

    position: str
    usage: BudgetUsage
    has_progressed: bool
    entries: list[Entry]
    past_kept: list[Entry] | None
    notes: dict[str, list[str]]
    steps: list[dict[str, Any]]
    conversation_state: dict[str, Any] | None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How an attempt ended. "queued" means that any worker may go on with it."""

    status: Literal["completed", "stopped", "aborted", "failed", "waiting", "queued"]
    output: Any = None
    output_json: Any = None
    reply: str = ""
    is_cut: bool = False
    citations: Sequence[StoredCitation] = ()
    extras: ReplyExtras = field(default_factory=ReplyExtras)
    error: BaseException | None = None
    #: As it was given, and in a form whose text can be read on the event loop.
    given_reason: object = None
    abort_reason: str | BaseException | None = None
    stop_reason: str = ""
    awaiting_approval: Sequence[ApprovalRequest] = field(default_factory=tuple)
    waits: Sequence[PendingWait] = ()
    #: With "waiting": its reply is to go out now, and the conversation to go on without it.
    leaves_line: bool = False
    #: With "queued": it is to wait for this provider.
    down: ProviderDown | None = None


class Execution:
    """Restores a run and interprets it. Building one raises if the run cannot be restored."""

    def __init__(
        self,
        registration: Registration,
        stored: StoredRun,
        control: Control,
        host: Host,
        store: RunStore,
        outages: OutageWatch,
        trials: Trials,
    ) -> None:
        self._name, self._workflow = registration.name, registration.workflow
        self._outline = registration.outline
        self._control = control
        self._task: asyncio.Task[None] | None = None
        restored = restore_position(stored.position, self._outline)
        self._root, self._taken = restored.root, restored.taken
        moved = restored.moved(stored.unfinished_steps)
        if moved:
            steps = [moved.get(record.number, record) for record in stored.unfinished_steps]
            stored = replace(stored, unfinished_steps=steps)
        with refusing_misfits():
            self._scope = self._restore(stored, host, store, outages, trials)
        for record in moved.values():
            self._scope.trace.changed(record)
        store.track(self.snapshot)

    def _restore(
        self, stored: StoredRun, host: Host, store: RunStore, outages: OutageWatch, trials: Trials
    ) -> Scope:
        root, workflow, codec = self._root, self._workflow, self._outline.codec
        self._control.stop_requested |= root.values.get("control", {}).get("stop_requested", False)
        root.values["control"] = self._control
        data_class, state_class = workflow.data_class, workflow.workflow_state_class
        conversation = SharedState(None, None)
        if self._outline.uses_conversation_state:
            conversation = root.keep(
                "conversation", partial(SharedState, stored.conversation_state)
            )
        lasting = workflow.conversation_state_class
        run = RunState(
            run_id=stored.run_id,
            owner=(current_tenant(), current_session()),
            data=load_typed(data_class, stored.data) if data_class else stored.data,
            host=host,
            store=store,
            control=self._control,
            notes=Notes.restore(stored.notes, stored.facts),
            attributes=root.keep("attributes", Attributes).values,
            interim_places=root.values.setdefault("interim", []),
            unanswered=root.values.setdefault("unanswered", []),
            conversation=conversation,
            codec=codec,
            retries=stored.retries,
            decisions=stored.decisions,
            wait_results=stored.wait_results,
            is_silenced=stored.is_silenced,
            open_requests=stored.open_requests,
            said_places=root.values.setdefault("said", []),
            why_it_cannot_pause=partial(_why_it_cannot_pause, root),
            note_branch=partial(_note_branch, self._outline.shape, self._taken),
            outages=outages,
            suspects=root.keep("suspects", partial(Suspects, stored.retries)),
            trials=trials,
            is_watched=stored.follows_crash,
            prompts=stored.prompts,
        )
        entries = {entry.sequence: entry for entry in stored.entries}
        transcript = Transcript(entries, left_exchange=stored.left_exchange)
        history = root.keep("history", partial(History, transcript, inherited=stored.past))
        budgets = [budget for budget in (workflow.budget, stored.budget) if budget]
        state = root.keep("state", partial(WorkflowState, state_class)) if state_class else None
        return Scope(
            run=run,
            trace=root.keep(
                "trace",
                lambda last: Trace(run.run_id, host, store, stored.unfinished_steps, last or 0),
            ),
            strand=root.keep("strand", Strand(history, codec).restore),
            meter=root.keep("meter", partial(Meter, budgets, None)),
            cleanups=Cleanups(run.run_id, host),
            workflow_state=state.value if state else None,
            conversation_state=conversation.instance_of(lasting) if lasting else None,
        )

    async def run(self) -> Outcome:
        """Run until the workflow ends or is suspended. Its clean-ups have run by then."""
        with self._scope.entered() as scope:
            task = self._task = asyncio.create_task(self._interpret())
            try:
                with self._control.signal.watch(task.cancel):
                    await asyncio.wait([task])
            finally:
                task.cancel()
                await wait_through_cancellation([task])
                await scope.cleanups.run()
            output_json = await self._output_as_json()
            self._control.ended = True
            scope.strand.history.transcript.close()
            if self._control.signal.aborted:
                return await self._aborted()
        return self._outcome(Suspended() if task.cancelled() else task.exception(), output_json)

    def unanswered(self, outcome: Outcome) -> list[dict[str, str]]:
        notes = list(self._scope.run.unanswered)
        # Only a whole reply shows that a search's hits went unused.
        has_replied = outcome.status == "completed" and outcome.reply and not outcome.is_cut
        return notes if has_replied else without_uncited(notes)

    def observations(self) -> Observations:
        run = self._scope.run
        notes = [note for note in run.notes.read("memory") if note not in run.notes.facts]
        is_changed = run.conversation.has_changed()
        return replace(run.observations, notes=notes, has_changed_state=is_changed)

    def cut_short(self) -> None:
        """Suspend now, in the middle of a turn, as a crash would."""
        if self._task:
            self._task.cancel()

    def snapshot(self) -> Snapshot:
        run, transcript = self._scope.run, self._scope.strand.history.transcript
        fingerprint, steps = self._outline.fingerprint, self._outline.shape.text
        with transcript.lock:  # No message may be stored without the counter that placed it.
            position, _ = dump_position(self._root, fingerprint, steps, self._taken)
            entries, past_kept = transcript.take_changes()
        return Snapshot(
            position=position,
            usage=self._scope.meter.usage(),
            has_progressed=run.has_progressed,
            entries=entries,
            past_kept=past_kept,
            notes=run.notes.take_changes(),
            conversation_state=run.conversation.take_changes(),
            steps=self._scope.trace.take_changes(),
        )

    async def _interpret(self) -> None:
        scope = self._scope
        with scope.step("workflow", self._name, self._root) as node:
            scope.run.suspects.raise_if_guilty()
            async with scope.within_deadline():
                await run_sequence(steps_of(self._workflow), scope, self._root)
            self._control.signal.raise_if_aborted()
            node.output = scope.strand.output

    async def _output_as_json(self) -> Any:
        output = self._scope.strand.output
        try:
            return await self._scope.convert(to_json, output)
        except (Exception, Aborted):
            return f"<{type(output).__name__}>"

    async def _aborted(self) -> Outcome:
        given = readable = self._control.signal.reason
        if not isinstance(readable, str | BaseException | None):
            host = self._scope.run.host
            try:  # On a thread: a model instance's text may query.
                readable = await call_user_code(host, host.offload_hooks, partial(to_str, given))
            except Exception:
                readable = f"<{type(given).__name__}>"
        return Outcome(
            status="aborted", given_reason=given, abort_reason=readable, extras=self._extras()
        )

    def _extras(self) -> ReplyExtras:
        run, transcript = self._scope.run, self._scope.strand.history.transcript
        return ReplyExtras.of(transcript, run.interim_places, run.said_places)

    def _outcome(self, ended_by: BaseException | None, output_json: Any) -> Outcome:
        scope = self._scope
        extras = self._extras()
        so_far = partial(
            Outcome,
            output=scope.strand.output,
            output_json=output_json,
            reply=scope.strand.reply,
            is_cut=scope.strand.is_cut,
            citations=scope.strand.citations,
            extras=extras,
        )
        if ended_by is None and (problem := scope.run.conversation.why_it_cannot_be_stored()):
            ended_by = FatalError(Code.STATE_NOT_STORED(problem=problem))
        if ended_by is None and scope.is_stopping:
            return so_far(status="stopped", stop_reason=scope.meter.spent)
        if ended_by is None:
            return so_far(status="completed")
        if not isinstance(ended_by, Suspended):
            return Outcome(status="failed", error=ended_by, extras=extras)
        # Said now, and not after someone has taken the trouble to approve.
        if problem := scope.run.why_it_cannot_pause():
            return Outcome(status="failed", error=CannotResume(f"The run cannot pause. {problem}"))
        calls = ended_by.awaiting_approval
        # After a stop nobody need be asked: the next attempt tells the model so, and ends.
        is_waiting = not (self._control.draining or self._control.stop_requested)
        # A branch that met an outage must not wait for as long as another sleeps.
        is_waiting &= bool(calls or (ended_by.waits and not ended_by.down))
        status: Any = "waiting" if is_waiting else "queued"
        return so_far(
            status=status,
            awaiting_approval=calls,
            waits=ended_by.waits,
            leaves_line=not ended_by.keeps_place,
            down=ended_by.down,
        )


def _why_it_cannot_pause(root: Frame) -> str:
    return dump_position(root)[1]


def _note_branch(shape: LiveShape, taken: set[int], block: Any, choice: int | None) -> None:
    if (branch := shape.branch_of(block, choice)) is not None:
        taken.add(branch)
