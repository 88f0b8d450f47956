"""Reads JSON from outside."""

import json
from itertools import islice
from typing import Any, NoReturn

from django.http import HttpRequest
from ninja.parser import Parser
from pydantic import BaseModel, ConfigDict, model_validator

from ..conf import get_settings
from ..engine.errors import LimitExceeded
from .errors import Refusal

#: Of a body's unknown fields, this many are named in its refusal.
MAX_UNKNOWN_FIELDS = 5
#: The values that a body may hold besides those of `data` and `state`.
_OTHER_VALUES = 10_000


class Input(BaseModel):
    """The base class of every body and frame.

    Pydantic builds an error for each fault, at a hundred times the cost of reading it. So give
    each list field `fail_fast=True`.
    """

    # A misspelt `session_id` must not quietly start a run with no history.
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _keep_few_unknown_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict) or len(given) <= MAX_UNKNOWN_FIELDS:
            return given
        known = cls.model_fields
        unknown = islice((name for name in given if name not in known), MAX_UNKNOWN_FIELDS)
        return {name: given[name] for name in (*known, *unknown) if name in given}


class BodyParser(Parser):
    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        if request.content_type == "multipart/form-data" and not (request.POST or request.FILES):
            return {}  # How Django's test client and an empty FormData say "no body".
        return read_object(request.body)


def read_object(text: str | bytes) -> dict[str, Any]:
    try:
        if isinstance(text, bytes):
            text = text.decode(json.detect_encoding(text), "surrogatepass")
        _check_count(text)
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


def _check_count(text: str) -> None:
    """Refuse JSON with more values than a valid body can hold, before any is built."""
    # `data` and `state` have MAX_DATA_BYTES each, and a value takes two bytes or more.
    limit = get_settings().MAX_DATA_BYTES + _OTHER_VALUES
    if len(text) <= limit:
        return
    # Every other piece is then the inside of a string. A value and its key are two strings.
    pieces = text.replace("\\\\", "").replace('\\"', "").split('"', 4 * limit)
    if sum(map("".join(pieces[::2]).count, ",[{")) > limit:
        detail = f"The JSON holds more than {limit:,} values, so it is past MAX_DATA_BYTES."
        raise Refusal(413, "limit_exceeded", detail)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")
