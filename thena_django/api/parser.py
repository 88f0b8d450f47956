"""Reads JSON from outside."""

import json
from typing import Any, NoReturn

from django.http import HttpRequest
from ninja.parser import Parser
from pydantic import BaseModel, ConfigDict

from ..conf import get_settings
from ..engine.errors import LimitExceeded
from .errors import Refusal


class Input(BaseModel):
    # A misspelt `session_id` must not quietly start a run with no history.
    model_config = ConfigDict(extra="forbid")


class BodyParser(Parser):
    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        if request.content_type == "multipart/form-data" and not (request.POST or request.FILES):
            return {}  # How Django's test client and an empty FormData say "no body".
        return read_object(request.body)


def read_object(text: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        limit = get_settings().MAX_JSON_DEPTH
        raise LimitExceeded(
            f"The JSON is nested more than {limit} deep (MAX_JSON_DEPTH)."
        ) from None
    except ValueError as error:
        raise Refusal(400, "malformed_request", f"This is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise Refusal(400, "malformed_request", "The JSON must be an object.")
    return value


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")
