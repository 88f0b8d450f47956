"""The bodies of the Cloud API's messages, and its limits on them."""

from typing import Any

from django.utils.translation import gettext as _

from ...engine.errors import InvalidInput, LimitExceeded
from ...engine.messages import File, Image
from ...engine.wording import Code
from ..base import Outgoing
from ..content import (
    Buttons,
    Choices,
    Template,
    TemplateButton,
    check_count,
    check_distinct,
    check_length,
)

Json = dict[str, Any]

_MEGABYTE = 1024 * 1024
_MAX_BYTES = {"image": 5 * _MEGABYTE, "video": 16 * _MEGABYTE, "document": 100 * _MEGABYTE}
_OFFICE = "application/vnd.openxmlformats-officedocument"
#: By content type: the kind of message that carries it, and its usual name.
_FILE_TYPES = {
    "image/jpeg": ("image", "JPEG"),
    "image/png": ("image", "PNG"),
    "video/mp4": ("video", "MP4"),
    "application/pdf": ("document", "PDF"),
    "text/plain": ("document", "TXT"),
    "application/msword": ("document", "DOC"),
    f"{_OFFICE}.wordprocessingml.document": ("document", "DOCX"),
    "application/vnd.ms-excel": ("document", "XLS"),
    f"{_OFFICE}.spreadsheetml.sheet": ("document", "XLSX"),
    "application/vnd.ms-powerpoint": ("document", "PPT"),
    f"{_OFFICE}.presentationml.presentation": ("document", "PPTX"),
}
_BUTTON_PARAMETERS = {"quick_reply": "payload", "url": "text", "copy_code": "coupon_code"}


def check_choices(choices: Choices) -> None:
    is_buttons = isinstance(choices, Buttons)
    check_count(choices.options, 3 if is_buttons else 10)
    check_length(choices.label, 20)
    for option in choices.options:
        check_length(option.title, 20 if is_buttons else 24)
        if not is_buttons:
            check_length(option.id, 200)
            check_length(option.description, 72)
    if is_buttons:
        check_distinct([option.title for option in choices.options])


def check_file(file: Image | File) -> None:
    if file.content_type not in _FILE_TYPES:
        known = ", ".join(name for _kind, name in _FILE_TYPES.values())
        raise InvalidInput(Code.FILE_TYPE_REFUSED(name=file.name, types=known))
    if len(file.content) > (limit := _MAX_BYTES[_kind_of(file)]):
        raise LimitExceeded(Code.FILE_TOO_LARGE(name=file.name, limit=limit))


def check_template(template: Template) -> None:
    if isinstance(header := template.header, Image | File):
        check_file(header)
    elif header:
        for text in header.values() if isinstance(header, dict) else [header]:
            check_length(text, 60)
    if template.buttons:
        check_count(template.buttons, 10)


def file_of(outgoing: Outgoing) -> Image | File | None:
    """Return the file that must be uploaded before the message is sent."""
    header = outgoing.template.header if outgoing.template else None
    return header if isinstance(header, Image | File) else outgoing.file


def message_body(outgoing: Outgoing, media_id: str, default_language: str) -> Json:
    if outgoing.template:
        return _typed("template", _template(outgoing.template, media_id, default_language))
    if outgoing.file:
        return _media(outgoing.file, media_id, outgoing.text)
    if outgoing.choices:
        return _typed("interactive", _choices(outgoing.choices) | {"body": {"text": outgoing.text}})
    return _typed("text", {"body": outgoing.text, "preview_url": False})


def _choices(choices: Choices) -> Json:
    if isinstance(choices, Buttons):
        buttons = [_typed("reply", {"id": o.id, "title": o.title}) for o in choices.options]
        return {"type": "button", "action": {"buttons": buttons}}
    rows = [_filled(**vars(option)) for option in choices.options]
    action = {"button": choices.label or _("Options"), "sections": [{"rows": rows}]}
    return {"type": "list", "action": action}


def _media(file: Image | File, media_id: str, caption: str = "") -> Json:
    kind = _kind_of(file)
    filename = file.name if kind == "document" else ""
    return _typed(kind, _filled(id=media_id, caption=caption, filename=filename))


def _template(template: Template, media_id: str, default_language: str) -> Json:
    if isinstance(header := template.header, Image | File):
        in_header = [_media(header, media_id)]
    else:
        in_header = _texts([header] if isinstance(header, str) else header or [])
    parts = {"header": in_header, "body": _texts(template.params)}
    components = [{"type": name, "parameters": given} for name, given in parts.items() if given]
    components += [_button(index, each) for index, each in enumerate(template.buttons) if each]
    language = {"code": template.language or default_language}
    return _filled(name=template.name, language=language, components=components)


def _texts(params: list[str] | dict[str, str]) -> list[Json]:
    named = params.items() if isinstance(params, dict) else [("", each) for each in params]
    # Meta refuses a parameter with a line break, a tab or a run of spaces.
    return [
        _typed("text", " ".join(text.split())) | _filled(parameter_name=name)
        for name, text in named
    ]


def _button(index: int, button: TemplateButton) -> Json:
    parameter = _typed(_BUTTON_PARAMETERS[button.kind], button.value)
    return {"type": "button", "sub_type": button.kind, "index": index, "parameters": [parameter]}


def _kind_of(file: Image | File) -> str:
    return _FILE_TYPES.get(file.content_type, ("document",))[0]


def _typed(kind: str, content: object) -> Json:
    return {"type": kind, kind: content}


def _filled(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}
