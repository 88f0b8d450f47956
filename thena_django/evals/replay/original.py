"""Reads what a stored run did."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...engine.state.transcript import Entry
from ...messaging.handoff import transfer_to_human
from ...models import Approval, MissingAnswer, Run, Status
from .messages import calls_in, interim_of, said_to_contact
from .recording import Behaviour


def behaviour_of(
    run: Run, entries: Sequence[Entry], data: Mapping[str, Any] | None, inexact: set[str]
) -> Behaviour:
    """`entries` are the run's own, each with its `own_exchange`."""
    approvals = run.approvals.exclude(status=Approval.Status.PENDING)
    decisions = {each.call_id: each.as_decision() for each in approvals}
    calls = list(calls_in(entries))
    hand_offs = data.get("hand_offs", []) if data is not None else []
    if data is None or run.epoch > 1:  # An attempt that crashed stored none.
        made = [(asked.id, call.name) for asked, call in calls if not call.is_error]
        hand_offs = hand_offs or [id for id, name in made if name == transfer_to_human.name]
        noted = MissingAnswer.objects.filter(run=run, cause=MissingAnswer.Cause.HAND_OFF)
        if not hand_offs and noted.exists():
            hand_offs = [made[-1][0] if made else ""]
            inexact.add("hand_off")
    if any(entry.has_stored_files and entry.message.role == "tool" for entry in entries):
        inexact.add("files")
    said = said_to_contact(entries)
    return Behaviour(
        status=run.status,
        reply=_reply(run, said),
        interim=interim_of(said),
        output=run.output,
        calls=tuple(
            replace(call, decision=decisions.get(asked.id), hands_off=asked.id in hand_offs)
            for asked, call in calls
        ),
        hands_off=bool(hand_offs),
        error=run.error or run.abort_reason or run.stop_reason,
        tokens=run.tokens,
        cost_usd=None if run.unpriced_calls else run.cost_usd,
        seconds=run.elapsed,
    )


def _reply(run: Run, said: Sequence[Entry]) -> str:
    """Join the last answer before each wait, and the last of all.

    Not `run.reply`, which a takeover empties and confirmations add to.
    """
    answers = {e.own_exchange: e.message.content for e in said if not e.message.tool_calls}
    if run.status in (Status.FAILED, Status.ABORTED):
        answers.pop(run.exchange, None)
    return "\n\n".join(answers.values())
