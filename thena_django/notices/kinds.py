"""Every kind of notice. To add one, list it here and call `store.raise_notices`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import Exists, OuterRef, Q, Subquery
from django.db.models.fields.json import KT
from django.db.models.lookups import In
from django.utils.translation import gettext_lazy, ngettext_lazy

from ..models import Approval, Notice, ProviderOutage


@dataclass(frozen=True, kw_only=True)
class Kind:
    #: A webhook's `type`. Rows and settings hold it, so it never changes.
    name: str
    #: A lazy plural with `%(count)s`.
    headline: Any
    #: The admin's page that lists them, by its model's name, and that page's query.
    page: str
    query: str = ""
    #: Builds the filter for notices that have been dealt with, and so need no e-mail.
    settled: Callable[[], Q] | None = None
    #: It is stored even with no destination, and counts in the badge until it is dismissed.
    stays_open: bool = False
    #: It is for programs: e-mail gets it only if asked, and a webhook gets each one at once.
    is_routine: bool = False

    def describe(self, count: int) -> str:
        return str(self.headline % {"count": count})


def _no_longer_waits() -> Q:
    later = Notice.objects.filter(
        kind=OuterRef("kind"), conversation=OuterRef("conversation"), pk__gt=OuterRef("pk")
    )
    return Q(conversation__waiting_since=None) | Q(Exists(later))


def _is_decided() -> Q:
    return ~Q(Exists(Approval.objects.filter(run=OuterRef("run"), status=Approval.Status.PENDING)))


def _is_down() -> Q:
    down = ProviderOutage.objects.filter(is_down=True)
    return Q(In(KT("details__model"), Subquery(down.values("model"))))


def _run_end(status: str, headline: Any) -> Kind:
    query = f"status={status}&playground=no"
    return Kind(name=f"run.{status}", headline=headline, page="run", query=query, is_routine=True)


CONTACT_WAITING = Kind(
    name="contact.waiting",
    headline=ngettext_lazy(
        "%(count)s contact is waiting for a person",
        "%(count)s contacts are waiting for a person",
        "count",
    ),
    page="inbox",
    settled=_no_longer_waits,
)
APPROVAL_PENDING = Kind(
    name="approval.pending",
    headline=ngettext_lazy(
        "%(count)s call is waiting for approval",
        "%(count)s calls are waiting for approval",
        "count",
    ),
    page="approval",
    query="status__exact=pending&playground=no",
    settled=_is_decided,
)
APPROVAL_EXPIRING = replace(
    APPROVAL_PENDING,
    name="approval.expiring",
    headline=ngettext_lazy(
        "%(count)s approval is about to expire", "%(count)s approvals are about to expire", "count"
    ),
)
SEND_FAILED = Kind(
    name="send.failed",
    headline=ngettext_lazy(
        "%(count)s message failed, or may not have arrived",
        "%(count)s messages failed, or may not have arrived",
        "count",
    ),
    page="outboundmessage",
    query="problem=yes",
)
SEND_DELAYED = Kind(
    name="send.delayed",
    headline=ngettext_lazy(
        "%(count)s message is late in leaving", "%(count)s messages are late in leaving", "count"
    ),
    page="outboundmessage",
    query="problem=late",
)
PROVIDER_DOWN = Kind(
    name="provider.down",
    headline=ngettext_lazy(
        "%(count)s model has stopped answering", "%(count)s models have stopped answering", "count"
    ),
    page="dashboard",
    settled=lambda: ~_is_down(),
)
PROVIDER_RECOVERED = Kind(
    name="provider.recovered",
    headline=ngettext_lazy(
        "%(count)s model answers again", "%(count)s models answer again", "count"
    ),
    page="dashboard",
    settled=_is_down,
)
MCP_UNAVAILABLE = Kind(
    name="mcp.unavailable",
    headline=ngettext_lazy(
        "%(count)s MCP server cannot be reached", "%(count)s MCP servers cannot be reached", "count"
    ),
    page="run",
)
WORKER_DIED = Kind(
    name="worker.died",
    headline=ngettext_lazy("%(count)s worker has died", "%(count)s workers have died", "count"),
    page="worker",
)
WORKER_STUCK = Kind(
    name="worker.stuck",
    headline=ngettext_lazy("%(count)s worker is stuck", "%(count)s workers are stuck", "count"),
    page="worker",
)
WORKER_MISSING = Kind(
    name="worker.missing",
    headline=gettext_lazy("No worker is alive, so nobody is answered"),
    page="worker",
)
#: What `notify_staff` raises. With a topic it is named "site.TOPIC".
SITE_NOTICE = Kind(
    name="site.notice",
    headline=ngettext_lazy("%(count)s notice for staff", "%(count)s notices for staff", "count"),
    page="notice",
    query="show=open",
    settled=lambda: Q(open_since=None),
    stays_open=True,
)
SPENDING_WARNING = replace(
    SITE_NOTICE,
    name="spending.warning",
    headline=ngettext_lazy(
        "%(count)s spending ceiling is nearly reached",
        "%(count)s spending ceilings are nearly reached",
        "count",
    ),
)
SPENDING_REACHED = replace(
    SITE_NOTICE,
    name="spending.reached",
    headline=ngettext_lazy(
        "%(count)s spending ceiling was reached",
        "%(count)s spending ceilings were reached",
        "count",
    ),
)
RUN_ENDS = {
    status: _run_end(status, headline)
    for status, headline in {
        "completed": ngettext_lazy("%(count)s run completed", "%(count)s runs completed", "count"),
        "failed": ngettext_lazy("%(count)s run failed", "%(count)s runs failed", "count"),
        "stopped": ngettext_lazy("%(count)s run stopped", "%(count)s runs stopped", "count"),
        "aborted": ngettext_lazy(
            "%(count)s run was aborted", "%(count)s runs were aborted", "count"
        ),
    }.items()
}

KINDS = {
    kind.name: kind
    for kind in (
        *(CONTACT_WAITING, APPROVAL_PENDING, APPROVAL_EXPIRING, SEND_FAILED, SEND_DELAYED),
        *(PROVIDER_DOWN, PROVIDER_RECOVERED, WORKER_DIED, WORKER_STUCK, WORKER_MISSING),
        *(SITE_NOTICE, SPENDING_WARNING, SPENDING_REACHED),
        MCP_UNAVAILABLE,
        *RUN_ENDS.values(),
    )
}


def kind_named(name: str) -> Kind:
    """Return the kind, or a general one for a site's topic or a later release's kind."""
    if name.startswith("site."):
        return replace(SITE_NOTICE, name=name)
    return KINDS.get(name) or Kind(name=name, headline=SITE_NOTICE.headline, page="notice")
