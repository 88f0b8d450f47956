"""What the stand-in for the Cloud API answers, within the real one's main rules."""

import io
import math
import wave
from typing import Any

from django.utils import timezone

from ..clinic.phones import MADE_UP_PREFIX, as_dialled
from .contacts import USER_ID_PREFIX
from .models import Bubble

MAX_TEXT_LENGTH = 4096
#: Those that Meta would have approved, by name and language: each one's body and quick replies.
TEMPLATES = {
    ("appointment_reminder", "en_US"): (
        "A reminder of your appointment on *{}* at *{}* with {}. See you then.",
        ["I will be there", "Cancel my appointment"],
    ),
    ("appointment_reminder", "pt_BR"): (
        "Lembrete da sua consulta em *{}* às *{}* com {}. Até lá.",
        ["Estarei lá", "Cancelar minha consulta"],
    ),
}
VOICE_NOTE_SECONDS = 2


class Refusal(Exception):
    """Its arguments are one of Meta's error codes, and a text."""


def post_message(message: dict[str, Any]) -> dict[str, Any]:
    if message.get("status") == "read":
        return _mark_read(message["message_id"])
    address = as_dialled(message.get("to") or message["recipient"])
    if not address.startswith((MADE_UP_PREFIX, USER_ID_PREFIX)):
        raise Refusal(131030, "The simulator writes only to made-up numbers.")
    if message["type"] == "template":
        content = _template(message["template"])
    else:
        content = _text(address, message["text"]["body"])
    reference = message.get("biz_opaque_callback_data", "")
    bubble = Bubble.objects.create(address=address, reference=reference, **content)
    return {"messaging_product": "whatsapp", "messages": [{"id": bubble.message_id}]}


def _mark_read(message_id: str) -> dict[str, Any]:
    if (last := Bubble.objects.from_contact().filter(message_id=message_id).first()) is None:
        raise Refusal(131009, "There is no such message.")
    unread = Bubble.objects.from_contact().filter(address=last.address, read_at=None)
    unread.filter(pk__lte=last.pk).update(read_at=timezone.now())
    return {"success": True}


def _text(address: str, body: str) -> dict[str, Any]:
    if not 0 < len(body) <= MAX_TEXT_LENGTH:
        raise Refusal(100, f"A text has from 1 to {MAX_TEXT_LENGTH} characters.")
    if not Bubble.objects.filter(address=address).has_open_window():
        raise Refusal(131047, "The contact has not written in the last 24 hours.")
    return {"text": body}


def _template(template: dict[str, Any]) -> dict[str, Any]:
    if (key := (template["name"], template["language"]["code"])) not in TEMPLATES:
        raise Refusal(132001, f"There is no such template. Add it to TEMPLATES in {__name__}.")
    body, buttons = TEMPLATES[key]
    params = [
        each["text"] for part in template.get("components", []) for each in part["parameters"]
    ]
    if len(params) != body.count("{}"):
        raise Refusal(132000, f"The template takes {body.count('{}')} parameters.")
    return {"kind": "template", "text": body.format(*params), "buttons": buttons}


def voice_note() -> bytes:
    """A quiet tone, so that staff have something to play."""
    rate, file = 8000, io.BytesIO()
    phases = (math.tau * 440 * n / rate for n in range(rate * VOICE_NOTE_SECONDS))
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 1, rate, 0, "NONE", ""))
        sound.writeframes(bytes(128 + round(12 * math.sin(phase)) for phase in phases))
    return file.getvalue()
