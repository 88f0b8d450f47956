"""A server's refusal, and the checks and wording that several servers share."""

import base64
import binascii
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

NAME = "^[a-zA-Z0-9_-]+$"
PDF = "application/pdf"
MAGIC = {
    "image/png": b"\x89PNG\r\n\x1a\n",
    "image/jpeg": b"\xff\xd8\xff",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
    PDF: b"%PDF-",
}
IMAGE_TYPES = MAGIC.keys() - {PDF}
LOOK_AROUND = re.compile(r"\(\?<?[=!]")


@dataclass(frozen=True)
class Refusal:
    message: str
    body: Any
    status: int = 400
    #: No client should have sent this. The others cannot be known before the server says so.
    is_fault: bool = False


Refusals = Iterator[Refusal]


def faults(refusals: Refusals) -> Refusals:
    return (replace(each, is_fault=True) for each in refusals)


def openai_refusal(
    message: str, param: str | None = None, code: Any = None, status: int = 400, **fields: Any
) -> Refusal:
    error = {"message": message, "type": "invalid_request_error", "param": param, "code": code}
    return Refusal(message, {"error": error | fields}, status)


def check_length(text: str, limit: int, param: str) -> Refusals:
    if len(text) > limit:
        yield openai_refusal(
            f"Invalid '{param}': string too long. Expected a string with maximum length {limit}, "
            f"but got a string with length {len(text)} instead.",
            param,
            "string_above_max_length",
        )


def check_name(name: str, param: str) -> Refusals:
    if not re.fullmatch(NAME, name):
        yield openai_refusal(
            f"Invalid '{param}': string does not match pattern. "
            f"Expected a string that matches the pattern '{NAME}'.",
            param,
            "invalid_value",
        )
    yield from check_length(name, 64, param)


def check_file(file: dict[str, Any]) -> Refusals:
    name = file.get("filename")
    if not name or "/" in name or kind_of(read_data_url(file.get("file_data", ""))[1]) != PDF:
        yield openai_refusal(
            "The file you uploaded is badly formatted or corrupted. "
            "Please fix the file and try again.",
            code="invalid_file",
        )


def check_strict(schema: dict[str, Any], owner: str, param: str) -> Refusals:
    for part in subschemas(schema):
        reasons = []
        if part.get("type") == "object" and part.get("additionalProperties") is not False:
            reasons.append("'additionalProperties' is required to be supplied and to be false.")
        reasons += [
            "'required' is required to be supplied and to be an array including every key in "
            f"properties. Missing '{key}'."
            for key in part.get("properties", {})
            if key not in part.get("required", [])
        ]
        for reason in reasons:
            yield openai_refusal(f"Invalid schema for {owner}: In context=(), {reason}", param)


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    if not isinstance(schema, dict):
        return
    yield schema
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    listed = [each for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, [])]
    for each in [*named, *listed, schema.get("items")]:
        yield from subschemas(each)


def decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data, validate=True)
    except binascii.Error:
        return b""


def read_data_url(url: str) -> tuple[str, bytes]:
    found = re.fullmatch(r"data:([^;,]+);base64,(.*)", url)
    return (found[1], decoded(found[2])) if found else ("", b"")


def is_image(url: str) -> bool:
    return kind_of(read_data_url(url)[1]) in IMAGE_TYPES


def kind_of(content: bytes) -> str:
    return next((kind for kind, magic in MAGIC.items() if content.startswith(magic)), "")
