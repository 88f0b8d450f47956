"""Validates a call's arguments, decoding each list or object that came as a JSON string."""

import json
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ..support.values import to_json

#: How many times over a value may have been encoded. Each costs one more validation.
MAX_ENCODINGS = 5


def validate_arguments(model: type[BaseModel], arguments: dict[str, Any]) -> BaseModel:
    """Only a string that the type refused is decoded, so text that looks like JSON stays text."""
    encoded = json.dumps(arguments)
    for _ in range(MAX_ENCODINGS):
        try:
            return model.model_validate_json(encoded)
        except ValidationError as error:
            mended = json.loads(encoded)
            if not sum(_decode_in_place(mended, problem) for problem in error.errors()):
                raise
            encoded = json.dumps(mended)
    return model.model_validate_json(encoded)


def _decode_in_place(arguments: dict[str, Any], problem: ErrorDetails) -> bool:
    text = problem["input"]
    if not (isinstance(text, str) and problem["type"].endswith("_type")):
        return False
    try:
        decoded = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    if not isinstance(decoded, list | dict | str | None):
        return False
    holder: Any = arguments
    for key in problem["loc"]:
        try:
            value = holder[key]
        except (LookupError, TypeError):  # A location also names the branches of unions.
            continue
        if value == text:
            holder[key] = to_json(decoded)
            return True
        if isinstance(value, list | dict):
            holder = value
    return False
