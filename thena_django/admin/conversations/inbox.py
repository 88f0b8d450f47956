"""The front desk's page: who waits for a person, whom staff have, and who wrote last."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Count, F, Max, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from ...models import Conversation, InboundMessage, Message, OutboundMessage, Presence
from ...models.access import visible_to
from ..generic import display
from ..generic.pages import PageAdmin
from ..generic.troubles import troubles, troubles_state
from ..live.changes import ChangeToken
from .desk.assignment import CHOICES, PARAMETER, assigned
from .desk.presence import colleagues_present
from .labels import translate_labels
from .outbound import failure_of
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
    #: What is wrong with a reply that has not reached the contact.
    trouble: str
    present: list[Presence]


@dataclass(frozen=True)
class Tab:
    label: Any
    url: str
    waiting: int
    is_current: bool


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
        whose = request.GET.get(PARAMETER, "")
        whose = whose if whose in dict(CHOICES) else ""
        context = {
            "troubles": troubles(request),
            "whose": whose,
            "tabs": _tabs(request, whose),
            "sections": _sections(request, whose),
            "problems": _problems(request),
            "conversations_url": display.page_url(request, Conversation),
            "socket_url": display.admin_url(request, self.model, "list_socket"),
        }
        return self.render_page(request, "admin/thena_django/inbox.html", _("Inbox"), context)

    def list_token(self, request: HttpRequest) -> ChangeToken:
        listed = conversation_list_token(visible_to(request.user, Conversation.objects.all()))
        outbox = OutboundMessage.objects.delayed().aggregate(Count("pk"), Sum("attempts"))
        failures = recent_problems(OutboundMessage, "created_at").count()
        present = list(colleagues_present(request).values_list("pk", "is_typing"))
        return ChangeToken((listed.state, outbox, failures, present, troubles_state(request)))


def conversation_list_token(rows: QuerySet[Conversation]) -> ChangeToken:
    latest = rows.order_by("-last_active_at").values_list("pk", "last_active_at").first()
    at_the_desk = rows.filter(WITH_STAFF | Q(assigned_to__isnull=False)).order_by("assigned_to_id")
    counts = (Count("pk"), Count("waiting_since"), Count("held_at"))
    takeovers = list(at_the_desk.values_list("assigned_to_id").annotate(*counts))
    return ChangeToken((latest, takeovers, Message.objects.aggregate(Max("pk"))))


def _tabs(request: HttpRequest, current: str) -> list[Tab]:
    choices = {"": _("Everyone's"), **dict(CHOICES)}
    counts = {f"n_{key}": Count("pk", filter=assigned(key, request.user)) for key in choices}
    waiting = visible_to(request.user, Conversation.objects.waiting()).aggregate(**counts)
    urls = {key: f"{request.path}?{PARAMETER}={key}" if key else request.path for key in choices}
    return [Tab(choices[key], urls[key], waiting[f"n_{key}"], key == current) for key in choices]


def _sections(request: HttpRequest, whose: str) -> list[Section]:
    rows = visible_to(request.user, Conversation.objects.real())
    rows = rows.filter(assigned(whose, request.user))
    waiting, held = rows.waiting(), rows.held().filter(waiting_since=None)
    others = rows.exclude(WITH_STAFF).order_by("-last_active_at")
    return [
        Section(
            "waiting",
            _("Waiting for a person"),
            _("None.") if whose else _("Nobody is waiting."),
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
    found = list(rows.select_related("held_by", "assigned_to")[:limit])
    said, stuck = _last_said(request, found), _stuck_replies(found)
    present = list(colleagues_present(request).filter(conversation__in=found))
    return [
        Row(
            each,
            _excerpt(each, said.get(each.pk) or ""),
            stuck.get(each.pk, ""),
            [page for page in present if page.conversation_id == each.pk],
        )
        for each in found
    ]


def _excerpt(conversation: Conversation, text: str) -> str:
    return display.excerpt(translate_labels(text) if conversation.inbox else text)


def _stuck_replies(conversations: Sequence[Conversation]) -> dict[int, str]:
    """Describe each one's latest reply that is delayed, or has failed during the contact's wait."""
    theirs = OutboundMessage.objects.filter(conversation__in=conversations)
    failed = theirs.with_problem().filter(created_at__gte=F("conversation__waiting_since"))
    rows = (theirs.delayed() | failed).defer("text").order_by("pk")
    return {row.conversation_id: _describe_trouble(row) for row in rows}


def _describe_trouble(row: OutboundMessage) -> str:
    sentences: dict[str, str] = {
        OutboundMessage.Status.FAILED: _("A reply failed."),
        OutboundMessage.Status.UNKNOWN: _("A reply may not have arrived."),
    }
    sentence = sentences.get(row.status, _("A reply has not left yet, and will be tried again."))
    return f"{sentence} {failure_of(row)}"


def _last_said(request: HttpRequest, conversations: Sequence[Conversation]) -> dict[int, str]:
    said = Message.objects.for_contact().filter(conversation=OuterRef("pk"), role=Message.Role.USER)
    said = visible_to(request.user, said.filter(exchange__isnull=False))
    last = said.order_by("-exchange", "-sequence").values(start=Left("content", 300))[:1]
    rows = Conversation.objects.filter(pk__in=[each.pk for each in conversations])
    return dict(rows.annotate(said=Subquery(last)).values_list("pk", "said"))


def _problems(request: HttpRequest) -> list[tuple[str, str]]:
    """Return a sentence about each kind of recent problem, with the address of its list."""
    found = []
    outbox = display.page_url(request, OutboundMessage)
    if outbox and (count := visible_to(request.user, OutboundMessage.objects.delayed()).count()):
        text = ngettext(
            "%s message could not be sent yet, and will be tried again.",
            "%s messages could not be sent yet, and will be tried again.",
            count,
        )
        found.append((text % display.count(count), f"{outbox}?problem=delayed"))
    if count := _count_problems(request, OutboundMessage, "created_at"):
        text = ngettext(
            "%s message of the last 24 hours failed, or may not have arrived.",
            "%s messages of the last 24 hours failed, or may not have arrived.",
            count,
        )
        found.append((text % display.count(count), f"{outbox}?problem=yes"))
    if count := _count_problems(request, InboundMessage, "received_at"):
        text = ngettext(
            "%s item that came in the last 24 hours has a problem.",
            "%s items that came in the last 24 hours have a problem.",
            count,
        )
        url = f"{display.page_url(request, InboundMessage)}?problem=yes"
        found.append((text % display.count(count), url))
    return found


def _count_problems(request: HttpRequest, model: Any, time_column: str) -> int:
    if not display.page_url(request, model):
        return 0
    return int(visible_to(request.user, recent_problems(model, time_column)).count())


def recent_problems(model: Any, time_column: str) -> Any:
    newest = model.objects.aggregate(newest=Max("pk"))["newest"] or 0
    recent = {"pk__gt": newest - _CHECKED_ROWS, f"{time_column}__gte": timezone.now() - _RECENT}
    return model.objects.with_problem().filter(**recent)
