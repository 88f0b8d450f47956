"""How values look, the same on every page."""

import json
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.contrib.admin.models import LogEntry
from django.contrib.admin.utils import quote
from django.contrib.contenttypes.models import ContentType
from django.db.models import Model
from django.http import HttpRequest
from django.urls import NoReverseMatch, reverse
from django.utils import dateformat, timezone
from django.utils.formats import date_format, number_format
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from ...db.clock import as_aware
from ...engine.wording import decode, text_of, translate
from ...models import Approval, Conversation, OutboundMessage, Run, Status
from .icons import icon

#: A badge does not wrap, and a username may be a long e-mail address.
_NAME_IN_BADGE = 18
_APPROVAL_LOOKS = {
    "pending": "waiting",
    "approved": "completed",
    "rejected": "aborted",
    "expired": "queued",
    "cancelled": "cancelled",
}
_DELIVERY_LOOKS = {
    "pending": "queued",
    "sending": "running",
    "failed": "failed",
    "unknown": "waiting",
    "cancelled": "cancelled",
}


def badge(look: str, label: object, shape: str = "") -> SafeString:
    """Render a status badge.

    `look` is the run status whose colour it takes, and its icon too unless `shape` is given.
    """
    picture = icon(shape or look)
    return format_html('<span class="thena-badge thena-{}">{}{}</span>', look, picture, label)


def run_badge(run: Run) -> SafeString:
    label = run.get_status_display()
    if not run.is_finished and run.abort_requested_at:
        label = _("Aborting")
    elif not run.is_finished and run.stop_requested_at:
        label = _("Stopping")
    elif is_scheduled(run):
        label = _("Scheduled")
    elif run.is_parked:
        label = _("Parked")
    elif is_stalled(run):
        return badge(Status.WAITING, _("Stalled"))
    return badge(run.status, label)


def approval_badge(approval: Approval) -> SafeString:
    return badge(
        "cancelled" if approval.is_withdrawn else _APPROVAL_LOOKS[approval.status], approval.label
    )


def delivery_badge(row: OutboundMessage) -> SafeString:
    return badge(_DELIVERY_LOOKS.get(row.status, "completed"), row.get_status_display())


def takeover_badge(conversation: Conversation) -> SafeString:
    """Render a badge that says who answers the contact."""
    if conversation.taken_over_at:
        name = excerpt(str(conversation.held_by or ""), _NAME_IN_BADGE)
        label = _("With %s") % name if name else _("With staff")
        return badge("waiting" if conversation.waiting_since else "running", label, "person")
    if conversation.is_held or conversation.waiting_since:
        return badge("waiting", _("Needs a person"))
    return badge("queued", _("With the bot"), "agent")


def translated(said: object, coded: Any = None) -> str:
    """Return an exception's or a stored text, in the reader's language if it is ours."""
    return translate(decode(text_of(said), coded), _, count)


def abort_reason(run: Run) -> str:
    if run.end_cause and run.abort_requested_at:
        return run.get_end_cause_display()
    return translated(run.abort_reason, run.coded_reason)


def stop_reason(run: Run) -> str:
    # An abort replaces the stop's cause, and a coded reason says more than one.
    if run.end_cause and not (run.abort_requested_at or run.coded_reason):
        return run.get_end_cause_display()
    return translated(run.stop_reason, run.coded_reason)


def with_problem(text: str, problem: str) -> SafeString:
    return format_html(
        '<span class="thena-wrap"><bdi>{}</bdi></span> <span class="thena-trouble">{}</span>',
        excerpt(text) or ("" if problem else "–"),
        excerpt(problem, 300),
    )


def is_scheduled(run: Run) -> bool:
    is_new = run.status == Status.QUEUED and run.started_at is None
    return is_new and run.run_at is not None and run.due_at > timezone.now()


def is_stalled(run: Run) -> bool:
    """Return whether its worker has gone silent, and no other has taken it back yet."""
    expiry = run.lease_expires_at
    return run.status == Status.RUNNING and expiry is not None and expiry < timezone.now()


def two_lines(first: object, second: object) -> SafeString:
    return format_html(
        '<span class="thena-line"><bdi>{}</bdi></span> '
        '<span class="thena-line thena-quiet"><bdi>{}</bdi></span>',
        first,
        second,
    )


def text_block(text: str) -> SafeString:
    return format_html('<div class="thena-text" dir="auto">{}</div>', text or "–")


def code_block(text: str) -> SafeString:
    return format_html('<pre class="thena-code">{}</pre>', text)


def contact_lines(row: Any) -> SafeString:
    """Render the contact of a run or a conversation, on two lines."""
    known = [text for text in (row.contact_name, row.phone_number, row.session_id) if text]
    first, second = known[0] if known else _("No contact"), known[1] if known[1:] else ""
    if row.is_playground:
        second = format_html('<span class="thena-tag">{}</span>', _("Playground"))
    return two_lines(first, second)


def playground_mark(request: HttpRequest, row: Run | Conversation) -> str:
    """Render the tag of a playground's row. For whoever plays it, it leads back to the chat."""
    if not row.is_playground:
        return ""
    is_own = row.user_id == request.user.pk and request.user.has_perm("thena_django.act_as")
    if url := is_own and admin_url(request, "playground", "chat", row.session_id.partition(":")[2]):
        return format_html(
            '<a class="thena-tag" href="{}">{}</a>', url, _("Back to the playground")
        )
    return format_html('<span class="thena-tag">{}</span>', _("Playground"))


