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


class DownProviderOut(Output):
    model: str
    since: Moment
    parked: int


class HealthOut(Output):
    is_ok: bool
    workers: int = Field(description="Alive, and not leaving.")
    queued: int = Field(description="Runs that are due and not claimed.")
    oldest_queued_seconds: float
    unserved_workflows: list[str] = Field(description="With a due run that no worker knows.")
    providers_down: list[DownProviderOut]
    parked: int = Field(description="Runs that wait for a provider to come back.")
    stuck_threads: int = Field(description="Held by sync code that has not returned.")
    unhealthy_workers: list[str] = Field(description="Out of threads, or with a blocked loop.")
    late_sends: int = Field(description="Messages that have not left after 30 seconds.")
    oldest_unsent_seconds: float = Field(description="Of the late ones.")


class HealthError(HealthOut, Error):
    """An error that is also the health report."""


class WorkerOut(Output):
    name: str
    is_embedded: bool
    is_draining: bool
    workflows: list[str]
    capacity: int
    load: int
    stuck_threads: int
    is_healthy: bool
    started_at: Moment
    heartbeat_at: Moment


@router.get(
    "/health", response=or_errors({200: HealthOut, 503: HealthError | Error}), url_name="health"
)
def get_health(request: ApiRequest) -> Reply[HealthOut]:
    """Report health: 503 if no worker is alive, one is stuck, or none knows a due run."""
    request.auth.require("view_worker", "act_as")
    health = HealthOut.model_validate(check_health())
    if health.is_ok:
        return Reply(200, health)
    code, detail = "no_worker", "No worker is alive. Start one with `manage.py thena_worker`."
    if health.workers and health.unserved_workflows:
        detail = f"No live worker knows: {', '.join(health.unserved_workflows)}."
    elif health.workers:
        code, detail = "worker_stuck", f"Stuck: {', '.join(health.unhealthy_workers)}."
    return Reply(503, HealthError(**dict(health), code=code, detail=detail, problems=[]))


@router.get("/workers", response=or_errors({200: Page[WorkerOut]}), url_name="workers")
def list_workers(request: ApiRequest, query: Query[Paging]) -> Page[WorkerOut]:
    """List the workers that are alive, newest first."""
    request.auth.require("view_worker")
    return query.page(Worker.objects.alive(), WorkerOut.model_validate)
