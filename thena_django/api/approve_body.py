"""Reads the body of the approve route.

Release 0.1.0 ignored it, so its clients may send anything. But an edit that is misspelt or
misplaced must never approve the call as it was asked for. So what may be one is refused, and the
rest is ignored.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import Any
from urllib.parse import unquote_plus

from django.http import HttpRequest
from pydantic import BaseModel, Field

from ..engine.support.secrets import MASK
from ..execution.approvals.edits import find_tool
from ..models import Approval
from .errors import Refusal, invalid_fields
from .parser import read_object

_NAMES_OF_AN_EDIT = ("arguments", "args", "edited_arguments", "parameters", "params")
_MISPLACED = 'This may be meant as an edit. Send {"arguments": {...}} as JSON, or leave it out'


class ApproveInput(BaseModel):
    """Any other field is ignored, unless it may be meant as an edit: that is a 422."""

    arguments: dict[str, Any] | None = Field(
        None, description="New values for these arguments. The others stay as they are."
    )


OPENAPI = {
    "requestBody": {
        "required": False,
        "content": {"application/json": {"schema": ApproveInput.model_json_schema()}},
    }
}


def read_edit(
    request: HttpRequest, approval: Approval, shown: dict[str, Any]
) -> dict[str, Any] | None:
    """Return the body's `arguments`, if it has any. A client may send back what it was `shown`."""
    fields = _fields_of(request, approval)
    if not isinstance(edit := fields.pop("arguments", None), dict | None):
        raise invalid_fields([{"loc": ("body", "arguments"), "msg": "Input should be an object"}])
    fields.pop("reason", None)  # Both routes can be sent the same body.
    names = _argument_names(approval) if fields else set()
    for name, value in fields.items():
        if name in shown and value == shown[name]:
            continue
        if _is_name_of_an_edit(name, value) or _sets_an_argument({name: value}, approval, names):
            raise invalid_fields([{"loc": ("body", name), "msg": _MISPLACED}])
    return edit


def _fields_of(request: HttpRequest, approval: Approval) -> dict[str, Any]:
    if request.content_type == "multipart/form-data":
        return {**request.POST.dict(), **dict.fromkeys(request.FILES, "a file")}
    try:
        return read_object(request.body)
    except Refusal as refusal:
        # Broken JSON or a form. With no fields to go by, any mention of an edit is refused.
        text = unquote_plus(request.body.decode(errors="replace")).replace("\0", "").lower()
        words = ("arg", "param", *_argument_names(approval))
        if refusal.status != 400 or any(word.lower() in text for word in words):
            raise
    return {}


def _argument_names(approval: Approval) -> set[str]:
    tool = find_tool(approval)
    return {*approval.arguments, *(tool.spec.parameters["properties"] if tool else ())}


def _is_name_of_an_edit(name: str, value: object) -> bool:
    stem = re.split(r"[.\[]", name[:40].lower())[0]  # A form may say "arguments[amount]".
    return value is not None and bool(get_close_matches(stem, _NAMES_OF_AN_EDIT, cutoff=0.75))


def _sets_an_argument(given: object, approval: Approval, names: Collection[str]) -> bool:
    return any(
        name in names and value not in (MASK, approval.arguments.get(name))
        for name, value in _nested_fields(given)
    )


def _nested_fields(given: object) -> Iterator[tuple[str, Any]]:
    """Yield the fields at any depth, also those of JSON that was sent as a string."""
    unread = [given]
    while unread:
        match value := unread.pop():
            case dict():
                yield from value.items()
                unread += value.values()
            case list():
                unread += value
            case str() if value.lstrip().startswith(("{", "[")):
                with suppress(ValueError, RecursionError):
                    unread.append(json.loads(value))