def excerpt(text: str, length: int = 120) -> str:
    start = " ".join(text[: length * 2].split())
    return start if len(start) <= length and len(text) <= length * 2 else f"{start[:length]}…"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return _("%s ms") % round(max(seconds, 0) * 1000)
    if seconds < 59.95:
        return _("%s s") % number_format(round(seconds, 1), 1)
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60 and not rest:
        return _("%s min") % minutes
    if minutes < 60:
        return _("%(minutes)s min %(seconds)s s") % {"minutes": minutes, "seconds": rest}
    return _("%(hours)s h %(minutes)s min") % {"hours": minutes // 60, "minutes": minutes % 60}


def stopwatch(since: datetime) -> SafeString:
    """Render the time since then, which the browser keeps counting."""
    seconds = max(0.0, (timezone.now() - since).total_seconds())
    minutes, rest = divmod(int(seconds), 60)
    start = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return format_html(
        '<span data-stopwatch="{}">{}</span>', f"{seconds:.1f}", f"{start}:{rest:02}"
    )


def elapsed(run: Run) -> str:
    """Format a run's duration by the wall clock, so waiting for an approval counts."""
    if run.started_at is None:
        return "–"
    if run.finished_at is None:
        return stopwatch(run.started_at)
    return duration((run.finished_at - run.started_at).total_seconds())


def moment(value: datetime | None) -> str:
    """Render a short time, with the whole date and time as its tooltip."""
    if value is None:
        return "–"
    local, today = timezone.localtime(as_aware(value)), timezone.localtime(as_aware(timezone.now()))
    if local.date() == today.date():
        pattern = pgettext("format of a time today", "H:i:s")
    elif local.year == today.year:
        pattern = pgettext("format of a time this year", "j M, H:i")
    else:
        pattern = pgettext("format of a time in another year", "j M Y, H:i")
    return format_html(
        '<time datetime="{}" title="{}">{}</time>',
        local.isoformat(timespec="seconds"),
        date_format(local, "DATETIME_FORMAT"),
        dateformat.format(local, pattern),
    )


def count(number: float) -> str:
    return number_format(int(number), force_grouping=True)


def money(amount: Decimal | float) -> str:
    """Format an amount in US dollars.

    A run costs a fraction of a cent, so small amounts keep more places.
    """
    if 0 < float(amount) < 0.0001:
        return f"<{money(0.0001)}"
    places = 2 if amount >= 0.1 else max(2, len(f"{amount:.4f}".rstrip("0").partition(".")[2]))
    figure = number_format(Decimal(f"{amount:.{places}f}"), places, force_grouping=True)
    return pgettext("amount in US dollars", "$%s") % figure


def percent(part: float, whole: float) -> str:
    share = 100 * part / whole if whole else 0
    if 0 < share < 0.05:
        return f"<{percent(1, 1000)}"
    return f"{number_format(round(share, 1), 1 if round(share, 1) % 1 else 0)}%"


def share(part: float, whole: float) -> str:
    """Format a fraction as an SVG length, which no locale may touch."""
    return f"{min(max(100 * part / whole, 0), 100) if whole else 0:.2f}%"


def bar(width: str, look: str, start: str = "0") -> SafeString:
    """Render a horizontal bar.

    It is SVG, because a strict Content Security Policy forbids a width in a style attribute.
    """
    return format_html(
        '<svg class="thena-bar thena-{}" aria-hidden="true">'
        '<rect x="{}" width="{}" height="100%" rx="2"/></svg>',
        look,
        start,
        width,
    )


def with_bar(text: str, width: str, look: str) -> SafeString:
    return format_html(
        '<span class="thena-with-bar">{}<span>{}</span></span>', bar(width, look), text
    )


def pretty(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def inline_arguments(arguments: dict[str, Any]) -> str:
    return excerpt(all_arguments(arguments))


def all_arguments(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{key}: {compact(value)}" for key, value in arguments.items())


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def admin_url(request: HttpRequest, model: type[Model] | str, view: str, *ids: object) -> str:
    """Return an address on the request's AdminSite, or "" if the site leaves that model out."""
    name = model if isinstance(model, str) else model._meta.model_name
    site = request.resolver_match.namespace if request.resolver_match else None
    try:
        args = [quote(str(each)) for each in ids]
        return reverse(f"admin:thena_django_{name}_{view}", args=args, current_app=site)
    except NoReverseMatch:
        return ""


def page_url(request: HttpRequest, model: type[Model], pk: object = None) -> str:
    """Return a row's page or the model's list, or "" if this user cannot open it."""
    if not request.user.has_perm(f"{model._meta.app_label}.view_{model._meta.model_name}"):
        return ""
    if pk is None:
        return admin_url(request, model, "changelist")
    return admin_url(request, model, "change", pk)


def log_entries(row: Model, limit: int) -> list[LogEntry]:
    content_type = ContentType.objects.get_for_model(row)
    entries = LogEntry.objects.filter(content_type=content_type, object_id=str(row.pk))
    return list(entries.select_related("user").order_by("-pk")[:limit])
