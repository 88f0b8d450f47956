"""The API's addresses. Their names are in the namespace "thena_django:api"."""

from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import Any, cast

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import URLPattern, path, re_path
from django.utils.cache import add_never_cache_headers
from django.views.decorators.csrf import csrf_exempt

from ..websockets import exempt_from_site_rules, socket_view
from . import docs
from .chat.consumer import ChatConsumer
from .errors import Refusal, not_found
from .ninja_api import api

View = Callable[..., Any]


def _no_route(request: HttpRequest) -> HttpResponse:
    return not_found("route").as_response()


def _finish(request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
    if response.status_code == 405:
        allowed = ", ".join(sorted(response["Allow"].split(", ")))
        detail = f"This route takes {allowed}."
        response = Refusal(
            405, "method_not_allowed", detail, headers={"Allow": allowed}
        ).as_response()
    if "Cache-Control" not in response:  # A site-wide cache would give one key's reply to another.
        add_never_cache_headers(response)
    return response


def _as_api_view(view: View) -> View:
    """Make `view` behave the same whatever the site's middleware and settings are."""

    def sync_view(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        return _finish(request, view(request, **kwargs))

    async def async_view(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        return _finish(request, await view(request, **kwargs))

    # A session's CSRF token is checked when the caller is identified; a key needs none.
    wrapped: View = async_view if iscoroutinefunction(view) else sync_view
    return exempt_from_site_rules(csrf_exempt(wrapped))


_views = [
    *(each for each in cast(list[URLPattern], api.urls[0]) if each.name != "api-root"),
    path("openapi.json", docs.openapi, name="openapi"),
    path("docs", docs.page, name="docs"),
    *(path(f"docs/{name}", docs.asset, {"name": name}) for name in docs.ASSETS),
    re_path(r"", _no_route),
]

app_name = "api"
urlpatterns = [
    path("chat", socket_view(ChatConsumer.as_asgi()), name="chat"),
    *(URLPattern(v.pattern, _as_api_view(v.callback), v.default_args, v.name) for v in _views),
]
