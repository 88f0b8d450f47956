"""What every HTTP view of a chat has in common."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponseBase
from django.utils import translation
from django.utils.cache import add_never_cache_headers
from django.views.decorators.csrf import csrf_exempt
from ninja.utils import check_csrf

from ..api.errors import Refusal, refusal_for
from ..conf import get_settings
from ..models.messaging.chat_visitor import TOKEN_KEY
from ..websockets import exempt_from_site_rules
from .limits import count_attempt
from .reading import count_reading
from .turns import files_too_large
from .visitors import get_chat, identify

View = Callable[..., HttpResponseBase]
#: Room in a form for all but its files.
_OTHER_BYTES = 512 * 1024


def chat_view(
    method: str, *, gives_token: bool = False, reads: bool = False
) -> Callable[[View], View]:
    """Make a view for a path with `<chat>` from `view(request, visitor, **others)`.

    It checks the method and the CSRF token, identifies the visitor, answers refusals in the API's
    shape, and is never cached. `gives_token` is for a view that starts a turn, and `reads` for
    one that counts towards READ_RATE_LIMIT.
    """

    def decorate(view: View) -> View:
        def respond(request: HttpRequest, chat: str, **kwargs: Any) -> HttpResponseBase:
            get_chat(chat)
            if request.method != method:
                detail = f"This route takes {method}."
                raise Refusal(405, "method_not_allowed", detail, headers={"Allow": method})
            _check_size(request, chat)
            if method != "GET" and check_csrf(request):
                detail = "The CSRF check failed. Send Django's token in the X-CSRFToken header."
                raise Refusal(403, "csrf_failed", detail)
            if gives_token and TOKEN_KEY not in getattr(request, "session", ()):
                count_attempt(request, chat, "token")
            visitor = identify(request, chat, gives_token=gives_token)
            if reads:
                count_reading(chat, visitor.key)
            return view(request, visitor, **kwargs)

        @wraps(view)
        def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
            try:
                with translation.override(_language_of(request)):
                    response = respond(request, **kwargs)
            except Exception as error:
                if (refusal := refusal_for(error)) is None:
                    raise
                response = refusal.as_response()
            add_never_cache_headers(response)
            return response

        return exempt_from_site_rules(csrf_exempt(guarded))

    return decorate


def _check_size(request: HttpRequest, chat: str) -> None:
    """Refuse an upload before the CSRF check reads it, and Django writes it to disk."""
    most = get_settings().message_limits(chat).file_bytes
    length = request.META.get("CONTENT_LENGTH", "")
    is_form = request.content_type == "multipart/form-data"
    if is_form and str(length).isdecimal() and int(length) > most + _OTHER_BYTES:
        raise files_too_large(most)


def _language_of(request: HttpRequest) -> str | None:
    """Return that of the widget's page, which may have had it from its own path."""
    try:
        return translation.get_supported_language_variant(request.GET.get("language", "")[:20])
    except LookupError:
        return translation.get_language()
