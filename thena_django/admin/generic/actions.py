"""Things that staff do to rows. Each is a button, a list action, a permission and a log entry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from django.contrib import admin, messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import Q, QuerySet
from django.http import (
    HttpRequest,
    HttpResponse,
    HttpResponseNotAllowed,
    HttpResponseRedirect,
    JsonResponse,
)
from django.utils.html import format_html
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from ...db.transactions import writes
from ...engine.errors import UnknownApproval, UnknownRun
from ...execution.control import describe_reason
from ..live.views import is_update
from .display import admin_url, count, page_url
from .forms import AlreadySubmitted, acting_once
from .icons import icon

if TYPE_CHECKING:
    from django.utils.functional import _StrOrPromise

#: One request does this many at most.
MAX_ROWS = 1_000
_LISTED_ROWS = 20


@dataclass(frozen=True)
class Outcome:
    is_done: bool
    text: str


@dataclass(frozen=True, kw_only=True)
class Action:
    #: The end of its URL. The list action is "{name}_selected".
    name: str
    #: As in `has_{permission}_permission(request)`, a method of the admin.
    permission: str
    label: "_StrOrPromise"
    #: With %(verbose_name_plural)s.
    list_label: "_StrOrPromise"
    icon: str
    #: What will happen, for the confirmation page and the button's tooltip.
    explanation: "_StrOrPromise"
    #: Called with the row, the reason and the user. It calls one of `audit.actions`.
    perform: Callable[[Any, str, Any], Outcome]
    #: The rows that "select all" means.
    applies_to: Q = field(default_factory=Q)
    #: The order in which many rows are taken, if it matters.
    order: Sequence[str] = ()
    #: Asks for a reason when set.
    reason_help: "_StrOrPromise" = ""
    #: "plain", "primary" or "danger".
    look: str = "plain"
    #: Its button leads to the confirmation page, and does not act at once.
    confirms: bool = False
    #: Renders what else the confirmation page says of these rows.
    caveat: Callable[[HttpRequest, list[Any]], str] = lambda request, rows: ""


def button(
    request: HttpRequest, action: Action, row: Any, about: str, form: str = "", url: str = ""
) -> SafeString:
    """Render an action's button.

    It submits `form`, by default the empty one on every page, to `url`, by default the row's own.
    """
    if not (url := url or admin_url(request, type(row), action.name, row.pk)):
        return SafeString()
    label = f"{action.label}: {about}"
    if action.confirms:
        return format_html(
            '<a class="thena-button thena-{}" href="{}" data-key="{}" aria-label="{}">{}{}</a>',
            *(action.look, url, action.name, label, icon(action.icon), action.label),
        )
    return format_html(
        '<button class="thena-button thena-{}" form="{}" formaction="{}" data-key="{}" title="{}"'
        ' aria-label="{}" data-reason-help="{}">{}{}</button>',
        *(action.look, form or "thena-act", url, action.name, action.explanation),
        *(label, action.reason_help, icon(action.icon), action.label),
    )


def reason_button(about: str) -> SafeString:
    """Render the button that offers its neighbours again in a dialog, with a field for a reason."""
    label = _("Give a reason")
    return format_html(
        '<button type="button" class="thena-button thena-reason-button" data-key="reason"'
        ' data-asks-reason="{}" title="{}" aria-label="{}: {}">{}</button>',
        *(about, label, label, about, icon("pencil")),
    )


def buttons(
    request: HttpRequest, offered: Sequence[Action], row: Any, about: str, form: str = ""
) -> SafeString:
    """Render the actions' buttons. A `form` has its own field for a reason, if it needs one."""
    found = [button(request, each, row, about, form) for each in offered]
    if not form and any(each.reason_help for each in offered):
        found.append(reason_button(about))
    return SafeString("".join(found))


class ActionAdmin(Protocol):
    """What an action needs of its `ThenaAdmin`."""

    model: Any
    opts: Any

    def may(self, request: HttpRequest, action: Action) -> bool: ...
    def has_view_permission(self, request: HttpRequest) -> bool: ...
    def require_view_permission(self, request: HttpRequest) -> None: ...
    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]: ...
    def get_object(self, request: HttpRequest, object_id: str) -> Any: ...
    def describe(self, row: Any) -> str: ...
    def badge_of(self, row: Any) -> str: ...
    def render_page(
        self, request: HttpRequest, template: str, title: str, context: dict[str, Any], /
    ) -> HttpResponse: ...


def act_on_one(
    model_admin: ActionAdmin, action: Action, request: HttpRequest, object_id: str
) -> HttpResponse:
    if not model_admin.may(request, action):
        raise PermissionDenied
    if action.confirms:
        model_admin.require_view_permission(request)
        return _confirm(model_admin, action, request, [model_admin.get_object(request, object_id)])
    if request.method != "POST":
        return HttpResponseNotAllowed(["POST"])
    row = model_admin.get_object(request, object_id)
    about = model_admin.describe(row) if model_admin.has_view_permission(request) else str(row)
    return act_and_report(action, request, row, about, return_url(request, model_admin))


