from ninja import Query, Router
from ninja import Status as Reply
from pydantic import Field

from ...execution.worker.health import check_health
from ...models import Worker
from ..access.auth import ApiRequest
from ..errors import Error, or_errors
from ..output import Moment, Output
from ..pagination import Page, Paging

router = Router(tags=["workers"])


class HealthOut(Output):
    is_ok: bool
    workers: int = Field(description="Alive, and not leaving.")
    queued: int = Field(description="Runs that are due and not claimed.")
    oldest_queued_seconds: float
    unserved_workflows: list[str] = Field(description="With a due run that no worker knows.")


class HealthError(HealthOut, Error):
    """An error that is also the health report."""


class WorkerOut(Output):
    name: str
    is_embedded: bool
    is_draining: bool
    workflows: list[str]
    capacity: int
    load: int
    started_at: Moment
    heartbeat_at: Moment


@router.get(
    "/health", response=or_errors({200: HealthOut, 503: HealthError | Error}), url_name="health"
)
def get_health(request: ApiRequest) -> Reply[HealthOut]:
    """Report health: 503 if no worker is alive, or none knows a workflow that has a due run."""
    request.auth.require("view_worker", "act_as")
    health = HealthOut.model_validate(check_health())
    if health.is_ok:
        return Reply(200, health)
    detail = "No worker is alive. Start one with `manage.py thena_worker`."
    if health.workers:
        detail = f"No live worker knows: {', '.join(health.unserved_workflows)}."
    return Reply(503, HealthError(**dict(health), code="no_worker", detail=detail, problems=[]))


@router.get("/workers", response=or_errors({200: Page[WorkerOut]}), url_name="workers")
def list_workers(request: ApiRequest, query: Query[Paging]) -> Page[WorkerOut]:
    """List the workers that are alive, newest first."""
    request.auth.require("view_worker")
    return query.page(Worker.objects.alive(), WorkerOut.model_validate)
