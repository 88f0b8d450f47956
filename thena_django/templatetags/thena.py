"""`{% thena_chat "support" %}`: the chat widget."""

from typing import Any

from django import template
from django.core.exceptions import ImproperlyConfigured
from django.urls import NoReverseMatch, reverse

from ..conf import get_settings
from ..engine.errors import did_you_mean

register = template.Library()


@register.inclusion_tag("thena_django/chat.html", takes_context=True)
def thena_chat(
    context: template.Context,
    name: str,
    *,
    inline: bool = False,
    theme: str = "auto",
) -> dict[str, Any]:
    """Render a chat as a bubble, or as a panel in its place.

    It reads nothing of the visitor, so the page may be cached.
    """
    chats = get_settings().CHATS
    if name not in chats:
        raise ImproperlyConfigured(f"THENA['CHATS'] has no {name!r}. {did_you_mean(name, chats)}")
    if theme not in ("auto", "light", "dark"):
        raise template.TemplateSyntaxError(f"theme is 'auto', 'light' or 'dark', not {theme!r}.")
    try:
        url = reverse("thena_django:chat:transcript", args=[name]).removesuffix("transcript")
    except NoReverseMatch:
        raise ImproperlyConfigured(
            'A chat needs path("thena/", include("thena_django.urls")) in urlpatterns.'
        ) from None
    nonce = context.get("csp_nonce")
    if nonce is None:  # django-csp keeps it on the request.
        nonce = getattr(getattr(context, "request", None), "csp_nonce", None)
    return {
        "name": name,
        "chat": chats[name],
        "limits": get_settings().message_limits(name),
        "url": url,
        "inline": inline,
        "theme": theme,
        "nonce": "" if nonce is None else str(nonce),
    }
