"""Reads what the engine needs to go on with runs that were just claimed."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID

from django.db.models import Q, prefetch_related_objects

from ...db.compiled import compiled_query, instance_from
from ...engine.budget import Budget
from ...engine.definition.registry import registry
from ...engine.errors import DefinitionError
from ...engine.interpreter.run import StoredRun
from ...engine.messages import ChatMessage
from ...engine.state.transcript import EARLIER, Entry
from ...engine.waits import WaitResult
from ...memory.facts import notes_by_conversation
from ...models import Approval, MemoryEntry, Message, Run, Step, Wait
from ...models.message import ENTRY_COLUMNS, entry_from
from ...prompts.pinning import pinned_choices
from .. import queue
from ..approvals.load import decisions_of, open_requests, silenced_among
from .conversation_state import load_states

T = TypeVar("T")


@dataclass(frozen=True)
class Claim:
    run: Run
    stored: StoredRun
    #: False when the run goes on after a pause, a hand-over or a crash.
    is_beginning: bool


def load_claims(run_ids: list[UUID], begun: Collection[UUID], worker: str) -> list[Claim]:
    if not (runs := [instance_from(Run, row) for row in _leased(ids=run_ids, worker=worker)]):
        return []
    prefetch_related_objects([run for run in runs if run.user_id is not None], "user")
    resumed = [run.pk for run in runs if run.position]
    messages = _messages(run_ids=run_ids)
    left = {run.pk: run.left_exchange for run in runs}
    entries = _grouped((row["run_id"], _own_entry(row, left[row["run_id"]])) for row in messages)
    notes = _grouped((row["run_id"], (row["bucket"], row["text"])) for row in _notes(ids=run_ids))
    facts = notes_by_conversation(
        [
            run.conversation_id
            for run in runs
            if run.conversation_id and not (run.pk in begun and _is_first(run))
        ]
    )
    open_steps = (instance_from(Step, row) for row in _open_steps(run_ids=resumed))
    steps = _grouped((step.run_id, step.as_record()) for step in open_steps)
    decided = (instance_from(Approval, row) for row in _decided(run_ids=resumed))
    approvals = _grouped((approval.run_id, approval) for approval in decided)
    waits = _grouped((row["run_id"], row) for row in _ended_waits(run_ids=resumed))
    silenced = silenced_among([run for run in runs if run.pk in approvals])
    requests = open_requests([run for run in runs if not _is_first(run)])
    states = load_states(runs)
    prompts = pinned_choices(runs)
    return [
        Claim(
            run,
            StoredRun(
                run_id=str(run.pk),
                data=run.data,
                budget=Budget(**run.budget) if run.budget else None,
                position=run.position,
                retries=run.retries,
                past=_past_of(run),
                entries=entries[run.pk],
                notes=dict(_grouped(notes[run.pk])),
                facts=facts.get(run.conversation_id, ()) if run.conversation_id else (),
                unfinished_steps=steps[run.pk],
                decisions=decisions_of(run, approvals[run.pk]),
                is_silenced=run.pk in silenced,
                open_requests=requests.get(run.pk, ()),
                follows_crash=run.claims_since_progress > 1,
                wait_results={
                    row["key"]: WaitResult(row["outcome"], row["event__payload"])
                    for row in waits[run.pk]
                },
                left_exchange=run.left_exchange,
                conversation_state=states.get(run.pk),
                prompts=prompts.get(run.pk, {}),
            ),
            is_beginning=run.pk in begun and run.left_at is None,
        )
        for run in runs
    ]


@compiled_query
def _leased(*, ids: Any, worker: Any) -> Any:
    return queue.leased_to(worker).filter(pk__in=ids).order_by("due_at").values()


@compiled_query
def _messages(*, run_ids: Any) -> Any:
    return Message.objects.filter(run_id__in=run_ids).values("run_id", *ENTRY_COLUMNS)


@compiled_query
def _notes(*, ids: Any) -> Any:
    entries = MemoryEntry.objects.filter(run_id__in=ids)
    return entries.order_by("pk").values("run_id", "bucket", "text")


@compiled_query
def _open_steps(*, run_ids: Any) -> Any:
    return Step.objects.filter(run_id__in=run_ids).exclude(status=Step.Status.COMPLETED).values()


@compiled_query
def _decided(*, run_ids: Any) -> Any:
    approvals = Approval.objects.filter(run_id__in=run_ids)
    return approvals.exclude(status=Approval.Status.PENDING).values()


@compiled_query
def _ended_waits(*, run_ids: Any) -> Any:
    ended = Wait.objects.filter(run_id__in=run_ids, outcome__isnull=False)
    return ended.values("run_id", "key", "outcome", "event__payload")


def _own_entry(row: Any, left_exchange: int) -> Entry:
    entry = entry_from(row, is_past=False)
    if left_exchange and row["exchange"] <= left_exchange:
        entry.own_exchange = row["exchange"]
    return entry


def _is_first(run: Run) -> bool:
    # The first arrival takes number 1 and its exchange number 2, so nothing comes before it.
    return run.number == 1 and (run.exchange or 0) <= 2


def _past_of(run: Run) -> list[Entry]:
    return [] if run.conversation_id is None or _is_first(run) else past_of(run)


def _grouped(pairs: Iterable[tuple[Any, T]]) -> defaultdict[Any, list[T]]:
    grouped = defaultdict(list)
    for key, value in pairs:
        grouped[key].append(value)
    return grouped


def past_of(run: Run) -> list[Entry]:
    """Load the history before a run: its summary, if any, and then the latest messages in order."""
    try:
        limit = registry[run.workflow].outline.max_history
    except DefinitionError:
        return []  # The run is about to fail with this error.
    # One row more for the summary, and one to tell whether there are others.
    own = {"own": run.pk} if run.left_exchange else {}
    rows = _newest(limit + 2, conversation=run.conversation_id, before=run.exchange, **own)
    entries = [entry_from(row, is_past=True) for row in rows]
    earlier = [entry for entry in entries if entry.sequence == EARLIER]
    said = [entry for entry in entries if entry.sequence != EARLIER]
    if len(said) > limit:
        earlier.append(Entry(ChatMessage("system"), EARLIER, exchange=said[limit].exchange))
    return earlier + said[:limit][::-1]


@compiled_query
def _newest(limit: int, *, conversation: Any, before: Any, own: Any = None) -> Any:
    rows = Message.objects.in_history().filter(conversation_id=conversation, exchange__lt=before)
    if own is not None:
        rows = rows.filter(Q(run=None) | ~Q(run_id=own))
    return rows.order_by("-exchange", "-sequence").values(*ENTRY_COLUMNS)[:limit]
