"""What the stand-in for the Cloud API answers, within the real one's main rules."""

import io
import math
import wave
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.utils import timezone

from ..clinic.phones import MADE_UP_PREFIX, as_dialled
from .contacts import USER_ID_PREFIX
from .models import Bubble, Upload

MAX_TEXT_LENGTH = 4096
MAX_CAPTION_LENGTH = 1024
#: Those that Meta would have approved, by name and language: each one's kind of file in the
#: header, its body and its quick replies.
TEMPLATES: dict[tuple[str, str], tuple[str | None, str, list[str]]] = {
    ("appointment_reminder", "en_US"): (
        None,
        "A reminder of your appointment on *{}* at *{}* with {}. See you then.",
        ["I will be there", "Cancel my appointment"],
    ),
    ("appointment_reminder", "pt_BR"): (
        None,
        "Lembrete da sua consulta em *{}* às *{}* com {}. Até lá.",
        ["Estarei lá", "Cancelar minha consulta"],
    ),
    ("appointment_cancelled", "en_US"): (
        None,
        "The clinic has cancelled your appointment on *{}* at *{}* with {}. "
        "Reply here to book another.",
        [],
    ),
    ("appointment_cancelled", "pt_BR"): (
        None,
        "A clínica cancelou sua consulta em *{}* às *{}* com {}. Responda aqui para marcar outra.",
        [],
    ),
    ("follow_up", "en_US"): (None, "Hello, {}. Please reply here.", []),
    ("results", "en_US"): ("document", "{}, here are your results.", []),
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
    if (kind := message["type"]) not in _READERS:
        raise Refusal(100, f"The simulator cannot show a message of the type {kind}.")
    content = _READERS[kind](message[kind])
    if kind != "template" and not Bubble.objects.filter(address=address).has_open_window():
        raise Refusal(131047, "The contact has not written in the last 24 hours.")
    reference = message.get("biz_opaque_callback_data", "")
    bubble = Bubble.objects.create(address=address, reference=reference, **content)
    return {"messaging_product": "whatsapp", "messages": [{"id": bubble.message_id}]}


def _mark_read(message_id: str) -> dict[str, Any]:
    if (last := Bubble.objects.from_contact().filter(message_id=message_id).first()) is None:
        raise Refusal(131009, "There is no such message.")
    unread = Bubble.objects.from_contact().filter(address=last.address, read_at=None)
    unread.filter(pk__lte=last.pk).update(read_at=timezone.now())
    return {"success": True}


def post_media(file: UploadedFile) -> dict[str, Any]:
    upload = Upload.objects.create(content_type=file.content_type or "", content=file.read())
    return {"id": str(upload.pk)}


def _within(text: str, limit: int) -> str:
    if not 0 < len(text) <= limit:
        raise Refusal(100, f"{text[:30]!r} must have from 1 to {limit} characters.")
    return text


def _text(text: dict[str, Any]) -> dict[str, Any]:
    return {"text": _within(text["body"], MAX_TEXT_LENGTH)}


def _media(media: dict[str, Any]) -> dict[str, Any]:
    if (upload := Upload.objects.defer("content").filter(pk=media["id"]).first()) is None:
        raise Refusal(131009, "There is no such file.")
    caption = _within(media["caption"], MAX_CAPTION_LENGTH) if "caption" in media else ""
    return {"text": caption, "upload": upload, "filename": media.get("filename", "")}


def _interactive(message: dict[str, Any]) -> dict[str, Any]:
    action, text = message["action"], _within(message["body"]["text"], MAX_CAPTION_LENGTH)
    if is_list := message["type"] == "list":
        options = [row for section in action["sections"] for row in section["rows"]]
    else:
        options = [button["reply"] for button in action["buttons"]]
    if not 0 < len({each["id"] for each in options}) == len(options) <= (10 if is_list else 3):
        raise Refusal(131009, "A message has up to 3 buttons or 10 rows, each with its own id.")
    for each in options:
        _within(each["title"], 24 if is_list else 20)
        _within(each.get("description", " "), 72)
    label = _within(action["button"], 20) if is_list else ""
    return {"text": text, "options": options, "list_label": label}


def _template(template: dict[str, Any]) -> dict[str, Any]:
    if (key := (template["name"], template["language"]["code"])) not in TEMPLATES:
        raise Refusal(132001, f"There is no such template. Add it to TEMPLATES in {__name__}.")
    header_type, body, buttons = TEMPLATES[key]
    given = {part["type"]: part["parameters"] for part in template.get("components", [])}
    params = [each["text"] for each in given.get("body", [])]
    if len(params) != body.count("{}"):
        raise Refusal(132000, f"The template takes {body.count('{}')} parameters.")
    header = given.get("header", [{"type": None}])[0]
    if header["type"] != header_type:
        raise Refusal(132012, f"The template's header takes this parameter: {header_type}.")
    file = _media(header[header_type]) if header_type else {}
    return file | {"kind": "template", "text": body.format(*params), "buttons": buttons}


_READERS = {
    "text": _text,
    "image": _media,
    "document": _media,
    "interactive": _interactive,
    "template": _template,
}


def voice_note() -> bytes:
    """A quiet tone, so that staff have something to play."""
    rate, file = 8000, io.BytesIO()
    phases = (math.tau * 440 * n / rate for n in range(rate * VOICE_NOTE_SECONDS))
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 1, rate, 0, "NONE", ""))
        sound.writeframes(bytes(128 + round(12 * math.sin(phase)) for phase in phases))
    return file.getvalue()
