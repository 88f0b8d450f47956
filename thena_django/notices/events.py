"""The notices that the app's own changes raise. Call each in the transaction of its change."""

import json
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from ..conf import get_settings
from ..db.clock import as_aware
from ..engine.support.secrets import mask_named_secrets
from ..models import Approval, Conversation, OutboundMessage, ProviderOutage, Run
from . import kinds
from .kinds import Kind
from .store import Event, is_wanted, raise_notices


def note_waiting(conversation: Conversation) -> None:
    raise_notices(Event(kinds.CONTACT_WAITING, conversation, text=lambda: conversation.hold_reason))


def note_approvals(run: Run, approvals: Sequence[Approval]) -> None:
    raise_notices(*(approval_event(kinds.APPROVAL_PENDING, run, each) for each in approvals))


def approval_event(kind: Kind, run: Run, approval: Approval) -> Event:
    details = {
        "workflow": run.workflow,
        "tool": approval.tool,
        "call_id": approval.call_id,
        "expires_at": as_aware(approval.expires_at).isoformat(),
    }
    arguments = mask_named_secrets(approval.arguments)
    as_json = partial(json.dumps, arguments, ensure_ascii=False)
    return Event(kind, run, details, lambda: approval.description or as_json())


def note_send(kind: Kind, row: OutboundMessage, status: str, error_code: str = "") -> None:
    if is_wanted(kind):
        details = {"outbound_message_id": row.pk, "status": str(status), "error_code": error_code}
        raise_notices(Event(kind, row.conversation, details, lambda: row.label))


def note_outage(outage: ProviderOutage) -> None:
    kind = kinds.PROVIDER_DOWN if outage.is_down else kinds.PROVIDER_RECOVERED
    raise_notices(Event(kind, details={"model": outage.model}))


def note_run_ends(runs: Sequence[Run]) -> None:
    """Raise a notice for each of the runs that has ended. Their rows must be written already."""
    if not get_settings().NOTICES:
        return
    ended = [run for run in runs if run.is_finished]

    @cache
    def texts() -> dict[Any, str]:
        # From the rows: a takeover may have withheld the reply that the worker's copy has.
        rows = Run.objects.filter(pk__in=[run.pk for run in ended])
        columns = ("error", "abort_reason", "reply", "stop_reason")
        return {pk: next(filter(None, said), "") for pk, *said in rows.values_list("pk", *columns)}

    def event_of(run: Run) -> Event:
        details = {"workflow": run.workflow, "status": str(run.status)}
        return Event(kinds.RUN_ENDS[run.status], run, details, lambda: texts()[run.pk])

    raise_notices(*map(event_of, ended))
