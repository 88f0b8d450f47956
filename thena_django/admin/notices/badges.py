"""What needs a member of staff now, counted from the rows that they may reach."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, Max, Model, QuerySet
from django.http import HttpRequest, JsonResponse
from django.utils import timezone
from django.utils.translation import ngettext_lazy, pgettext_lazy

from ...db.clock import database_now
from ...execution.worker.health import late_sends
from ...models import Approval, Conversation, Notice, NoticeDelivery, OutboundMessage, Run, Worker
from ...models.access import visible_to
from ...notices import kinds, watch
from ...notices.kinds import Kind
from ..conversations.inbox import recent_problems
from ..generic import display
from ..generic.icons import icon
from ..generic.troubles import visible_outages

#: How long a death shows once another worker has taken over.
_DEATH_SECONDS = 10 * 60
_RECENT = timedelta(days=1)
#: Whoever serves contacts needs to know that the bot cannot.
_ALL_STAFF = (Conversation, Run, Approval, Worker)
_PAGES_OF = {"inbox": "conversation", "dashboard": "run"}
_UNDELIVERED = Kind(
    name="notice.undelivered",
    headline=ngettext_lazy(
        "%(count)s notice has not reached its e-mail or webhook",
        "%(count)s notices have not reached their e-mail or webhook",
        "count",
    ),
    page="notice",
    query="show=undelivered",
)

#: How many there are, and a number that grows when one joins, even as another leaves.
Tally = tuple[int, float]


@dataclass(frozen=True)
class Badge:
    kind: Kind
    label: Any
    icon: str
    #: It is shown to whoever may view one of these.
    models: tuple[type[Model], ...]
    #: Is given the user.
    tally: Callable[[Any], Tally]
    is_fault: bool = True


def _tally(rows: QuerySet[Any], growing: str = "pk") -> Tally:
    count, newest = rows.aggregate(count=Count("pk"), newest=Max(growing)).values()
    return count, newest.timestamp() if isinstance(newest, datetime) else newest or 0


def _of_visible(rows: Callable[[], QuerySet[Any]], growing: str = "pk") -> Callable[[Any], Tally]:
    return lambda user: _tally(visible_to(user, rows()), growing)


def _undelivered() -> QuerySet[Notice]:
    failing = NoticeDelivery.objects.filter(failed_at__gte=timezone.now() - _RECENT)
    return Notice.objects.filter(pk__in=failing.values("notice"))


def _outages(user: Any) -> Tally:
    return _tally(visible_outages(user))


def _no_worker(user: Any) -> Tally:
    has_died = Worker.objects.dead().exists() and not Worker.objects.alive().exists()
    return int(has_died or bool(watch.unattended_work())), 0


def _deaths(user: Any) -> Tally:
    if not Worker.objects.alive().exists():  # The other badge says so, and more.
        return 0, 0
    return _tally(Worker.objects.dead().filter(expires_at__gt=database_now(-_DEATH_SECONDS)))


BADGES = (
    Badge(
        kinds.CONTACT_WAITING,
        pgettext_lazy("badge", "Waiting"),
        "person",
        (Conversation,),
        _of_visible(Conversation.objects.waiting, "waiting_since"),
        is_fault=False,
    ),
    Badge(
        kinds.APPROVAL_PENDING,
        pgettext_lazy("badge", "Approvals"),
        "tick",
        (Approval,),
        _of_visible(watch.pending_approvals),
        is_fault=False,
    ),
    Badge(
        kinds.SITE_NOTICE,
        pgettext_lazy("badge", "Notices"),
        "file",
        (Notice,),
        _of_visible(Notice.objects.open),
        is_fault=False,
    ),
    Badge(
        kinds.APPROVAL_EXPIRING,
        pgettext_lazy("badge", "Expiring"),
        "clock",
        (Approval,),
        _of_visible(watch.expiring_approvals),
    ),
    Badge(
        kinds.SEND_FAILED,
        pgettext_lazy("badge", "Not sent"),
        "send",
        (OutboundMessage,),
        _of_visible(lambda: recent_problems(OutboundMessage, "created_at")),
    ),
    Badge(
        kinds.SEND_DELAYED,
        pgettext_lazy("badge", "Late"),
        "retry",
        (OutboundMessage,),
        _of_visible(late_sends),
    ),
    Badge(
        _UNDELIVERED,
        pgettext_lazy("badge", "Undelivered"),
        "ban",
        (Notice,),
        _of_visible(_undelivered),
    ),
    Badge(
        kinds.WORKER_MISSING, pgettext_lazy("badge", "No worker"), "alert", _ALL_STAFF, _no_worker
    ),
    Badge(kinds.PROVIDER_DOWN, pgettext_lazy("badge", "Outage"), "model", _ALL_STAFF, _outages),
    Badge(
        kinds.WORKER_STUCK,
        pgettext_lazy("badge", "Worker stuck"),
        "pause",
        (Worker,),
        lambda user: _tally(watch.stuck_workers()),
    ),
    Badge(kinds.WORKER_DIED, pgettext_lazy("badge", "Worker died"), "alert", (Worker,), _deaths),
)


def badges_view(request: HttpRequest) -> JsonResponse:
    shown = []
    for badge in BADGES:
        if any(_may_view(request, str(model._meta.model_name)) for model in badge.models):
            count, newest = badge.tally(request.user)
            if count:
                shown.append(_describe(request, badge, count) | {"newest": newest})
    return JsonResponse({"badges": shown})


def _describe(request: HttpRequest, badge: Badge, count: int) -> dict[str, Any]:
    kind = badge.kind
    may_open = _may_view(request, _PAGES_OF.get(kind.page, kind.page))
    url = display.admin_url(request, kind.page, "changelist") if may_open else ""
    return {
        "kind": kind.name,
        "count": count,
        "figure": "" if kind is kinds.WORKER_MISSING else display.count(count),
        # An expiring approval is also a pending one.
        "addsToTitle": 0 if kind is kinds.APPROVAL_EXPIRING else count,
        "label": badge.label,
        "text": kind.describe(count),
        "url": f"{url}?{kind.query}" if url and kind.query else url,
        "icon": icon(badge.icon),
        "isFault": badge.is_fault,
    }


def _may_view(request: HttpRequest, model_name: str) -> bool:
    return request.user.has_perm(f"thena_django.view_{model_name}")
