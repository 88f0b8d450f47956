"""Tags and filters for the admin's templates: `{% load thena_admin %}`."""

import secrets
from typing import Any

import django
from django import template
from django.apps import apps
from django.template.loader import render_to_string
from django.templatetags.static import static
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

register = template.Library()

_STYLES = ("base", "lists", "transcript", "run", "dashboard", "inbox", "desk", "prompts", "evals")
_SCRIPTS = ("morph", "live", "controls", "reason", "selection", "desk")

# Django imports every tag library, also on a site that has no admin.
if apps.is_installed("django.contrib.admin"):
    from ..admin.evals.trials import read_trials
    from ..admin.generic import costs, display, forms, icons
    from ..admin.live import views

    for function in (
        costs.cost_figure,
        costs.cost_in_full,
        costs.tokens_used,
        display.abort_reason,
        display.approval_badge,
        display.contact_lines,
        display.count,
        display.delivery_badge,
        display.elapsed,
        display.takeover_badge,
        display.moment,
        display.money,
        display.pretty,
        display.run_badge,
        display.stop_reason,
        display.stopwatch,
        display.translated,
    ):
        register.filter(function.__name__, function)
    for tag in (display.bar, display.badge, icons.icon):
        register.simple_tag(tag)


@register.simple_tag(takes_context=True)
def page_url(context: Any, row: Any) -> str:
    return display.page_url(context["request"], type(row), row.pk) if row else ""


@register.simple_tag(takes_context=True)
def trials_of(context: Any, version: Any) -> Any:
    return read_trials(context["request"], version)


@register.simple_tag
def submission_token() -> SafeString:
    """Render the hidden field by which `acting_once` knows a form that is sent again."""
    field = '<input type="hidden" name="{}" value="{}">'
    return format_html(field, forms.TOKEN_FIELD, secrets.token_hex(16))


@register.simple_tag(takes_context=True)
def playground_mark(context: Any, row: Any) -> str:
    return display.playground_mark(context["request"], row)


@register.simple_tag(takes_context=True)
def thena_assets(context: Any) -> SafeString:
    return _asset_tags(context, _STYLES, _SCRIPTS) + thena_badges(context)


@register.simple_tag(takes_context=True)
def thena_badges(context: Any) -> SafeString:
    """Put the badges in the page's header. It goes in the `head`, and a second one is left out."""
    request = context["request"]
    url = display.admin_url(request, "notice", "badges")
    has_room = not (context.get("is_popup") or vars(request).get("_has_thena_badges"))
    if not (url and has_room and request.user.is_staff):
        return SafeString()
    request._has_thena_badges = True
    own = {"url": url, "user_key": str(request.user.pk)}
    markup = render_to_string("admin/thena_django/parts/badges.html", own)
    return markup + _asset_tags(context, ("badges",), ("badges",))


def _asset_tags(context: Any, styles: tuple[str, ...], scripts: tuple[str, ...]) -> SafeString:
    nonce = context.get("csp_nonce")
    if nonce is None:  # django-csp keeps it on the request.
        nonce = getattr(context["request"], "csp_nonce", None)
    extra = "" if nonce is None else format_html(' nonce="{}"', str(nonce))

    def tags(pattern: str, names: tuple[str, ...], suffix: str) -> SafeString:
        urls = ((static(f"thena_django/admin/{name}.{suffix}"), extra) for name in names)
        return format_html_join("\n", pattern, urls)

    links = tags('<link rel="stylesheet" href="{}"{}>', styles, "css")
    return links + tags('<script src="{}" defer{}></script>', scripts, "js")


@register.inclusion_tag("admin/thena_django/parts/live.html", takes_context=True)
def live_indicator(context: Any, socket_url: str) -> dict[str, Any]:
    """Make the page live: its `data-live` elements are kept up to date, by their ids."""
    return {"socket_url": socket_url if views.has_sockets(context["request"]) else ""}


@register.inclusion_tag("admin/thena_django/parts/breadcrumbs.html", takes_context=True)
def breadcrumbs(context: Any) -> dict[str, Any]:
    opts, request, list_url = context["opts"], context["request"], context["list_url"]
    return {
        "request": request,
        "app": apps.get_app_config(opts.app_label),
        "list_name": opts.verbose_name_plural,
        "list_url": list_url,
        "title": context["title"],
        "is_list": request.path == list_url and request.method != "POST",
        "is_ordered_list": django.VERSION >= (6, 1),
    }


@register.inclusion_tag("admin/thena_django/parts/filter.html")
def filter_menu(changelist: Any, spec: Any) -> dict[str, Any]:
    choices = list(spec.choices(changelist))
    chosen = next((choice for choice in choices[1:] if choice["selected"]), None)
    return {"title": spec.title, "choices": choices, "chosen": chosen}


@register.simple_tag
def page_link(changelist: Any, step: int) -> str:
    """Return the address of the next or the previous page, or "" if there is none."""
    number = changelist.page_num + step
    is_there = changelist.multi_page and 1 <= number <= changelist.paginator.num_pages
    return str(changelist.get_query_string({"p": number})) if is_there else ""
