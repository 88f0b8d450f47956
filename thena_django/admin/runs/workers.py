"""The processes that execute runs."""

from typing import Any

from django.contrib import admin
from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from ...db.clock import database_now
from ...execution import queue
from ...execution.worker.health import Health, check_health
from ...models import Run, Worker
from ...models.access import visible_to
from ..generic import display
from ..generic.display import count
from ..generic.model_admin import ThenaAdmin
from ..live.changes import ChangeToken


def stranded_warning(user: Any, among: QuerySet[Run] | None = None) -> str:
    """Return a warning about due or stalled runs that no worker serves, or "" if there are none.

    It counts only runs that this user may reach.
    """
    health = check_health()
    shown = Q() if among is None else Q(pk__in=among.values("pk"))
    due = visible_to(user, queue.due()).filter(shown, workflow__in=health.unserved_workflows)
    # Any live worker would take these back.
    stalled = 0 if health.workers else visible_to(user, queue.abandoned()).filter(shown).count()
    return " ".join(filter(None, [_stalled_warning(stalled), _queued_warning(due, health)]))


def _stalled_warning(number: int) -> str:
    text = ngettext(
        "%(count)s run has stalled: its worker is gone, and no other is alive.",
        "%(count)s runs have stalled: their worker is gone, and no other is alive.",
        number,
    )
    return text % {"count": count(number)} if number else ""


def _queued_warning(due: QuerySet[Run], health: Health) -> str:
    if not (number := due.count()):
        return ""
    if not health.workers:
        return ngettext(
            "%(count)s run is queued and no worker is alive.",
            "%(count)s runs are queued and no worker is alive.",
            number,
        ) % {"count": count(number)}
    names = ", ".join(due.order_by("workflow").values_list("workflow", flat=True).distinct())
    return ngettext(
        "%(count)s run is queued for a workflow that no live worker knows: %(names)s.",
        "%(count)s runs are queued for workflows that no live worker knows: %(names)s.",
        number,
    ) % {"count": count(number), "names": names}


def with_liveness(workers: QuerySet[Worker]) -> QuerySet[Any]:
    """Annotate workers with `is_alive`, and put the living first."""
    is_alive = ExpressionWrapper(Q(expires_at__gt=database_now()), output_field=BooleanField())
    return workers.annotate(is_alive=is_alive).order_by("-is_alive", "name")


def workers_state() -> list[Any]:
    columns = ("pk", "is_alive", "is_draining", "is_healthy", "load")
    return list(with_liveness(Worker.objects.all()).values_list(*columns))


def worker_badge(worker: Any) -> str:
    if not worker.is_alive:
        return display.badge("failed", gettext("Dead"))
    if worker.is_draining:
        return display.badge("waiting", gettext("Draining"))
    if not worker.is_healthy:
        return display.badge("failed", gettext("Stuck"))
    return display.badge("completed", gettext("Alive"))


def worker_load(worker: Any) -> str:
    if not worker.is_alive:
        return "–"
    text = gettext("%(load)s of %(capacity)s") % {"load": worker.load, "capacity": worker.capacity}
    return display.with_bar(text, display.share(worker.load, worker.capacity), "running")


def last_heartbeat(worker: Worker) -> str:
    seconds = max(0, round((timezone.now() - worker.heartbeat_at).total_seconds()))
    ago = gettext("%s s") % seconds if seconds < 60 else display.duration(seconds)
    return gettext("%s ago") % ago


class WorkerAdmin(ThenaAdmin):
    is_live = True
    actions = None
    ordering = []
    list_display = ("process", "state", "busy", "heartbeat", "started", "serves")
    fields = (
        *("name", "state", "is_embedded", "busy", "stuck_threads"),
        *("heartbeat", "started", "all_workflows"),
    )
    readonly_fields = fields

    def restrict(self, request: HttpRequest, rows: QuerySet[Worker]) -> QuerySet[Worker]:
        return with_liveness(rows)  # Workers belong to no tenant.

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        self.require_view_permission(request)
        warning = {"stranded": stranded_warning(request.user)}
        return super().changelist_view(request, warning | (extra_context or {}))

    def list_token(self, request: HttpRequest) -> ChangeToken:
        beats = list(Worker.objects.order_by("pk").values_list("heartbeat_at"))
        return ChangeToken((workers_state(), beats))

    @admin.display(description=_("worker"))
    def process(self, worker: Worker) -> str:
        kind = gettext("In the web server") if worker.is_embedded else "thena_worker"
        return display.two_lines(worker.name, kind)

    @admin.display(description=_("status"))
    def state(self, worker: Worker) -> str:
        return worker_badge(worker)

    @admin.display(description=_("running"))
    def busy(self, worker: Worker) -> str:
        return worker_load(worker)

    @admin.display(description=_("last heartbeat"))
    def heartbeat(self, worker: Worker) -> str:
        return last_heartbeat(worker)

    @admin.display(description=_("started"))
    def started(self, worker: Worker) -> str:
        return display.moment(worker.started_at)

    @admin.display(description=_("workflows"))
    def serves(self, worker: Worker) -> str:
        names = display.excerpt(self.all_workflows(worker))
        return format_html('<span class="thena-wrap thena-quiet">{}</span>', names)

    @admin.display(description=_("workflows"))
    def all_workflows(self, worker: Worker) -> str:
        return ", ".join(sorted(worker.workflows))
