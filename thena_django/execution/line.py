"""A run that leaves its conversation's line while it waits, and later rejoins it.

Leaving closes the run's exchange: what it has said is delivered, and stays at that place in the
history. It rejoins as a queued run with no exchange, and its claim gives it a new one.
"""

from datetime import datetime
from typing import Any

from django.db.models import Exists, F, OuterRef

from ..engine.llm.request import NO_RESULT
from ..engine.state.transcript import PLACEHOLDER_END, placeholder_place
from ..models import Message, Run, Status, Summary

STILL_WAITING = (
    "This call has no result yet: it is waiting, and its result will come by itself. "
    "Do not repeat it, and do not say that it is done."
)


def leaving_columns(run: Run, now: datetime) -> dict[str, Any]:
    """The columns of a run that leaves now. Nobody sits waiting for what it says afterwards."""
    return {"exchange": None, "left_exchange": run.exchange, "left_at": now, "is_awaited": False}


def close_exchange(run: Run) -> None:
    """Make the history whole for the runs that come meanwhile. `run` still has its exchange."""
    _add_placeholders(run)
    if run.conversation_id:
        # A summary is written once the run that asked has ended. The next run asks again.
        asked = Summary.objects.filter(pk=run.conversation_id, run=run.pk)
        if list(asked.select_for_update(skip_locked=True).values("pk")):
            asked.update(run=None, due_at=None, epoch=F("epoch") + 1)


def _add_placeholders(run: Run) -> None:
    """Give each open call a result that says so. The real one is later read as a note."""
    own = Message.objects.filter(run_id=run.pk, exchange=run.exchange, lane="")
    messages = list(own.only("sequence", "tool_calls", "tool_call_id", "is_internal"))
    answered = {message.tool_call_id for message in messages}
    Message.objects.bulk_create(
        Message(
            run_id=run.pk,
            conversation_id=run.conversation_id,
            exchange=run.exchange,
            sequence=placeholder_place(request.sequence, number),
            role=Message.Role.TOOL,
            tool_call_id=call["id"],
            name=call["name"],
            content=STILL_WAITING,
            is_internal=request.is_internal,
            is_injected=True,
        )
        for request in messages
        for number, call in enumerate(request.tool_calls)
        if call["id"] not in answered
    )


def withdraw_placeholders(run: Run) -> None:
    """Stop promising the results that a run which has ended never gave."""
    if not run.left_exchange:
        return
    results = Message.objects.filter(run_id=run.pk, role=Message.Role.TOOL)
    late = results.filter(tool_call_id=OuterRef("tool_call_id"), exchange__gt=OuterRef("exchange"))
    unmet = results.filter(~Exists(late), sequence__endswith=PLACEHOLDER_END)
    if run.status == Status.FAILED:  # After a retry, the result needs it to be read as a note.
        unmet.update(content=NO_RESULT, is_error=True)
    else:
        unmet.delete()
