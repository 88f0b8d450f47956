"""What a run that was just claimed needs to know of requests for approval."""

from collections.abc import Sequence
from contextlib import suppress
from uuid import UUID

from django.db.models import Q

from ...conf import get_settings
from ...engine.definition.registry import registry
from ...engine.errors import DefinitionError
from ...engine.messages import ToolCall
from ...engine.state.run import Decision
from ...engine.wording import Code
from ...models import Approval, Conversation, Run


def decisions_of(run: Run, decided: Sequence[Approval]) -> dict[str, Decision]:
    """Return the run's decisions by call.

    The run that withdrew a request has said so. In an inbox, that is enough. A web chat shows each
    run's answer in place of the notice that it waits.
    """
    decisions = {each.call_id: each.as_decision() for each in decided}
    if decided and run.session_id.partition(":")[0] in get_settings().INBOXES:
        for call_id in run.approvals.taken_back().values_list("call_id", flat=True):
            decisions[call_id] = Decision(
                False, Code.WITHDRAWN_UNDECIDED(), "withdrawn", is_told=True
            )
    return decisions


def silenced_among(runs: Sequence[Run]) -> set[UUID]:
    """Return the ids of the runs whose answer would not be delivered, as staff have the contact."""
    if not (ids := [run.conversation_id for run in runs if run.conversation_id]):
        return set()
    found = Conversation.objects.select_related("continued_in").in_bulk(ids)
    return {
        r.pk for r in runs if r.conversation_id and found[r.conversation_id].silences(r.exchange)
    }


def open_requests(runs: Sequence[Run]) -> dict[UUID, list[ToolCall]]:
    """Return, for each run, the open requests of its conversation, and of those joined to it."""
    if not (runs := [run for run in runs if run.conversation_id and _may_meet_requests(run)]):
        return {}
    ids = [run.conversation_id for run in runs]
    joined = Conversation.objects.filter(Q(pk__in=ids) | Q(continued_in__in=ids))
    found = Approval.objects.open().filter(run__conversation__in=joined, run__finished_at=None)
    rows = found.exclude(run__in=runs).order_by("pk")
    whose = ("run__conversation", "run__conversation__continued_in")
    by_conversation: dict[int | None, list[ToolCall]] = {}
    for own, successor, *call in rows.values_list(*whose, "tool", "arguments", "call_id"):
        for pk in filter(None, (own, successor)):
            by_conversation.setdefault(pk, []).append(ToolCall(*call))
    return {run.pk: by_conversation.get(run.conversation_id, []) for run in runs}


def _may_meet_requests(run: Run) -> bool:
    """The other workflows are spared the query. Their history still shows a call that waits."""
    with suppress(KeyError, DefinitionError):  # The run is about to fail with this error.
        return registry[run.workflow].outline.has_lasting_requests
    return False
