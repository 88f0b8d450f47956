"""The two ways in over HTTP: an API key, or Django's session with its CSRF check."""

from dataclasses import replace

from django.conf import settings
from django.http import HttpRequest
from ninja.security import APIKeyCookie, HttpBearer
from ninja.utils import check_csrf

from ..errors import Refusal
from .callers import Caller
from .refusals import LARGE_BODY_BYTES, check_refusals, count_refusal


class ApiRequest(HttpRequest):
    """An authenticated request, for annotations."""

    auth: Caller


class ApiKey(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Caller:
        return _admit(request, Caller.with_key(token))


class Session(APIKeyCookie):
    param_name = settings.SESSION_COOKIE_NAME

    def __init__(self) -> None:
        super().__init__(csrf=False)  # It comes second here, so that a stranger gets a 401.

    def authenticate(self, request: HttpRequest, key: str | None) -> Caller:
        user, session = getattr(request, "user", None), getattr(request, "session", None)
        caller = Caller.with_session(user, session)
        if check_csrf(request):
            detail = "The CSRF check failed. Send Django's token in the X-CSRFToken header."
            raise Refusal(403, "csrf_failed", detail)
        return _admit(request, caller)


def note_refusal(request: HttpRequest, refusal: Refusal) -> None:
    if isinstance(caller := getattr(request, "auth", None), Caller) and _is_counted(request):
        count_refusal(caller, refusal)


def _admit(request: HttpRequest, caller: Caller) -> Caller:
    """Turn away, before its body is parsed, a request from one who has been refused too often."""
    if _is_counted(request):
        check_refusals(caller)
    return replace(caller, request=request)


def _is_counted(request: HttpRequest) -> bool:
    if request.method not in ("POST", "PATCH"):
        return False
    if request.resolver_match and request.resolver_match.url_name == "runs":
        return True
    try:
        return int(request.META["CONTENT_LENGTH"]) > LARGE_BODY_BYTES
    except (KeyError, ValueError):
        return "Transfer-Encoding" in request.headers
