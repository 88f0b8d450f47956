from typing import Any
from uuid import UUID

from django.db import transaction
from django.http import HttpResponse
from django.views.decorators.debug import sensitive_variables
from ninja import Router
from ninja import Status as Reply
from ninja.params import functions
from pydantic import Field

from ...audit import actions
from ...db.transactions import writes
from ...execution.client.event import SentEvent
from ...execution.intake.request import read_label
from ...models import Conversation, Run
from ...models.access import visible_to
from ..access.auth import ApiRequest
from ..access.callers import Caller
from ..access.runs import is_in_policy
from ..errors import forbidden, or_errors
from ..output import Output
from ..parser import Input
from ..start_run import OUTSIDE_POLICY, private_key

router = Router(tags=["events"])

_KEY = functions.Header(None, alias="Idempotency-Key", description="A repeat sends nothing.")


class EventIn(Input):
    """An event for a `wait_for_event` step. Give either `session_id` or `run_id`."""

    model_config = {
        "json_schema_extra": {
            "examples": [{"name": "paid", "payload": {"total": 91}, "session_id": "s1"}]
        }
    }

    name: str
    payload: Any = Field(None, repr=False, description="It becomes the step's output.")
    session_id: str | None = None
    run_id: UUID | None = None
    tenant: str | None = Field(None, description="It must be the run's exactly.")


class SentEventOut(Output):
    run_id: UUID | None = Field(description="The run that took it. With null, it is kept for one.")


@router.post(
    "/events", response=or_errors({202: SentEventOut}, 404, 409, 413, 429), url_name="events"
)
def send_event(
    request: ApiRequest, response: HttpResponse, payload: EventIn, key: str | None = _KEY
) -> Reply[SentEventOut]:
    """End a run's wait for this event, now or when the run gets there."""
    request.auth.require("send_event")
    sent = _send_within_policy(request.auth, payload, key)
    if sent.is_repeat:
        response["Idempotent-Replayed"] = "true"
    return Reply(202, SentEventOut.model_validate(sent))


@writes
@sensitive_variables()
def _send_within_policy(caller: Caller, asked: EventIn, key: str | None) -> SentEvent:
    tenant = asked.tenant
    if asked.run_id:
        caller.find(Run.objects.filter(pk=asked.run_id).only("pk"), "run", "send_event")
    elif asked.session_id:
        session_id, tenant = (
            read_label(asked.session_id, "session_id"),
            read_label(tenant, "tenant"),
        )
        if not _reaches(caller, tenant, session_id):
            raise forbidden(OUTSIDE_POLICY)
    sent = actions.send_event(
        caller.user,
        asked.name,
        asked.payload,
        session_id=asked.session_id,
        run_id=asked.run_id,
        tenant=tenant,
        idempotency_key=private_key(caller, key) if key else None,
    )
    if sent.run_id and not is_in_policy(caller, UUID(sent.run_id)):
        raise forbidden(OUTSIDE_POLICY)
    return sent


def _reaches(caller: Caller, tenant: str, session_id: str) -> bool:
    """A policy can only judge rows, so a conversation that is yet to begin is made, and undone."""
    with transaction.atomic():
        conversation, _ = Conversation.objects.get_or_create(tenant=tenant, session_id=session_id)
        is_visible = visible_to(caller.user, Conversation.objects.all()).contains(conversation)
        transaction.set_rollback(True)
    return is_visible
