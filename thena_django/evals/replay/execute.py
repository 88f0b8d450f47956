"""Runs one recording through the engine, with nothing stored but what it cost."""

import asyncio
from contextlib import nullcontext
from contextvars import Context
from dataclasses import replace
from typing import Any
from uuid import uuid4

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError

from ...engine.ambient import ambient, urgency
from ...engine.budget import Budget
from ...engine.definition.registry import Registration
from ...engine.definition.workflow import name_of
from ...engine.errors import ProviderError
from ...engine.interpreter.run import Execution, Outcome, Snapshot, StoredRun
from ...engine.replaying import replaying
from ...engine.state.host import Offload
from ...engine.state.prompts import PromptChoice
from ...engine.state.run import Control
from ...engine.state.suspects import Trials
from ...engine.support.secrets import summarise_error
from ...engine.support.values import to_json
from ...execution.control import describe_reason
from ...execution.files.input import get_limits
from ...execution.host import get_host
from ...models.run import MAX_PRIORITY
from ...prompts.published import published_choices
from ...runtime.asgiref_internals import has_sync_caller, own_sync_thread
from ...runtime.bridge import CallersThread
from ...runtime.connections import close_connections
from ...runtime.pools import replay_account_pool, replay_code_pool
from .errors import CannotReplay, CeilingReached, ProviderUnavailable
from .host import NoStore, OnCharges, ReplayAccount, ReplayOutages, replay_host
from .messages import calls_in, input_entries, interim_of, past_entries, said_to_contact
from .playback import RecordingPlayback
from .recording import Behaviour, Change, Recording, contact_of
from .refusals import check_phone, check_replayable, find_registration

#: Below that of any run.
LOWEST_URGENCY = (-MAX_PRIORITY - 1, False)


async def replay_once(
    recording: Recording,
    change: Change,
    *,
    control: Control | None = None,
    budget: Budget | None = None,
    registration: Registration | None = None,
    on_charges: OnCharges | None = None,
) -> Behaviour:
    """Do the recording again. Raises CannotReplay, CeilingReached and ProviderUnavailable.

    `registration` is a workflow of our own to run in place of the recording's, and is not checked.
    `on_charges` hears of each model call's cost as the call ends, however the replay does.
    """
    if registration is None:
        check_replayable(recording.workflow, change)
        registration = find_registration(recording.workflow)
    # Beneath sync code there may be a transaction to join, as in a test.
    thread = CallersThread() if has_sync_caller() else None
    replay = _Replay(recording, change, registration, thread, on_charges)
    # A context of its own: no tracer, and no ambient value of the caller's.
    running = replay.run(control or Control(), budget)
    return await asyncio.create_task(running, context=Context())


class _Replay:
    def __init__(
        self,
        recording: Recording,
        change: Change,
        registration: Registration,
        thread: Offload | None,
        on_charges: OnCharges | None,
    ) -> None:
        self._recording, self._change, self._registration = recording, change, registration
        self._own_thread, self._site_thread = (
            thread or replay_account_pool,
            thread or replay_code_pool,
        )
        self._outages, self._has_sync_caller = ReplayOutages(), thread is not None
        self._playback = RecordingPlayback(recording, change)
        self._account = ReplayAccount(
            recording.tenant, recording.workflow, self._own_thread, on_charges
        )

    async def run(self, control: Control, budget: Budget | None) -> Behaviour:
        recording = self._recording
        user, prompts = await self._own_thread(self._load)
        contact = ambient(**contact_of(recording), user=user)
        host = replay_host(self._playback, self._account, self._site_thread)
        urgency.set(LOWEST_URGENCY)
        # Live runs' async ORM calls all share one thread.
        orm_thread = nullcontext() if self._has_sync_caller else own_sync_thread(close_connections)
        with replaying(), contact, get_limits().applied(), orm_thread:
            try:
                stored = self._stored_run(prompts, budget)
                execution = Execution(
                    self._registration, stored, control, host, NoStore(), self._outages, Trials()
                )
            except Exception as error:  # Its data or state may not fit today's classes.
                return Behaviour(status="failed", error=summarise_error(error, host.mask))
            try:
                outcome = await execution.run()
            finally:
                await self._account.flush()
            snapshot = execution.snapshot()
        self._raise_if_no_trial(outcome)
        return self._behaviour(outcome, snapshot, execution.observations().hand_offs)

    def _raise_if_no_trial(self, outcome: Outcome) -> None:
        """Raise for an ending that says nothing of the change."""
        if self._account.refused:
            raise CeilingReached(self._account.refused)
        down = outcome.down or next(iter(self._outages.down.values()), None)
        if down and outcome.status != "aborted":
            raise ProviderUnavailable(down)
        if isinstance(outcome.error, ProviderError) and outcome.error._is_setup_fault:
            raise CannotReplay(outcome.error.summary)

    def _load(self) -> tuple[Any, dict[str, PromptChoice]]:
        recording, change = self._recording, self._change
        check_phone(recording, change, self._registration)
        prompts = {**published_choices(self._registration.name, recording.tenant), **change.prompts}
        for name in map(name_of, self._registration.outline.agents if change.provider else ()):
            prompts[name] = replace(prompts.get(name, PromptChoice()), provider=change.provider)
        return _find_user(recording.user_id), prompts

    def _stored_run(self, prompts: dict[str, PromptChoice], budget: Budget | None) -> StoredRun:
        recording = self._recording
        return StoredRun(
            run_id=str(uuid4()),
            data=to_json(recording.data),  # A copy, as the site's code may change it.
            budget=_tighter(Budget(**recording.budget) if recording.budget else None, budget),
            position="",
            retries=0,
            past=past_entries(recording),
            entries=input_entries(recording),
            notes={"memory": list(recording.notes)},
            facts=recording.facts,
            unfinished_steps=(),
            decisions={},
            open_requests=recording.open_requests,
            conversation_state=to_json(recording.conversation_state),
            prompts=prompts,
        )

    def _behaviour(self, outcome: Outcome, snapshot: Snapshot, hand_offs: list[str]) -> Behaviour:
        sources, usage = self._playback.sources, snapshot.usage
        error = outcome.stop_reason or describe_reason(outcome.abort_reason)
        return Behaviour(
            status=outcome.status,
            reply="\n\n".join(filter(None, [*self._playback.replies, outcome.reply])),
            interim=interim_of(said_to_contact(snapshot.entries)),
            output=outcome.output_json,
            calls=tuple(
                replace(
                    call, source=sources.get(asked.id, "not_made"), hands_off=asked.id in hand_offs
                )
                for asked, call in calls_in(snapshot.entries)
            ),
            hands_off=bool(hand_offs),
            error=str(summarise_error(outcome.error, get_host().mask) if outcome.error else error),
            tokens=usage.tokens,
            cost_usd=None if usage.unpriced_calls else usage.cost_usd,
            seconds=usage.elapsed,
        )


def _find_user(user_id: str) -> Any:
    try:
        return get_user_model()._default_manager.filter(pk=user_id).first() if user_id else None
    except (ValueError, ValidationError):  # The case is from a site with another kind of key.
        return None


def _tighter(recorded: Budget | None, given: Budget | None) -> Budget | None:
    if not (recorded and given):
        return recorded or given
    one, other = recorded.limits(), given.limits()
    both = {name: min(one[name], other[name]) for name in one.keys() & other.keys()}
    return replace(recorded, **other | one | both)
