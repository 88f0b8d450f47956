from contextlib import AbstractContextManager, nullcontext
from typing import get_args
from uuid import UUID

from asgiref.sync import sync_to_async
from django.http import HttpResponse, HttpResponseBase
from django.utils.encoding import escape_uri_path
from ninja import Query, Router
from ninja import Status as Reply
from ninja.params import functions
from pydantic import Field

from ...audit import actions
from ...engine.events import EventType
from ...models import Status
from ...watchers import WatcherSlot
from ..access.auth import ApiRequest
from ..access.runs import READ, RunOut, SeenRun, all_runs, find_run
from ..control_run import ReasonIn, RunChange, RunConflict, control_run
from ..errors import or_errors
from ..pagination import ContactQuery, Identifier, Page, RowId
from ..start_run import RunIn, start_run
from ..streams.events import frames_of, is_last_event
from ..streams.sse import EventStream
from ..streams.wait import wait_for_end

MAX_WAIT_SECONDS = 300

router = Router(tags=["runs"])

_WAIT = functions.Query(
    0, ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the run's end."
)
_KEY = functions.Header(
    None, alias="Idempotency-Key", description="A repeat gets the first one's run."
)
_LAST_EVENT = functions.Header("", alias="Last-Event-ID")
_AFTER = functions.Query("", description="As `Last-Event-ID`, which a new EventSource cannot set.")
_OUTCOMES = {200: RunChange, 202: RunChange, 409: RunConflict}
_CONTROL_RESPONSES = or_errors(_OUTCOMES, 404, 413)
_EVENT = {
    "type": "object",
    "required": ["event", "data"],
    "properties": {
        "id": {"type": "string"},
        "event": {"enum": [*get_args(EventType), "error"]},
        "data": {"type": "string", "contentMediaType": "application/json"},
    },
}
_STREAM = {"responses": {200: {"content": {"text/event-stream": {"schema": _EVENT}}}}}


class RunQuery(ContactQuery):
    status: list[Status] = Field([], description="Repeat it for several.")
    workflow: Identifier | None = None
    conversation_id: RowId | None = None


@router.post(
    "/runs", response=or_errors({200: RunOut, 202: RunOut}, 409, 413, 429), url_name="runs"
)
async def create_run(
    request: ApiRequest,
    response: HttpResponse,
    payload: RunIn,
    wait: float = _WAIT,
    key: str | None = _KEY,
) -> Reply[RunOut]:
    """Queue a message for a workflow: 202. With `wait`, 200 if the run ended in that time."""
    with await _slot_for(request, wait):  # First, as a refused request stores nothing.
        seen, is_repeat = await sync_to_async(start_run)(request.auth, payload, key)
        seen = await _after_waiting(seen, wait)
    response["Location"] = f"{escape_uri_path(request.path)}/{seen.run.pk}"
    if is_repeat:
        response["Idempotent-Replayed"] = "true"
    return Reply(200 if wait and seen.run.is_finished else 202, seen.show())


@router.get("/runs", response=or_errors({200: Page[RunOut]}), url_name="runs")
def list_runs(request: ApiRequest, query: Query[RunQuery]) -> Page[RunOut]:
    """List runs, newest first. An ordinary user gets their own."""
    caller, runs = request.auth, all_runs().prefetch_related("waits")
    if query.status:
        runs = runs.filter(status__in=query.status)
    runs = runs.filter(
        **query.model_dump(include={"workflow", "conversation_id"}, exclude_none=True)
    )
    if caller.may(*READ) and not query.mine:
        return query.page(query.narrow(caller.reach(runs, *READ)), RunOut.model_validate)
    own = query.narrow(runs.filter(user=caller.user), caller.session_prefix)
    return query.page(own, lambda run: SeenRun(run, caller, "own").show())


@router.get("/runs/{run_id}", response=or_errors({200: RunOut}, 404, 429), url_name="run")
async def get_run(request: ApiRequest, run_id: UUID, wait: float = _WAIT) -> RunOut:
    seen = await sync_to_async(find_run)(request.auth, run_id)
    with await _slot_for(request, 0 if seen.run.is_finished else wait):
        return (await _after_waiting(seen, wait)).show()


@router.delete("/runs/{run_id}", response=or_errors({204: None}, 404, 409), url_name="run")
def delete_run(request: ApiRequest, run_id: UUID) -> Reply[None]:
    """Delete the run with its messages and steps. If it is in flight, it is cut."""
    actions.delete(request.auth.user, find_run(request.auth, run_id, "delete").run)
    return Reply(204, None)


@router.post("/runs/{run_id}/abort", response=_CONTROL_RESPONSES)
def abort_run(request: ApiRequest, run_id: UUID, payload: ReasonIn | None = None) -> Reply[RunOut]:
    """Cut the run at once. 202 until its worker has done so, and 409 if it had ended."""
    return _reply(control_run(request.auth, run_id, "abort", payload.reason if payload else None))


@router.post("/runs/{run_id}/stop", response=_CONTROL_RESPONSES)
def stop_run(request: ApiRequest, run_id: UUID, payload: ReasonIn | None = None) -> Reply[RunOut]:
    """Let the turn in flight finish and skip the rest. 409 if the run had ended."""
    return _reply(control_run(request.auth, run_id, "stop", payload.reason if payload else None))


@router.post("/runs/{run_id}/retry", response=or_errors(_OUTCOMES, 404))
def retry_run(request: ApiRequest, run_id: UUID) -> Reply[RunOut]:
    """Queue a failed run again. It goes on from its last good position."""
    return _reply(control_run(request.auth, run_id, "retry"))


@router.post("/runs/{run_id}/wake", response=or_errors(_OUTCOMES, 404))
def wake_run(request: ApiRequest, run_id: UUID) -> Reply[RunOut]:
    """End the run's sleep now. A wait for an event ends as if its time were up."""
    return _reply(control_run(request.auth, run_id, "wake"))


@router.get(
    "/runs/{run_id}/events",
    response=or_errors({200: None, 204: None}, 404, 429),
    openapi_extra=_STREAM,
    url_name="run_events",
)
def follow_run(
    request: ApiRequest, run_id: UUID, after: str = _AFTER, last_event_id: str = _LAST_EVENT
) -> HttpResponseBase:
    """Stream server-sent events: what has happened, then what happens, up to the run's end."""
    seen, after = find_run(request.auth, run_id), last_event_id or after
    if is_last_event(seen, after):
        return HttpResponse(status=204)  # This tells an EventSource not to come back.
    return EventStream(request, frames_of(seen, after), WatcherSlot(request.auth.user))


async def _slot_for(request: ApiRequest, seconds: float) -> AbstractContextManager[None]:
    return await sync_to_async(WatcherSlot)(request.auth.user) if seconds else nullcontext()


async def _after_waiting(seen: SeenRun, seconds: float) -> SeenRun:
    if seen.run.is_finished or not seconds:
        return seen
    await wait_for_end(seen.run.pk, seconds)
    return await sync_to_async(seen.reloaded)()


def _reply(run: RunChange | RunConflict) -> Reply[RunOut]:
    if isinstance(run, RunConflict):
        return Reply(409, run)
    return Reply(200 if run.finished_at else 202, run)
