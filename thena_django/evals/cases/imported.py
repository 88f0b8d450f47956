"""Checks a recording that was read from a file, and fills in what its author need not write."""

import base64
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from django.utils.translation import gettext as _

from ...engine.budget import Budget
from ...engine.definition.agent import declared_tools
from ...engine.definition.registry import Registration, find_workflow
from ...memory.facts import LABEL
from ...messaging.handoff import transfer_to_human
from ...models import Status
from ..replay.compare import UNRECORDED
from ..replay.recording import Behaviour, PastMessage, Recording

_STATUSES = (Status.COMPLETED, Status.STOPPED, Status.FAILED, Status.ABORTED, UNRECORDED)
_WROTE_FIRST = "You began this conversation."


def completed(recording: Recording) -> Recording:
    """Return it as a run would have recorded it. Raises ValueError."""
    registration = find_workflow(recording.workflow)
    if not isinstance(recording.data, dict):
        raise ValueError(_("“%s” must be a JSON object.") % "data")
    if recording.original.status not in _STATUSES:
        text = _("“%(key)s” must be one of: %(known)s.")
        raise ValueError(text % {"key": "original.status", "known": ", ".join(_STATUSES)})
    for key, read in _encoded_parts(recording):
        try:
            read()
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"{key}: {error}") from None
    return replace(
        recording,
        history=_with_opening(recording.history),
        facts=tuple(LABEL + fact.removeprefix(LABEL) for fact in recording.facts),
        conversation_state=_as_stored(recording.conversation_state, registration),
        original=_with_hand_off(recording.original, registration),
    )


def _encoded_parts(recording: Recording) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield a reader of each part that only a replay would otherwise read."""
    yield "budget", partial(Budget, **recording.budget or {})
    for message in (*recording.history, *recording.inputs):
        yield from (("base64", partial(base64.b64decode, each.base64)) for each in message.files)
    for offer in recording.toolsets.values():
        yield from (("parameters", partial(json.loads, each.parameters)) for each in offer.tools)


def _with_opening(history: tuple[PastMessage, ...]) -> tuple[PastMessage, ...]:
    """A model is shown no history that the assistant begins, so `send` adds such a note too."""
    if history and history[0].role == "assistant" and not history[0].exchange:
        return (PastMessage(role="system", content=_WROTE_FIRST), *history)
    return history


def _as_stored(state: dict[str, Any] | None, registration: Registration) -> dict[str, Any] | None:
    """An export has the state by its class, with the specialists. An author gives its fields."""
    if not state or all(
        k in ("values", "chains") and isinstance(v, dict) for k, v in state.items()
    ):
        return state
    if (owner := registration.workflow.conversation_state_class) is None:
        raise ValueError(_("The workflow has no %s.") % "conversation_state_class")
    return {"values": {owner.__name__: state}, "chains": {}}


def _with_hand_off(original: Behaviour, registration: Registration) -> Behaviour:
    agents = registration.outline.agents
    is_offered = any(each is transfer_to_human for a in agents for each in declared_tools(a))
    has_handed_off = any(
        call.hands_off or (is_offered and call.name == transfer_to_human.name and not call.is_error)
        for call in original.calls
    )
    return replace(original, hands_off=original.hands_off or has_handed_off)
