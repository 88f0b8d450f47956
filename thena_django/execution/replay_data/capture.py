"""Works out what an attempt adds to `Run.replay_data`. It makes no query.

The column holds counts, places and digests, by which what is stored elsewhere can be found and
checked. It holds a value only if that is short, or if this run is the one that replaced it.

| Key | Holds |
|---|---|
| past | How many messages the history had, and the exchange and sequence of the first |
| summary, unread | The last exchange that the summary covered, and the last that was not loaded |
| facts | How many notes the facts made, and when |
| notes, former_notes | How many notes the caller gave, and their text if the run changed them |
| state, former_states | The digest of the conversation's state, and the states that it changed |
| variables, has_other_variables | Prompts' short variables; and whether any could not be stored |
| waits, hand_offs | As in `Observations` |
| is_partial | The attempt that began the run stored nothing, as after a crash |
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.utils import timezone

from ...engine.definition.agent import OfferedByToolsets
from ...engine.interpreter.run import StoredRun
from ...engine.state.playback import Observations
from ...engine.state.transcript import EARLIER
from ...engine.support.secrets import mask_named_secrets, mask_secrets
from ...engine.support.values import clean_text
from ...memory.facts import text_of_note
from ...models import Run

#: In characters. Variables past it go in the setup, which runs share.
MAX_INLINE_LENGTH = 500
#: Of a conversation's state, of an agent's variables and of its toolsets' tools.
MAX_VALUE_LENGTH = 500_000
#: A run may wait in a loop for years.
MAX_ITEMS = 100


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def state_digest(state: object) -> str:
    return digest_of(state)[:16]


@dataclass(frozen=True)
class Captured:
    #: For the run's row.
    columns: dict[str, Any] = field(default_factory=dict)
    #: The content of the `RunSetup` that those name, if they name one.
    setup: dict[str, Any] | None = None


class Capture:
    """Made as an attempt begins, from what was loaded for it."""

    def __init__(self, run: Run, stored: StoredRun) -> None:
        self._stored, self._setup_digest = stored, run.setup_digest
        self._data: dict[str, Any] = _beginning(stored)
        if stored.position:
            self._data = dict({"is_partial": True} if run.replay_data is None else run.replay_data)

    def conclude(self, seen: Observations) -> Captured:
        data, stored = self._data, self._stored
        given = stored.notes.get("memory", [])[: data.get("notes", 0)]
        if given != seen.notes[: len(given)]:
            data.setdefault("former_notes", given)
        if seen.has_changed_state and len(json.dumps(stored.conversation_state)) < MAX_VALUE_LENGTH:
            # The first is this run's own. Later ones are those of runs that came while it waited.
            states = data.get("former_states", [])
            data["former_states"] = [*states[:1], *states[1:][-3:], stored.conversation_state]
        for key, items in (("waits", seen.waits), ("hand_offs", seen.hand_offs)):
            if items:
                data[key] = [*data.get(key, ()), *items][:MAX_ITEMS]
        setup = {"toolsets": _toolsets(seen.toolsets), "variables": self._variables(seen)}
        columns = {"replay_data": data, "setup_digest": self._setup_digest}
        if self._setup_digest and setup["variables"]:  # A run has one setup, its earliest.
            data["has_other_variables"] = True
        if self._setup_digest or not any(setup.values()):
            return Captured(columns)
        return Captured(columns | {"setup_digest": digest_of(setup)}, setup)

    def _variables(self, seen: Observations) -> dict[str, Any]:
        """Put the short variables in the run's own data, and return the long ones."""
        long: dict[str, Any] = {}
        facts = [json.dumps(text_of_note(note))[1:-1] for note in self._stored.facts]
        for agent, values in seen.prompt_variables.items():
            if agent in self._data.get("variables", ()):
                continue
            packed = _storable(values, facts)
            if len(packed) < len(values):
                self._data["has_other_variables"] = True
            short: dict[str, Any] = {}
            room = MAX_INLINE_LENGTH
            for name, each in sorted(packed.items(), key=lambda item: len(item[1][1])):
                is_short = (room := room - len(name) - len(each[1])) >= 0
                (short if is_short else long.setdefault(agent, {}))[name] = each
            self._data["variables"] = self._data.get("variables", {}) | {agent: short}
        return long


def _beginning(stored: StoredRun) -> dict[str, Any]:
    data: dict[str, Any] = {}
    if said := [entry for entry in stored.past if entry.sequence != EARLIER]:
        data["past"] = [len(said), said[0].exchange, said[0].sequence]
    for entry in stored.past:
        if entry.sequence == EARLIER:
            data["summary" if entry.message.content else "unread"] = entry.exchange
    if stored.facts:
        data["facts"] = [len(stored.facts), timezone.now().isoformat()]
    if notes := stored.notes.get("memory"):
        data["notes"] = len(notes)
    if stored.conversation_state:
        data["state"] = state_digest(stored.conversation_state)
    return data


def _storable(values: Mapping[Any, list[str] | None], facts: Sequence[str]) -> dict[str, list[str]]:
    packed, room = {}, MAX_VALUE_LENGTH
    for name, each in values.items():
        if not (each and isinstance(name, str) and name == clean_text(name)):
            continue
        text = each[1]
        quotes_fact = any(fact in text for fact in facts)  # A copy could not be forgotten.
        if len(text) <= room and not (quotes_fact or _is_secret(name, text)):
            packed[name], room = each, room - len(text)
    return packed


def _is_secret(name: str, text: str) -> bool:
    start = text[:MAX_INLINE_LENGTH]  # To search a long text would hold up the event loop.
    return mask_named_secrets({name: mask_secrets(start)}) != {name: start}


def _toolsets(offers: Mapping[str, OfferedByToolsets]) -> dict[str, Any]:
    """Each as a `RecordedOffer`."""
    recorded = {}
    for agent, offer in offers.items():
        tools = [
            {
                "name": name,
                "description": clean_text(str(tool.spec.description)),
                "parameters": json.dumps(tool.spec.parameters, default=str),
                "toolset": clean_text(offer.origins[name]),
            }
            for name, tool in offer.tools.items()
        ]
        if sum(len(text) for tool in tools for text in tool.values()) <= MAX_VALUE_LENGTH:
            recorded[agent] = {"tools": tools, "unavailable": [*map(clean_text, offer.unavailable)]}
    return recorded
