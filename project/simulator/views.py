import asyncio
import hashlib
import json
import secrets
import time
from io import BytesIO

from asgiref.sync import sync_to_async
from django import forms
from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import FileResponse, Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from .contacts import Persona, contacts_of
from .graph import MAX_TEXT_LENGTH
from .phone import Impossible, Phone
from .webhooks import NotAccepted

# Not the session, which signing in to the admin may replace.
COOKIE = "simulator"
COOKIE_SECONDS = 365 * 24 * 3600
WAIT_SECONDS = 20
POLL_SECONDS = 0.2


@never_cache
@require_GET
def page(request: HttpRequest, contact: str = "ana") -> HttpResponse:
    secret = request.get_signed_cookie(COOKIE, None) or secrets.token_hex(16)
    context = {
        "contact": _contact(secret, contact),
        "contacts": contacts_of(secret).values(),
        "max_length": MAX_TEXT_LENGTH,
        "uses_stand_in": settings.CLINIC_USES_STAND_IN,
        "links_to_admin": True,
    }
    response = render(request, "simulator/phone.html", context)
    response.set_signed_cookie(
        COOKIE, secret, max_age=COOKIE_SECONDS, httponly=True, samesite="Lax"
    )
    return response


@never_cache
@require_GET
async def screen(request: HttpRequest, contact: str) -> HttpResponse:
    """Waits until it is not the version that the page has `seen`."""
    phone, deadline = _phone(request, contact), time.monotonic() + WAIT_SECONDS
    while True:
        shown = await sync_to_async(phone.screen)()
        version = hashlib.sha256(json.dumps(shown).encode()).hexdigest()[:16]
        if version != request.GET.get("seen") or time.monotonic() > deadline:
            return JsonResponse(shown | {"version": version})
        await asyncio.sleep(POLL_SECONDS)


@require_GET
def file(request: HttpRequest, contact: str, message_id: str) -> FileResponse:
    if not ((bubble := _phone(request, contact).bubble_with_file(message_id)) and bubble.upload):
        raise Http404
    kind = bubble.upload.content_type
    is_image = kind in ("image/jpeg", "image/png")
    return FileResponse(
        BytesIO(bubble.upload.content),
        as_attachment=not is_image,
        filename=bubble.filename,
        content_type=kind if is_image else "application/octet-stream",
    )


@require_POST
def act(request: HttpRequest, contact: str, action: str) -> HttpResponse:
    phone = _phone(request, contact)
    actions = {
        "write": lambda: phone.write(_field(request, "text")),
        "press": lambda: phone.press(_field(request, "id"), _field(request, "text")),
        "choose": lambda: phone.choose(_field(request, "id"), _field(request, "option")),
        "location": phone.share_location,
        "voice": phone.record_voice_note,
        "read": phone.read,
        "remind": phone.remind_now,
    }
    if action not in actions:
        raise Http404
    try:
        actions[action]()
    except Impossible as error:
        return JsonResponse({"error": str(error)}, status=400)
    except NotAccepted as error:
        return JsonResponse({"error": str(error)}, status=502)
    return JsonResponse({})


def _field(request: HttpRequest, name: str) -> str:
    try:
        return str(forms.CharField(max_length=MAX_TEXT_LENGTH).clean(request.POST.get(name)))
    except forms.ValidationError as error:
        raise Impossible(" ".join(error.messages)) from None


def _phone(request: HttpRequest, key: str) -> Phone:
    if not (secret := request.get_signed_cookie(COOKIE, None)):
        raise PermissionDenied
    # The port that this request came in on, which no header can change.
    return Phone(_contact(secret, key), int(request.META["SERVER_PORT"]))


def _contact(secret: str, key: str) -> Persona:
    if (contact := contacts_of(secret).get(key)) is None:
        raise Http404
    return contact
