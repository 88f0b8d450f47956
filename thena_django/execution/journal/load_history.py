"""Reads the end of a conversation: as much as an agent can see, however long it has grown."""

import logging
from typing import Any

from django.db import DatabaseError

from ...db.compiled import prepared
from ...engine.definition.registry import registry
from ...engine.errors import DefinitionError
from ...engine.llm.summary import due_through
from ...engine.messages import ChatMessage
from ...engine.state.transcript import EARLIER, Entry
from ...engine.support.secrets import locate_error
from ...models import Message, Run
from ...models.message import ENTRY_COLUMNS, entry_from
from ..summaries import store

logger = logging.getLogger("thena_django")


def past_of(run: Run) -> list[Entry]:
    """What stands for earlier exchanges, if anything, and then the latest messages in order."""
    try:
        outline = registry[run.workflow].outline
        limit, summarised = outline.max_history, outline.summarised
    except DefinitionError:
        return []  # The run is about to fail with this error.
    # One row more for the summary, and one to tell whether there are others.
    rows = _newest(limit + 2, conversation=run.conversation_id, before=run.exchange)
    entries = [entry_from(row, is_past=True) for row in rows]
    earlier = [entry for entry in entries if entry.sequence == EARLIER]
    said = [entry for entry in entries if entry.sequence != EARLIER]
    if len(said) > limit:
        earlier.append(Entry(ChatMessage("system"), EARLIER, exchange=said[limit].exchange))
    past = earlier + said[:limit][::-1]
    if summarised and (through := due_through(past, summarised)):
        _ask_for_summary(run, through)
    return past


@prepared
def _newest(limit: int, *, conversation: Any, before: Any) -> Any:
    rows = Message.objects.in_history().filter(conversation_id=conversation, exchange__lt=before)
    return rows.order_by("-exchange", "-sequence").values(*ENTRY_COLUMNS)[:limit]


def _ask_for_summary(run: Run, through: int) -> None:
    try:
        store.ask_for(run, through)
    except DatabaseError as error:  # The run does not need it, and the next one asks again.
        extra = {"run_id": str(run.pk)}
        logger.warning("No summary could be asked for: %s", locate_error(error), extra=extra)
