"""`send_event`: end a run's `wait_for_event`, now or when it gets there."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db import IntegrityError
from django.db.models import Exists, OuterRef, Q

from ...conf import get_settings
from ...db.clock import database_now
from ...db.transactions import writes
from ...engine.ambient import current_tenant
from ...engine.definition.waits import read_event_name
from ...engine.errors import IdempotencyConflict, InvalidInput, QueueFull, UnknownRun
from ...engine.replaying import refuse_in_replay
from ...models import Event, Run, Wait
from ...runtime.bridge import database_call
from ..intake.request import read_json, read_label
from ..waits.wake import addressees, offer


@dataclass(frozen=True, kw_only=True)
class SentEvent:
    """What became of an event."""

    #: The run that has taken it. With None it is kept, for a wait that may begin later.
    run_id: str | None
    #: The idempotency key had sent it before.
    is_repeat: bool = False


def send_event(
    name: str,
    payload: Any = None,
    *,
    session_id: str | None = None,
    run_id: str | UUID | None = None,
    tenant: str | None = None,
    idempotency_key: str | None = None,
) -> SentEvent:
    """Give `payload` to one wait for `name`, of that run or of any run in that conversation.

    It joins the caller's transaction, if there is one. `tenant` defaults to the ambient one.
    """
    refuse_in_replay("send_event()")
    event = Event(name=read_event_name(name), payload=read_json(payload, "payload"))
    _address(event, session_id, run_id, tenant)
    if key := read_label(idempotency_key, "idempotency_key"):
        scoped_key = json.dumps([event.tenant, event.session_id, str(event.run_id or ""), key])
        event.idempotency_key = hashlib.sha256(scoped_key.encode()).hexdigest()
    try:
        return _store(event)
    except IntegrityError:
        if repeat := _find_repeat(event):  # The same key, at the same moment.
            return repeat
        raise


async def asend_event(
    name: str,
    payload: Any = None,
    *,
    session_id: str | None = None,
    run_id: str | UUID | None = None,
    tenant: str | None = None,
    idempotency_key: str | None = None,
) -> SentEvent:
    """The async twin of `send_event`."""
    return await database_call(
        send_event,
        name,
        payload,
        session_id=session_id,
        run_id=run_id,
        tenant=tenant,
        idempotency_key=idempotency_key,
    )


def _address(event: Event, session_id: object, run_id: object, tenant: object) -> None:
    event.session_id = read_label(session_id, "session_id")
    event.tenant = read_label(current_tenant() if tenant is None else tenant, "tenant")
    if bool(event.session_id) == (run_id is not None):
        raise InvalidInput("Give either a session_id or a run_id.")
    if run_id is None:
        return
    try:
        runs = Run.objects.filter(pk=UUID(str(run_id)))
    except ValueError:
        raise UnknownRun(f"{run_id!r:.80} is not a run's id.") from None
    if tenant is not None or event.tenant:  # Otherwise the id says which tenant is meant.
        runs = runs.filter(tenant=event.tenant)
    if (found := runs.values_list("pk", "tenant").first()) is None:
        raise UnknownRun(f"No run of this tenant has the id {run_id}.")
    event.run_id, event.tenant = found


@writes
def _store(event: Event) -> SentEvent:
    if repeat := _find_repeat(event):
        return repeat
    wanted = Wait.objects.pending().filter(run=OuterRef("pk"), event_name=event.name)
    waiting = list(addressees(event).filter(Exists(wanted)).select_for_update(no_key=True))
    if not waiting:
        _check_room(event)
    event.expires_at = database_now(get_settings().KEEP_EVENT_SECONDS)
    event.save()
    taker = offer(event, waiting)
    return SentEvent(run_id=str(taker) if taker else None)


def _check_room(event: Event) -> None:
    same = Q(session_id=event.session_id, tenant=event.tenant)
    kept = Event.objects.kept().filter(same if event.session_id else Q(run=event.run_id))
    if kept.count() >= (limit := get_settings().MAX_KEPT_EVENTS):
        raise QueueFull(
            f"{limit:,} events that no wait has taken are kept there (MAX_KEPT_EVENTS)."
        )


def _find_repeat(event: Event) -> SentEvent | None:
    if event.idempotency_key is None:
        return None
    if (first := Event.objects.filter(idempotency_key=event.idempotency_key).first()) is None:
        return None
    if (first.name, first.payload) != (event.name, event.payload):
        raise IdempotencyConflict("This idempotency key was already used for a different event.")
    return SentEvent(run_id=str(first.run_id) if first.taken_at else None, is_repeat=True)
