"""One claim on a run, from restoring it to letting it go."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from django.dispatch import Signal

from ...engine.ambient import urgency
from ...engine.definition.registry import find_workflow
from ...engine.errors import ProviderDown
from ...engine.events import ExecutionEvent
from ...engine.interpreter.run import Execution, Outcome
from ...engine.state.host import Host, Listener, Offload
from ...engine.state.position import NotJson
from ...engine.state.run import Control
from ...engine.state.steps.trace import tell_listeners
from ...engine.state.suspects import Trials
from ...engine.support.secrets import format_traceback, locate_error, mask_secrets, summarise_error
from ...engine.support.values import find_non_json, to_json
from ...models import RunSetup, Status
from ...outbox.formatting import formatted_ahead
from ...runtime.bridge import call_unawaited
from ...runtime.pools import start_receiver_pool, tool_pool
from ...telemetry.attempts import observe_attempt
from .. import signals
from ..account import RunAccount
from ..control import describe_reason
from ..events import finished_event, started_event, waiting_event
from ..files.input import get_limits
from ..files.load import load_files
from ..host import get_host
from ..journal.group_commit import GroupCommitter, RunJournal
from ..journal.load import Claim
from ..journal.write import Ending, Receipt
from ..outages.circuits import RunOutages
from ..outages.parking import Parking
from ..record import store_late_confirmation, store_late_result
from ..replay_data.capture import Capture, Captured
from ..replay_data.setups import store_setup

T = TypeVar("T")
#: Is given the call that sends a signal. The attempt waits only if this returns an awaitable.
SendAtEnd = Callable[[Callable[[], None]], Awaitable[None] | None]

logger = logging.getLogger("thena_django")


class Attempt:
    """One claim's execution of a run.

    When `execute` returns, `run` is as it was stored, unless the lease was lost.
    """

    def __init__(
        self,
        claim: Claim,
        committer: GroupCommitter,
        outages: RunOutages,
        trials: Trials,
        callers_thread: Offload | None = None,
        listeners: Sequence[Listener] = (),
        send_at_end: SendAtEnd = call_unawaited,
    ) -> None:
        self.run = claim.run
        self.run_id = claim.stored.run_id
        self.control = Control()
        self.journal = RunJournal(committer, claim.run, self.control)
        self.outcome: Outcome | None = None
        self.is_lost = False
        self._claim = claim
        self._account = RunAccount(claim.run, committer.ledger, callers_thread)
        self._outages = outages
        self._trials = trials
        self._callers_thread = callers_thread
        self._listeners = listeners
        self._send_at_end = send_at_end
        self._host: Host | None = None
        self._execution: Execution | None = None
        self._log = logging.LoggerAdapter(logger, {"run_id": claim.stored.run_id})

    async def execute(self) -> None:
        urgency.set((self.run.priority, self.run.is_awaited))  # The task's context is its own.
        observing = observe_attempt(self.run, self._claim.stored)
        with self.run.ambient(), get_limits().applied(), observing as observer:
            capture = Capture(self.run, self._claim.stored)
            outcome = self.outcome = await self._interpret()
            self._outages.conclude()
            unanswered = self._execution.unanswered(outcome) if self._execution else []
            captured = self._conclude(capture)
            ending = replace(
                self._ending_of(outcome), unanswered=unanswered, replay_columns=captured.columns
            )
            receipt = await self._finish(ending)
            self.is_lost = receipt.state == "lost"
            if observer:
                observer.conclude(outcome, None if self.is_lost else receipt.applied_to(self.run))
            if self.is_lost:
                self._log.warning("Run %s was taken from this worker.", self.run.pk)
                await self._account.flush()
            else:
                await self._announce_ending(outcome, receipt)
                if captured.setup and self.run.setup_digest:
                    setup = RunSetup(self.run.setup_digest, captured.setup, self.run.pk)
                    await store_setup(setup, self._callers_thread)
        # Each leads back here, and a cycle would leave the whole run to the garbage collector.
        self._host = self._execution = None

    def apply_request(self, *, abort: bool, reason: str) -> None:
        """Pass on an abort or a stop that was written to the row."""
        if abort:
            self.control.abort(reason or None)
        else:
            self.control.stop()

    def cut_short(self) -> None:
        if self._execution:
            self._execution.cut_short()

    async def _interpret(self) -> Outcome:
        run = self.run
        if run.abort_requested_at or run.stop_requested_at:
            self.apply_request(abort=run.abort_requested_at is not None, reason=run.abort_reason)
        try:
            host = self._host = self._build_host()
            if self._claim.is_beginning:
                self._emit(started_event(run))
                await self._send(signals.run_started, start_receiver_pool)
            await load_files(run, self._claim.stored, self.control.signal, self._callers_thread)
            self._execution = Execution(
                *(find_workflow(run.workflow), self._claim.stored, self.control, host),
                *(self.journal, self._outages, self._trials),
            )
        except Exception as error:
            self.control.ended = True
            return Outcome(status="failed", error=error)
        return await self._execution.run()

    def _conclude(self, capture: Capture) -> Captured:
        try:
            return (
                capture.conclude(self._execution.observations()) if self._execution else Captured()
            )
        except Exception as error:  # It reads the site's values, and no run may fail for a replay.
            self._log.warning(
                "Run %s stores no data for replays: %s", self.run.pk, locate_error(error)
            )
            return Captured({"replay_data": {"is_partial": True}})

    def _build_host(self) -> Host:
        host = get_host()
        if thread := self._callers_thread:
            late = partial(store_late_result, callers_thread=thread)
            host = replace(host, offload_work=thread, offload_hooks=thread, is_atomic=True)
            confirm = partial(store_late_confirmation, callers_thread=thread)
            host = replace(host, account=self._account)
            host = replace(host, store_late_result=late, store_late_confirmation=confirm)
        else:
            host = replace(host, offload_work=self._call_while_leased, account=self._account)
        if self._listeners:
            host = replace(host, listeners=[*host.listeners, *self._listeners])
        return host

    def _call_while_leased(self, function: Callable[[], T], /) -> Awaitable[T]:
        """Call a tool on its pool, first renewing a lease that has gone stale.

        A tool may queue for a thread, or freeze, until another worker has taken the run.
        """
        loop = asyncio.get_running_loop()

        def if_still_leased() -> T:
            if not self.journal.has_fresh_lease:
                asyncio.run_coroutine_threadsafe(self.journal.commit(), loop).result()
            return function()

        return tool_pool(if_still_leased)

    async def _finish(self, ending: Ending) -> Receipt:
        # A caller's transaction holds this run alone, and on the caller's own thread.
        session_id = "" if self._callers_thread or not self._host else self.run.session_id
        async with formatted_ahead(session_id, ending.reply, ending.citations or (), ending.extras):
            return await self.journal.finish(ending)

    def _ending_of(self, outcome: Outcome) -> Ending:
        if error := outcome.error:
            mask = self._host.mask if self._host else mask_secrets
            self._log.error("Run %s failed: %s", self.run.pk, locate_error(error))
            return Ending(
                status=outcome.status,
                error=summarise_error(error, mask),
                traceback=format_traceback(error, mask),
                extras=outcome.extras,
            )
        return Ending(
            status=outcome.status,
            output=outcome.output_json,
            typed_output=self._typed(outcome.output),
            reply=outcome.reply,
            is_cut=outcome.is_cut,
            citations=list(outcome.citations) or None,
            extras=outcome.extras,
            abort_reason=describe_reason(outcome.abort_reason),
            stop_reason=outcome.stop_reason,
            awaiting_approval=outcome.awaiting_approval,
            waits=outcome.waits,
            leaves_line=outcome.leaves_line,
            parking=self._parking(outcome.down) if outcome.down else None,
        )

    def _parking(self, down: ProviderDown) -> Parking:
        since = self.run.parked_at if self._outages.parked_on else None
        return Parking(down, self._outages.patience, since)

    def _typed(self, output: object) -> object:
        if find_non_json(output, ""):
            with suppress(NotJson):
                return to_json(find_workflow(self.run.workflow).outline.codec.dump(output))
        return None

    async def _announce_ending(self, outcome: Outcome, receipt: Receipt) -> None:
        self.run = receipt.applied_to(self.run)
        self._log.info("Run %s of %s is %s.", self.run.pk, self.run.workflow, self.run.status)
        if self.run.status == Status.WAITING:
            approvals = [
                {"call_id": call.id, "tool": call.name, "arguments": call.arguments}
                for call in outcome.awaiting_approval
            ]
            self._emit(waiting_event(self.run, approvals, outcome.waits))
        if receipt.has_left_line:
            await self._send(signals.run_waiting, self._send_at_end, reply=self.run.reply)
        if receipt.new_approvals:
            await self._send(signals.approval_requested, self._send_at_end, receipt.new_approvals)
        if self.run.is_finished:
            self._emit(finished_event(self.run))
            await self._send(signals.run_finished, self._send_at_end)

    def _emit(self, event: ExecutionEvent) -> None:
        if self._host:
            tell_listeners(self._host, event)

    async def _send(
        self, signal: Signal, by: SendAtEnd, call_ids: tuple[str, ...] = (), **arguments: object
    ) -> None:
        if self._host and signal.has_listeners(type(self.run)):
            send = partial(signals.send_for_run, signal, self.run.pk, call_ids, **arguments)
            if sending := (self._callers_thread or by)(send):
                await sending
