"""The warning that queued runs have nobody to take them."""

from typing import Any

from django.db.models import QuerySet
from django.utils.translation import ngettext

from ...execution import queue
from ...execution.worker.health import check_health
from ...models import Run
from ...models.access import visible_to
from ..generic.display import count


def stranded_warning(user: Any, among: QuerySet[Run] | None = None) -> str:
    """It speaks only of runs that this user may reach. "" when all is well."""
    health = check_health()
    due = visible_to(user, queue.due()).filter(workflow__in=health.unserved_workflows)
    if among is not None:
        due = due.filter(pk__in=among.values("pk"))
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
