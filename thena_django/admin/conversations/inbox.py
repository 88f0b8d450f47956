"""The front desk's page: who waits for a person, whom staff have, and who wrote last."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Count, Max, OuterRef, QuerySet, Subquery
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from ...models import Conversation, InboundMessage, Message, OutboundMessage
from ...models.access import visible_to
from ..generic import display
from ..generic.pages import PageAdmin
from ..generic.troubles import troubles, troubles_state
from ..live.changes import ChangeToken
from .takeover import WITH_STAFF

MAX_LISTED = 50
_LATEST = 10
#: No index finds problems, so they are looked for among so many of the latest rows.
_CHECKED_ROWS = 5_000
_RECENT = timedelta(days=1)


@dataclass(frozen=True)
class Row:
    conversation: Conversation
    last_said: str


@dataclass(frozen=True)
class Section:
    #: The value of the conversation list's filter that shows them all.
    key: str
    title: str
    empty: str
    rows: list[Row]
    total: int | None


class InboxAdmin(PageAdmin):
    permission = "thena_django.view_conversation"

    def get_own_urls(self) -> list[URLPattern]:
        return [self.socket_path("socket/", self._checked_list_token, "list_socket")]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        self.require_view_permission(request)
        context = {
            "sections": _sections(request),
            "troubles": troubles(request),
            "problems": _problems(request),
            "conversations_url": display.page_url(request, Conversation),
            "socket_url": display.admin_url(request, self.model, "list_socket"),
        }
        return self.render_page(request, "admin/thena_django/inbox.html", _("Inbox"), context)

    def list_token(self, request: HttpRequest) -> ChangeToken:
        rows = visible_to(request.user, Conversation.objects.all())
        return ChangeToken((conversation_list_token(rows), troubles_state(request)))


def conversation_list_token(rows: QuerySet[Conversation]) -> ChangeToken:
    latest = rows.order_by("-last_active_at").values_list("pk", "last_active_at").first()
    takeovers = rows.filter(WITH_STAFF).aggregate(Count("waiting_since"), Count("held_at"))
    return ChangeToken((latest, takeovers, Message.objects.aggregate(Max("pk"))))


def _sections(request: HttpRequest) -> list[Section]:
    rows = visible_to(request.user, Conversation.objects.real())
    waiting, held = rows.waiting(), rows.held().filter(waiting_since=None)
    others = rows.exclude(WITH_STAFF).order_by("-last_active_at")
    return [
        Section(
            "waiting",
            _("Waiting for a person"),
            _("Nobody is waiting."),
            _rows(request, waiting.order_by("waiting_since"), MAX_LISTED),
            waiting.count(),
        ),
        Section(
            "staff",
            _("With staff"),
            _("None."),
            _rows(request, held.order_by("-last_active_at"), MAX_LISTED),
            held.count(),
        ),
        Section("bot", _("Latest with the bot"), _("None."), _rows(request, others, _LATEST), None),
    ]


def _rows(request: HttpRequest, rows: QuerySet[Conversation], limit: int) -> list[Row]:
    found = list(rows.select_related("held_by")[:limit])
    said = _last_said(request, found)
    return [Row(each, display.excerpt(said.get(each.pk) or "")) for each in found]


def _last_said(request: HttpRequest, conversations: Sequence[Conversation]) -> dict[int, str]:
    said = Message.objects.for_contact().filter(conversation=OuterRef("pk"), role=Message.Role.USER)
    said = visible_to(request.user, said.filter(exchange__isnull=False))
    last = said.order_by("-exchange", "-sequence").values(start=Left("content", 300))[:1]
    rows = Conversation.objects.filter(pk__in=[each.pk for each in conversations])
    return dict(rows.annotate(said=Subquery(last)).values_list("pk", "said"))


def _problems(request: HttpRequest) -> list[tuple[str, str]]:
    """Return a sentence about each kind of recent problem, with the address of its list."""
    found = []
    if count := _count_problems(request, OutboundMessage, "created_at"):
        text = ngettext(
            "%s message of the last 24 hours failed, or may not have arrived.",
            "%s messages of the last 24 hours failed, or may not have arrived.",
            count,
        )
        found.append((text % display.count(count), display.page_url(request, OutboundMessage)))
    if count := _count_problems(request, InboundMessage, "received_at"):
        text = ngettext(
            "%s item that came in the last 24 hours has a problem.",
            "%s items that came in the last 24 hours have a problem.",
            count,
        )
        found.append((text % display.count(count), display.page_url(request, InboundMessage)))
    return found


def _count_problems(request: HttpRequest, model: Any, time_column: str) -> int:
    if not display.page_url(request, model):
        return 0
    newest = model.objects.aggregate(newest=Max("pk"))["newest"] or 0
    recent = {"pk__gt": newest - _CHECKED_ROWS, f"{time_column}__gte": timezone.now() - _RECENT}
    return int(visible_to(request.user, model.objects.with_problem().filter(**recent)).count())
