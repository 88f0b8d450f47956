"""The two ways in over HTTP: an API key, or Django's session with its CSRF check."""

from django.conf import settings
from django.http import HttpRequest
from ninja.security import APIKeyCookie, HttpBearer
from ninja.utils import check_csrf

from ..errors import Refusal
from .callers import Caller


class ApiRequest(HttpRequest):
    """An authenticated request, for annotations."""

    auth: Caller


class ApiKey(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Caller:
        return Caller.with_key(token)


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
        return caller
