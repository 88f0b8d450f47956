"""What a run that was just claimed needs to know of requests for approval."""

from collections.abc import Sequence
from contextlib import suppress
from uuid import UUID

from ...engine.definition.registry import registry
from ...engine.errors import DefinitionError
from ...engine.messages import ToolCall
from ...models import Approval, Conversation, Run


def silenced_among(runs: Sequence[Run]) -> set[UUID]:
    """Return the ids of the runs whose answer would not be delivered, as staff have the contact."""
    if not (ids := [run.conversation_id for run in runs if run.conversation_id]):
        return set()
    found = Conversation.objects.select_related("continued_in").in_bulk(ids)
    return {
        r.pk for r in runs if r.conversation_id and found[r.conversation_id].silences(r.exchange)
    }


def open_requests(runs: Sequence[Run]) -> dict[UUID, list[ToolCall]]:
    """Return, for each run, the requests that other runs of its conversation still have open."""
    if not (runs := [run for run in runs if run.conversation_id and _may_meet_requests(run)]):
        return {}
    found = Approval.objects.open().filter(
        run__conversation__in=[run.conversation_id for run in runs], run__finished_at=None
    )
    rows = found.exclude(run__in=runs).order_by("pk")
    by_conversation: dict[int | None, list[ToolCall]] = {}
    for pk, *call in rows.values_list("run__conversation", "tool", "arguments", "call_id"):
        by_conversation.setdefault(pk, []).append(ToolCall(*call))
    return {run.pk: by_conversation.get(run.conversation_id, []) for run in runs}


def _may_meet_requests(run: Run) -> bool:
    """The other workflows are spared the query. Their history still shows a call that waits."""
    with suppress(KeyError, DefinitionError):  # The run is about to fail with this error.
        return registry[run.workflow].outline.has_lasting_requests
    return False
