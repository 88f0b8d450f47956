"""Builds the recording of a stored run: what it had then, as far as that is still known."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import takewhile
from typing import Any

from django.db.models import Q

from ...db.clock import as_aware
from ...engine.definition.agent import declared_tools, toolsets_of
from ...engine.definition.outline import Outline
from ...engine.definition.workflow import name_of
from ...engine.messages import ToolCall
from ...engine.state.transcript import Entry
from ...engine.waits import WaitOutcome
from ...engine.wording import Code
from ...execution.replay_data.capture import state_digest
from ...memory.facts import notes_at
from ...models import Approval, ConversationState, Event, MemoryEntry, Run, RunSetup, Status
from ...models.message import ENTRY_COLUMNS, entry_from
from .errors import CannotReplay
from .history import history_of, load_files
from .messages import as_recorded
from .original import behaviour_of
from .recording import RecordedOffer, RecordedWait, Recording, from_json
from .refusals import find_registration
from .site_code import reads_the_present

#: Of a run's own messages: how many, and their characters.
MAX_MESSAGES, MAX_RUN_LENGTH = 2_000, 2_000_000
#: How many later runs are searched for the conversation's state as it was.
MAX_LATER_RUNS = 50

Data = Mapping[str, Any] | None


def recording_of(run: Run) -> Recording:
    """Raises CannotReplay for a run that has not ended, never began, or is too large."""
    if not run.is_finished:
        raise CannotReplay(Code.REPLAY_RUN_UNFINISHED())
    outline = find_registration(run.workflow).outline
    entries = _own_entries(run)
    inputs = _inputs(run, entries)
    if not (run.started_at and inputs and (exchange := inputs[0].own_exchange)):
        raise CannotReplay(Code.REPLAY_RUN_UNBEGUN())
    data = None if (run.replay_data or {}).get("is_partial") else run.replay_data
    began, inexact = as_aware(run.started_at), set(_known_gaps(run, outline, data))
    past = history_of(run, exchange, outline.max_history, data, inexact)
    load_files(run, exchange, past, inputs, inexact)
    original = behaviour_of(run, entries, data, inexact)
    toolsets, variables = _setup(run, outline, entries, inexact)
    if _may_have_effects(outline, {call.name for call in original.calls}):
        inexact.add("tool_effects")
    first = inputs[0].message
    is_plain = len(inputs) == 1 and first.role == "user" and not first.parts
    return Recording(
        workflow=run.workflow,
        message="\n".join(entry.message.content for entry in inputs),
        inputs=() if is_plain else tuple(map(as_recorded, inputs)),
        history=tuple(map(as_recorded, past)),
        facts=tuple(_facts(run, began, data, inexact)),
        notes=tuple(_notes(run, data)),
        open_requests=tuple(_open_requests(run) if outline.has_lasting_requests else ()),
        waits=tuple(_waits(run, data)),
        toolsets=toolsets,
        prompt_variables=variables,
        budget=run.budget,
        user_id="" if run.user_id is None else str(run.user_id),
        data=run.data,
        conversation_state=_state(run, data, inexact) if outline.uses_conversation_state else None,
        tenant=run.tenant,
        session_id=run.session_id,
        phone_number=run.phone_number,
        contact_name=run.contact_name,
        original=original,
        approximations=tuple(sorted(inexact)),
    )


def _own_entries(run: Run) -> list[Entry]:
    entries: list[Entry] = []
    room = MAX_RUN_LENGTH
    for row in run.messages.values(*ENTRY_COLUMNS)[: MAX_MESSAGES + 1].iterator(100):
        room -= len(row["content"]) + len(json.dumps(row["tool_calls"]))
        if room < 0 or len(entries) == MAX_MESSAGES:
            raise CannotReplay(Code.REPLAY_RUN_TOO_LARGE(count=MAX_MESSAGES, length=MAX_RUN_LENGTH))
        entries.append(replace(entry_from(row, is_past=False), own_exchange=row["exchange"]))
    return sorted(entries, key=lambda entry: entry.sequence)


def _inputs(run: Run, entries: Sequence[Entry]) -> list[Entry]:
    """The messages that it began with: several, if later ones were merged into it."""
    said = takewhile(lambda e: e.message.role == "user" and not e.injected, entries)
    return [replace(entry, hidden=False) for entry in (entries[:1] if run.from_site else said)]


def _known_gaps(run: Run, outline: Outline, data: Data) -> Iterator[str]:
    if data is None:
        yield "older_run"
    if run.status != Status.COMPLETED:
        yield "cut_short"
    if run.left_exchange:
        yield "left_line"
    if reads_the_present(outline):
        yield "site_code"


def _may_have_effects(outline: Outline, called: set[str]) -> bool:
    """Whether there is state that a tool which was called may have changed."""
    if any(
        each.workflow_state_class or each.conversation_state_class for each in outline.runnables
    ):
        return bool(called)
    tools = (each for agent in outline.agents for each in declared_tools(agent))
    return any(each.name in called and each._context_names for each in tools)


def _facts(run: Run, began: datetime, data: Data, inexact: set[str]) -> list[str]:
    if run.conversation_id is None or (data is not None and "facts" not in data):
        return []
    count, moment = data["facts"] if data else (None, began.isoformat())
    notes, is_whole = notes_at(run.conversation_id, as_aware(datetime.fromisoformat(moment)))
    if not (is_whole if count is None else len(notes) == count):
        inexact.add("facts")
    return notes


def _notes(run: Run, data: Data) -> list[str]:
    notes = MemoryEntry.objects.filter(run=run, bucket=MemoryEntry.Bucket.MEMORY).order_by("pk")
    if data is None:
        # An inline run stores the caller's notes a moment after it has started.
        first = run.steps.order_by("number").values_list("started_at", flat=True).first()
        return list(
            notes.filter(created_at__lte=first or run.started_at).values_list("text", flat=True)
        )
    if "former_notes" in data:
        return list(data["former_notes"])
    return list(notes.values_list("text", flat=True)[: data.get("notes", 0)])


def _open_requests(run: Run) -> Iterator[ToolCall]:
    if run.conversation_id is None:
        return
    pk = run.conversation_id
    requests = Approval.objects.filter(
        Q(run__conversation=pk) | Q(run__conversation__continued_in=pk),
        Q(decided_at=None, run__finished_at=None) | Q(decided_at__gt=run.started_at),
        created_at__lte=run.started_at,
    )
    for tool, call_id in requests.exclude(run=run).order_by("pk").values_list("tool", "call_id"):
        yield ToolCall(tool, id=call_id)  # Not its arguments, to which a hook may have added.


def _waits(run: Run, data: Data) -> Iterator[RecordedWait]:
    if not run.left_exchange:
        return
    events = Event.objects.filter(run=run, taken_at__isnull=False).order_by("taken_at", "pk")
    taken = list(events.values_list("name", "payload")[:MAX_MESSAGES])
    payloads: dict[str, deque[Any]] = defaultdict(deque)
    for name, payload in taken:
        payloads[name].append(payload)
    waits: Sequence[tuple[str, WaitOutcome]]
    waits = [(name, "event") for name, _ in taken] if data is None else data.get("waits", ())
    for name, outcome in waits:
        has_payload = outcome == "event" and payloads[name]
        payload = payloads[name].popleft() if has_payload else None
        yield RecordedWait(event=name, outcome=outcome, payload=payload)


def _state(run: Run, data: Data, inexact: set[str]) -> dict[str, Any] | None:
    if run.conversation_id is None:
        return None
    if run.number == 1 if data is None else "state" not in data:
        return {}
    nearest = None
    for state in _later_states(run):
        if data and state_digest(state) == data["state"]:
            return state
        nearest = state if nearest is None else nearest
    inexact.add("conversation_state")
    return nearest or {}


def _later_states(run: Run) -> Iterator[dict[str, Any]]:
    """A run that changes the state keeps the one before, so one that did not has no copy."""
    yield from (run.replay_data or {}).get("former_states", ())
    later = Run.objects.filter(
        Q(finished_at=None) | Q(finished_at__gte=run.started_at),
        conversation=run.conversation_id,
        replay_data__has_key="former_states",
    )
    for data in later.order_by("started_at").values_list("replay_data", flat=True)[:MAX_LATER_RUNS]:
        yield from (data or {})["former_states"]
    present = ConversationState.objects.filter(pk=run.conversation_id or 0)
    yield from map(dict, present.values("values", "chains"))


def _setup(
    run: Run, outline: Outline, entries: Sequence[Entry], inexact: set[str]
) -> tuple[dict[str, RecordedOffer], dict[str, dict[str, Any]]]:
    data, setups = run.replay_data or {}, RunSetup.objects.filter(pk=run.setup_digest)
    setup = setups.values_list("content", flat=True).first() if run.setup_digest else {}
    offers, long = (setup or {}).get("toolsets", {}), (setup or {}).get("variables", {})
    short = data.get("variables", {})
    used = {entry.message.name for entry in entries if entry.message.role == "assistant"}
    for agent in (each for each in outline.agents if name_of(each) in used):
        if toolsets_of(agent) and name_of(agent) not in offers:
            inexact.add("toolsets")
        is_lacking = setup is None or data.get("has_other_variables")
        if is_lacking if name_of(agent) in short else agent.prompt_template:
            inexact.add("prompt_variables")
    return (
        {agent: from_json(RecordedOffer, offer) for agent, offer in offers.items()},
        {agent: long.get(agent, {}) | values for agent, values in short.items()},
    )
