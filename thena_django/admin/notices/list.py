"""What staff were told, and whether it reached each destination."""

from typing import Any

from django.contrib import admin
from django.db.models import Count, Max, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...audit import actions
from ...models import Conversation, Notice, NoticeDelivery, Run
from ...models.access import visible_to
from ...notices.kinds import kind_named
from ..generic import display
from ..generic.actions import Action, Outcome
from ..generic.model_admin import ThenaAdmin
from ..live.changes import ChangeToken
from .badges import badges_view

_LOOKS = {"pending": "queued", "delivered": "completed", "skipped": "cancelled"}


def _undelivered() -> Q:
    return Q(pk__in=NoticeDelivery.objects.with_problem().values("notice"))


def _dismiss(notice: Notice, reason: str, user: Any) -> Outcome:
    if actions.dismiss(user, notice):
        return Outcome(True, gettext("Dismissed."))
    return Outcome(False, gettext("Nothing changed: it is not open."))


def _resend(notice: Notice, reason: str, user: Any) -> Outcome:
    if actions.resend_notice(user, notice):
        return Outcome(True, gettext("It will be sent again."))
    return Outcome(False, gettext("Nothing changed: it has failed at no present destination."))


DISMISS = Action(
    name="dismiss",
    permission="handle",
    label=_("Dismiss"),
    list_label=_("Dismiss selected %(verbose_name_plural)s"),
    icon="tick",
    explanation=_("It leaves everyone's badge, and stays in this list."),
    perform=_dismiss,
    applies_to=Q(open_since__isnull=False),
)
RESEND = Action(
    name="resend",
    permission="handle",
    label=_("Send again"),
    list_label=_("Send selected %(verbose_name_plural)s again"),
    icon="retry",
    explanation=_("It is queued again for each destination that it has not reached."),
    perform=_resend,
    applies_to=_undelivered(),
)


def actions_for(notice: Notice) -> list[Action]:
    has_failed = any(delivery.failed_at for delivery in notice.deliveries.all())
    return [
        each for each, applies in ((DISMISS, notice.open_since), (RESEND, has_failed)) if applies
    ]


class ShowFilter(admin.SimpleListFilter):
    title = _("status")
    parameter_name = "show"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("open", _("Not dismissed")), ("undelivered", _("Not delivered"))]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if self.value() is None:
            return queryset
        return queryset.open() if self.value() == "open" else queryset.filter(_undelivered())


class NoticeAdmin(ThenaAdmin):
    row_actions = (DISMISS, RESEND)
    is_live = True
    list_display = ("what", "contact", "created", "delivery")
    list_filter = (ShowFilter,)

    def has_handle_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("thena_django.handle_notice")

    def get_own_urls(self) -> list[URLPattern]:
        return [self.view_path("badges/", badges_view, "badges"), *super().get_own_urls()]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Notice]:
        bulky = ("data", "position", "output", "typed_output", "traceback", "reply")
        rows = super().get_queryset(request).select_related("conversation", "run", "dismissed_by")
        return rows.defer(*(f"run__{name}" for name in bulky)).prefetch_related("deliveries")

    def get_list_display(self, request: HttpRequest) -> Any:
        return self.columns_with_buttons(request, actions_for)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        self.require_view_permission(request)
        notice = self.get_object(request, object_id)
        context = {
            "notice": notice,
            "text": _own_text(notice),
            "contact": self.contact(notice),
            "delivery": self.delivery(notice),
            "buttons": self.buttons(request, notice, actions_for(notice)),
            "conversation_url": _url_of(request, Conversation, notice.conversation_id),
            "run_url": _url_of(request, Run, notice.run_id),
            "socket_url": display.admin_url(request, Notice, "list_socket"),
        }
        template = "admin/thena_django/notice.html"
        return self.render_page(request, template, str(notice), context | (extra_context or {}))

    def list_token(self, request: HttpRequest) -> ChangeToken:
        unfinished = NoticeDelivery.objects.unfinished().aggregate(Count("pk"), Max("due_at"))
        newest = Notice.objects.aggregate(Max("pk"))
        return ChangeToken((newest, Notice.objects.open().count(), unfinished))

    @admin.display(description=_("notice"))
    def what(self, notice: Notice) -> str:
        return format_html(
            '<span class="thena-wrap"><bdi>{}</bdi></span> '
            '<span class="thena-line thena-quiet">{}</span>',
            display.excerpt(_own_text(notice), 200),
            notice.kind,
        )

    @admin.display(description=_("contact"))
    def contact(self, notice: Notice) -> str:
        about = notice.run or notice.conversation
        return display.contact_lines(about) if about else "–"

    @admin.display(description=_("created"))
    def created(self, notice: Notice) -> str:
        return display.moment(notice.created_at)

    @admin.display(description=_("delivery"))
    def delivery(self, notice: Notice) -> str:
        lines = [
            (
                display.badge(
                    "failed" if each.failed_at else _LOOKS[each.status],
                    f"{each.destination}: {each.get_status_display()}",
                ),
                display.excerpt(display.translated(each.error, each.coded_error), 300),
            )
            for each in notice.deliveries.all()
        ]
        return (
            format_html_join("", '<div>{} <span class="thena-trouble">{}</span></div>', lines)
            or "–"
        )


def _own_text(notice: Notice) -> str:
    """Return what the notice says. Other kinds' `text` quotes rows with their own permissions."""
    kind = kind_named(notice.kind)
    return notice.text if kind.stays_open else kind.describe(1)


def _url_of(request: HttpRequest, model: type[Run | Conversation], pk: Any) -> str:
    is_visible = pk and visible_to(request.user, model.objects.filter(pk=pk)).exists()
    return display.page_url(request, model, pk) if is_visible else ""