def act_and_report(
    action: Action, request: HttpRequest, row: Any, about: str, next_url: str
) -> HttpResponse:
    try:
        with acting_once(request):
            outcome = _perform(action, request, row)
    except AlreadySubmitted:
        outcome = Outcome(False, _("This form had been sent already."))
    level = messages.SUCCESS if outcome.is_done else messages.WARNING
    return report(request, level, f"{about}: {outcome.text}", next_url)


def report(request: HttpRequest, level: int, text: str, next_url: str) -> HttpResponse:
    """Answer a form: in place if a page's script sent it, and otherwise on the next page."""
    if is_update(request):
        return JsonResponse({"level": messages.DEFAULT_TAGS[level], "text": text})
    if text:
        messages.add_message(request, level, text)
    return HttpResponseRedirect(next_url)


def list_action(action: Action) -> Callable[..., HttpResponse | None]:
    @admin.action(description=action.list_label, permissions=[action.permission])
    def run_action(
        model_admin: Any, request: HttpRequest, rows: QuerySet[Any]
    ) -> HttpResponse | None:
        if "confirmed" in request.POST:
            try:
                with acting_once(request):
                    return _act_on_many(model_admin, action, request)
            except AlreadySubmitted:
                messages.warning(request, _("This form had been sent already."))
                return None
        if request.POST.get("select_across") in ("1", "True"):
            rows = rows.filter(action.applies_to)
        if action.order:
            rows = rows.order_by(*action.order)
        if chosen := list(rows[: MAX_ROWS + 1]):
            return _confirm(model_admin, action, request, chosen)
        messages.warning(request, _("This action applies to none of the selected rows."))
        return None

    run_action.__name__ = f"{action.name}_selected"
    return run_action


def _confirm(
    model_admin: ActionAdmin, action: Action, request: HttpRequest, rows: list[Any]
) -> HttpResponse:
    chosen = rows[:MAX_ROWS]
    context = {
        "action": action,
        # The ids go along, so that rows which arrive after the count was shown are left alone.
        "ids": [str(row.pk) for row in chosen],
        "rows": [_summary(model_admin, request, row) for row in chosen[:_LISTED_ROWS]],
        "unlisted": max(0, len(chosen) - _LISTED_ROWS),
        "is_cut": len(rows) > MAX_ROWS,
        "caveat": action.caveat(request, chosen),
    }
    title = _("%(verb)s %(count)s %(rows)s?") % {
        "verb": action.label,
        "count": count(len(chosen)),
        "rows": model_admin.opts.verbose_name_plural if rows[1:] else model_admin.opts.verbose_name,
    }
    return model_admin.render_page(request, "admin/thena_django/confirm.html", title, context)


def _act_on_many(model_admin: ActionAdmin, action: Action, request: HttpRequest) -> HttpResponse:
    ids = set(request.POST["confirmed"].split())
    if len(ids) > MAX_ROWS:
        raise BadRequest(f"An action takes at most {MAX_ROWS} rows.")
    # Not the list's rows: one that has left the list's filter since must still be reported.
    rows = model_admin.get_queryset(request).filter(pk__in=ids).order_by(*action.order or ["-pk"])
    results = []
    for row in rows:
        summary = _summary(model_admin, request, row)
        results.append(summary | {"outcome": _perform(action, request, row)})
    done = sum(result["outcome"].is_done for result in results)
    title = _("%(verb)s: %(done)s of %(count)s done") % {
        "verb": action.label,
        "done": count(done),
        "count": count(len(ids)),
    }
    context = {"action": action, "rows": results, "missing": len(ids) - len(results)}
    return model_admin.render_page(request, "admin/thena_django/outcomes.html", title, context)


def _summary(model_admin: ActionAdmin, request: HttpRequest, row: Any) -> dict[str, Any]:
    return {
        "label": model_admin.describe(row),
        "url": page_url(request, type(row), row.pk),
        "badge": model_admin.badge_of(row),
    }


@writes
def _perform(action: Action, request: HttpRequest, row: Any) -> Outcome:
    reason = describe_reason(request.POST.get("reason", "")).strip() if action.reason_help else ""
    try:
        return action.perform(row, reason, request.user)
    except (UnknownRun, UnknownApproval):
        return Outcome(False, _("It no longer exists."))


def return_url(request: HttpRequest, model_admin: ActionAdmin) -> str:
    wanted = request.POST.get("next") or request.GET.get("next", "")
    if url_has_allowed_host_and_scheme(wanted, {request.get_host()}, request.is_secure()):
        return wanted
    return admin_url(request, model_admin.model, "changelist")
