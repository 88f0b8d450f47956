"""Reads and writes the state of runs' conversations."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from uuid import UUID

from ...db.bulk import Upsert
from ...db.compiled import compiled_query
from ...engine.definition.registry import registry
from ...engine.errors import DefinitionError
from ...models import ConversationState, Run

_COLUMNS = ("values", "chains")
_upsert = Upsert(ConversationState, key=("conversation_id",), changing=_COLUMNS)


def load_states(runs: Iterable[Run]) -> dict[UUID, dict[str, Any]]:
    """The state, by run, of those that have a conversation and a workflow that uses one."""
    wanted = {run.pk: run.conversation_id for run in runs if run.conversation_id and _uses(run)}
    rows = _states(ids=list(wanted.values())) if wanted else ()
    found = {row["conversation_id"]: {name: row[name] for name in _COLUMNS} for row in rows}
    return {pk: found.get(conversation, {}) for pk, conversation in wanted.items()}


def store_state(run: Run, state: dict[str, Any]) -> None:
    _upsert([{"conversation_id": run.conversation_id, **state}])


def _uses(run: Run) -> bool:
    with suppress(KeyError, DefinitionError):  # The run is about to fail with the reason.
        return registry[run.workflow].outline.uses_conversation_state
    return False


@compiled_query
def _states(*, ids: Any) -> Any:
    return ConversationState.objects.filter(pk__in=ids).values("conversation_id", *_COLUMNS)
