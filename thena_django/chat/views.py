"""The widget's HTTP views. Reading sets no cookie."""

from typing import Any
from uuid import UUID

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.middleware.csrf import get_token
from django.views.decorators.csrf import ensure_csrf_cookie

from ..api.errors import Refusal, not_found
from ..execution.ratings import rate as rate_run
from ..messaging.attachments import file_response
from ..models import Attachment
from ..transports import labels
from ..websockets import SocketRouter
from .door import chat_view
from .runs import find_run, stop_run, watcher_of
from .tickets import issue_ticket
from .transcript import PAGE, read_transcript, shown_messages
from .turns import start_turn
from .visitors import Visitor, visitor_changed


@chat_view("GET", reads=True)
def transcript(request: HttpRequest, visitor: Visitor) -> JsonResponse:
    """Give the transcript, unless `version` is still its version."""
    rows = list(visitor.rows().only("epoch", "conversation"))
    limit = _number(request.GET.get("limit") or str(PAGE), "limit")
    now = read_transcript(visitor.settings, [row.conversation_id for row in rows], limit)
    body: dict[str, Any] = {"visitor": visitor.key, "version": now.version}
    if isinstance(request, ASGIRequest) and SocketRouter.is_in_use:
        body["ticket"] = issue_ticket(visitor, rows, watcher_of(request, visitor))
    if request.GET.get("version") != body["version"]:
        body |= now.outline | {"items": [item.as_json() for item in now.items]}
    return JsonResponse(body)


@chat_view("GET")
@ensure_csrf_cookie  # The site may have no CsrfViewMiddleware.
def csrf(request: HttpRequest, visitor: Visitor) -> JsonResponse:
    """Give the CSRF token, which a cached page cannot hold."""
    return JsonResponse({"token": get_token(request)})


@chat_view("POST", gives_token=True)
def begin(request: HttpRequest, visitor: Visitor) -> JsonResponse:
    """Give a visitor their session ahead of their first message, whose response may be lost."""
    return JsonResponse({"visitor": visitor.key})


@chat_view("POST", gives_token=True)
def send(request: HttpRequest, visitor: Visitor) -> JsonResponse:
    form = request.POST
    # What one person wrote in a tab must not go out as whoever has signed in since.
    if form.get("visitor", visitor.key) != visitor.key:
        raise visitor_changed(409)
    text = form.get("text", "").replace("\r\n", "\n")
    if "option" in form:
        text = _tapped(visitor, form.get("option_of", ""), form["option"])
    files = request.FILES.getlist("files")
    accepted = start_turn(request, visitor, text, files=files, key=form.get("key", ""))
    return JsonResponse({"run_id": accepted.run_id}, status=202)


@chat_view("POST")
def stop(request: HttpRequest, visitor: Visitor, run_id: UUID) -> JsonResponse:
    return JsonResponse({"changed": stop_run(visitor, run_id)})


@chat_view("POST")
def rate(request: HttpRequest, visitor: Visitor, run_id: UUID) -> JsonResponse:
    if not visitor.settings.RATINGS:
        raise not_found("route")
    value, comment = request.POST.get("value") or None, request.POST.get("comment")
    rate_run(find_run(visitor, run_id).pk, value, comment=comment)
    return JsonResponse({})


@chat_view("GET", reads=True)
def file(request: HttpRequest, visitor: Visitor, file_id: int) -> HttpResponse:
    messages = shown_messages(visitor.conversation_ids())
    if attachment := Attachment.objects.filter(pk=file_id, message__in=messages).first():
        return file_response(attachment)
    raise not_found("file")


def _tapped(visitor: Visitor, message_id: str, place: str) -> str:
    """Return what the agent reads of a tap, in the words that it gets from WhatsApp."""
    messages = shown_messages(visitor.conversation_ids())
    offer = messages.filter(pk=_number(message_id, "option_of")).first()
    options = offer.choices["options"] if offer and offer.choices else []
    if (index := _number(place, "option")) >= len(options):
        raise not_found("option")
    option = options[index]
    return labels.choice(option["title"], option["id"], option["description"]).text


def _number(text: str, name: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise Refusal(422, "invalid_input", f"{name} must be a whole number, not {text!r:.50}.")
    return int(text)
