"""Reads the end of a conversation: as much as an agent can see, however long it has grown."""

from typing import Any

from ...db.compiled import prepared
from ...engine.definition.registry import registry
from ...engine.errors import DefinitionError
from ...engine.messages import ChatMessage
from ...engine.state.transcript import EARLIER, Entry
from ...models import Message, Run
from ...models.message import ENTRY_COLUMNS, entry_from


def past_of(run: Run) -> list[Entry]:
    """What stands for earlier exchanges, if anything, and then the latest messages in order."""
    try:
        limit = registry[run.workflow].outline.max_history
    except DefinitionError:
        return []  # The run is about to fail with this error.
    # One row more for the summary, and one to tell whether there are others.
    rows = _newest(limit + 2, conversation=run.conversation_id, before=run.exchange)
    entries = [entry_from(row, is_past=True) for row in rows]
    earlier = [entry for entry in entries if entry.sequence == EARLIER]
    said = [entry for entry in entries if entry.sequence != EARLIER]
    if len(said) > limit:
        earlier.append(Entry(ChatMessage("system"), EARLIER, exchange=said[limit].exchange))
    return earlier + said[:limit][::-1]


@prepared
def _newest(limit: int, *, conversation: Any, before: Any) -> Any:
    rows = Message.objects.in_history().filter(conversation_id=conversation, exchange__lt=before)
    return rows.order_by("-exchange", "-sequence").values(*ENTRY_COLUMNS)[:limit]
