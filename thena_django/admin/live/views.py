"""What a live page's view needs to know about its request."""

from collections.abc import Callable

from django.contrib.admin import AdminSite
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest
from django.urls import URLPattern, path

from ...websockets import SocketRouter, socket_view
from .changes import ChangeToken
from .consumer import LiveConsumer

HEADER = "X-Thena-Live"


def is_update(request: HttpRequest) -> bool:
    """Return whether an open page's script is asking, and so needs nothing but the live regions."""
    return HEADER in request.headers


def wants_slow_regions(request: HttpRequest) -> bool:
    """Return whether to render the costly regions, which are asked for every few seconds."""
    return request.headers.get(HEADER) != "quick"


def has_sockets(request: HttpRequest) -> bool:
    """Return whether this server takes WebSockets.

    A socket that fails is an error in the browser's console, so pages ask before they try.
    """
    return isinstance(request, ASGIRequest) and SocketRouter.is_in_use


def socket_path(
    route: str, site: AdminSite, read_token: Callable[..., ChangeToken], name: str
) -> URLPattern:
    """Make a live page's socket URL. A route with a `run_id` is woken only by that run."""
    consumer = LiveConsumer.as_asgi(site=site, read_token=read_token)
    return path(route, socket_view(consumer), name=name)
