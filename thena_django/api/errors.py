"""The one shape of every refusal, over HTTP, in a stream and on a socket."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from django.conf import settings
from django.core.exceptions import (
    BadRequest,
    PermissionDenied,
    RequestDataTooBig,
    SuspiciousOperation,
)
from django.db.models import ProtectedError, RestrictedError
from django.http import Http404, JsonResponse, RawPostDataException, UnreadablePostError
from django.http.multipartparser import MultiPartParserError
from ninja.errors import HttpError
from ninja.errors import ValidationError as InvalidParameters
from pydantic import BaseModel, Field

from ..db.errors import is_transient
from ..engine.errors import (
    IdempotencyConflict,
    InvalidArguments,
    InvalidInput,
    LimitExceeded,
    QueueFull,
    SessionBusy,
    UnknownApproval,
    UnknownRun,
    UnknownWorkflow,
)
from ..messaging import UnknownConversation
from ..watchers import TooManyWatchers

MAX_PROBLEMS = 20
#: Of a refusal's text, which may quote what was sent.
MAX_DETAIL_LENGTH = 2_000


class Problem(BaseModel):
    field: str = Field(examples=["body.message"])
    detail: str


class Error(BaseModel):
    code: str = Field(description="Stable, for programs.", examples=["not_found"])
    detail: str = Field(description="The cause, for people.")
    problems: list[Problem] = Field(description="The fields at fault, if any.")


class Refusal(Exception):
    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        *,
        problems: Iterable[Problem] = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.error = Error(code=code, detail=detail[:MAX_DETAIL_LENGTH], problems=list(problems))
        self.headers = dict(headers or {})

    def as_response(self) -> JsonResponse:
        return JsonResponse(self.error.model_dump(), status=self.status, headers=self.headers)

    def as_frame(self) -> dict[str, Any]:
        return {"type": "error", "status": self.status, **self.error.model_dump()}


def unauthenticated(detail: str = "Sign in, or send 'Authorization: Bearer KEY'.") -> Refusal:
    return Refusal(401, "unauthenticated", detail, headers={"WWW-Authenticate": "Bearer"})


def forbidden(detail: str) -> Refusal:
    return Refusal(403, "forbidden", detail)


def not_found(what: str) -> Refusal:
    """Build a 404, also for a row that exists but is out of the caller's reach."""
    return Refusal(404, "not_found", f"There is no such {what}.")


def server_error() -> Refusal:
    return Refusal(500, "server_error", "The server failed. Its log has the cause.")


def invalid_fields(errors: Iterable[Mapping[str, Any]]) -> Refusal:
    """Build a 422 from Pydantic's errors, without the values they quote: one may be `data`."""
    problems = [
        # "payload" is the name of a view's parameter, and no part of the caller's JSON.
        Problem(
            field=_dotted(part for part in each["loc"] if part != "payload"),
            detail=each["msg"][:MAX_DETAIL_LENGTH],
        )
        for each in islice(errors, MAX_PROBLEMS)
    ]
    detail = "; ".join(f"{each.field}: {each.detail}".removeprefix(": ") for each in problems)
    return Refusal(422, "invalid_input", detail, problems=problems)


def _dotted(parts: Iterable[object]) -> str:
    return ".".join(str(part)[:100] for part in parts)


_UNREADABLE = (
    BadRequest,
    MultiPartParserError,
    RawPostDataException,
    SuspiciousOperation,
    UnreadablePostError,
)
#: The first that matches wins.
_KINDS: list[tuple[type[Exception] | tuple[type[Exception], ...], int, str]] = [
    (UnknownWorkflow, 422, "unknown_workflow"),
    (IdempotencyConflict, 409, "idempotency_conflict"),
    (TooManyWatchers, 429, "too_many_watchers"),
    (LimitExceeded, 413, "limit_exceeded"),
    (UnknownConversation, 404, "not_found"),
    (InvalidInput, 422, "invalid_input"),
    (SessionBusy, 409, "session_busy"),
    ((UnknownRun, UnknownApproval, Http404), 404, "not_found"),
    (PermissionDenied, 403, "forbidden"),
    (_UNREADABLE, 400, "malformed_request"),
]


def refusal_for(error: BaseException) -> Refusal | None:
    """Return the refusal for an error, or None if it is not one that we know."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, InvalidParameters):
        return invalid_fields(error.errors)
    if isinstance(error, InvalidArguments):
        place = ("body", "arguments")
        return invalid_fields({"loc": place + path, "msg": text} for path, text in error.problems)
    if isinstance(error, HttpError):  # Ninja wraps whatever the parser raises.
        cause = refusal_for(error.__cause__) if error.__cause__ else None
        if error.status_code == 401:
            return unauthenticated()
        return cause or Refusal(error.status_code, "malformed_request", str(error))
    if isinstance(error, ProtectedError | RestrictedError):
        return Refusal(409, "protected", "Not deleted: other records of this site depend on it.")
    if isinstance(error, RequestDataTooBig):
        detail = (
            f"The request is larger than {settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,} bytes "
            "(DATA_UPLOAD_MAX_MEMORY_SIZE), and base64 makes a file a third larger. "
            "Send less, or have the site raise that setting."
        )
        return Refusal(413, "limit_exceeded", detail)
    if isinstance(error, QueueFull):
        return Refusal(429, "queue_full", str(error))
    for kinds, status, code in _KINDS:
        if isinstance(error, kinds):
            return Refusal(status, code, str(error) or f"{code.replace('_', ' ').capitalize()}.")
    if is_transient(error):
        return Refusal(503, "unavailable", "The database is away or busy. Try again.")
    return None


def or_errors(responses: Mapping[int, Any], *statuses: int) -> dict[int, Any]:
    """Build a route's `response=`: its replies, `statuses`, and the refusals of any route."""
    too_often = (429,) if 413 in statuses else ()  # A body that is refused counts.
    refusals = dict.fromkeys((400, 401, 403, 422, 503, *statuses, *too_often), Error)
    return dict(sorted((refusals | dict(responses)).items()))
