"""Routes WebSockets by the site's URLconf, so that they follow any prefix and any AdminSite."""

from collections.abc import Callable
from importlib import import_module
from io import BytesIO
from typing import Any, ClassVar
from urllib.parse import urlsplit

from channels.auth import AuthMiddlewareStack
from django.conf import settings
from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.core.handlers.asgi import ASGIRequest
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.request import split_domain_port, validate_host
from django.urls import Resolver404, ResolverMatch, resolve
from django.utils import translation
from django.utils.http import is_same_domain
from django.views.decorators.csrf import csrf_exempt

from .runtime.back_pressure import paced


def socket_view(application: Any) -> Callable[..., HttpResponse]:
    """Return a view for `path()` that puts a consumer's ASGI application at that address."""

    @csrf_exempt
    def view(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        detail = "This address takes a WebSocket, which needs thena_django.routing under ASGI."
        error = {"code": "websocket_required", "detail": detail, "problems": []}
        return JsonResponse(error, status=426)

    vars(view)["thena_socket"] = AuthMiddlewareStack(application)
    return exempt_from_site_rules(view)


def exempt_from_site_rules(view: Callable[..., Any]) -> Callable[..., Any]:
    """Keep LoginRequiredMiddleware, and every database's ATOMIC_REQUESTS, off `view`."""
    for alias in settings.DATABASES:
        view = transaction.non_atomic_requests(alias)(view)
    return login_not_required(view)


def reload_session(session_key: str | None) -> HttpRequest:
    """Return a bare request with that session and its user as they are now.

    A socket outlives a login.
    """
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
    request.user = auth.get_user(request)
    return request


def handshake_of(scope: dict[str, Any]) -> HttpRequest:
    """Return a socket's handshake as a request, with its session. No middleware has seen it."""
    scheme = "https" if scope.get("scheme") == "wss" else "http"
    request = ASGIRequest(scope | {"method": "GET", "scheme": scheme}, BytesIO())
    request.session = scope["session"]
    return request


class SocketRouter:
    """The ASGI application that routes WebSockets.

    Refuses a socket from another site's page, and gives the consumer the session's user.
    """

    #: Whether this process's asgi.py has made one.
    is_in_use: ClassVar[bool] = False

    def __init__(self, others: Any = None) -> None:
        SocketRouter.is_in_use = True
        self._others = others

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        match = _resolve(scope)
        application = getattr(match and match.func, "thena_socket", None)
        if match and application and _is_from_this_site(scope):
            route = {"args": match.args, "kwargs": match.kwargs}
            with paced(scope, send) as send_in_turn:
                await application(scope | {"url_route": route}, receive, send_in_turn)
        elif self._others and not application:
            await self._others(scope, receive, send)
        else:
            await receive()
            await send({"type": "websocket.close"})


def _resolve(scope: dict[str, Any]) -> ResolverMatch | None:
    prefix = (settings.FORCE_SCRIPT_NAME or scope.get("root_path", "")).rstrip("/")
    path = scope["path"].removeprefix(prefix)
    # `i18n_patterns` match only the active language, and no middleware has set it.
    with translation.override(translation.get_language_from_path(path) or settings.LANGUAGE_CODE):
        try:
            return resolve(path)
        except Resolver404:
            return None


def _is_from_this_site(scope: dict[str, Any]) -> bool:
    """Return whether the socket passes the origin rule of Django's CSRF check.

    Only a browser sends cookies unasked, and it always names the origin.
    """
    headers = dict(scope["headers"])
    if b"origin" not in headers:
        return b"cookie" not in headers
    host = headers.get(b"host", b"").decode("latin-1").lower()
    try:
        origin = urlsplit(headers[b"origin"].decode("latin-1").lower())
    except ValueError:
        return False
    allowed = settings.ALLOWED_HOSTS or [".localhost", "127.0.0.1", "[::1]"]
    # Behind a proxy, "ws" may be a secure socket too. So only "wss" says which scheme is ours.
    is_downgraded = scope.get("scheme") == "wss" and origin.scheme != "https"
    is_same = origin.netloc == host and not is_downgraded
    if is_same and validate_host(split_domain_port(host)[0], allowed):
        return True
    return any(
        trusted.scheme == origin.scheme
        and is_same_domain(origin.netloc, trusted.netloc.lstrip("*"))
        for trusted in map(urlsplit, settings.CSRF_TRUSTED_ORIGINS)
    )
