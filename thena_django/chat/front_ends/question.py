"""The one message that is taken from a front end's request. All else in it is the client's say."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest

from ...api.errors import Refusal
from ...api.parser import read_object
from ...engine.messages import File
from ...models import Run, Status
from ...outbox.confirmations import was_confirmed
from ..runs import find_run
from ..turns import start_turn
from ..visitors import Visitor, keyed_digest

#: In one message. Pydantic builds an error for each bad one, so they are counted first.
MAX_PARTS = 100


@dataclass(frozen=True)
class Question:
    #: The client's own id of the message, or the one that our history gave it.
    id: str
    text: str
    files: Sequence[File] = ()


def read_body(request: HttpRequest) -> dict[str, Any]:
    if request.content_type != "application/json":
        raise Refusal(415, "malformed_request", "Send the body as application/json.")
    return read_object(request.body)


def last_user_message(body: dict[str, Any], parts_key: str) -> dict[str, Any] | None:
    """Return the last of the body's `messages`, if it is the user's. It is not yet validated."""
    if not isinstance(messages := body.get("messages"), list):
        raise invalid("messages must be a list.")
    if not messages:
        return None
    if not isinstance(last := messages[-1], dict):
        raise invalid("The last of the messages must be an object.")
    if last.get("role") != "user":
        return None
    if isinstance(parts := last.get(parts_key), list) and len(parts) > MAX_PARTS:
        raise Refusal(413, "limit_exceeded", f"A message may have up to {MAX_PARTS} parts.")
    return last


def decode_file(encoded: str, name: object) -> File:
    """Build a file from base64. Its type is read from its bytes, later."""
    try:
        content = base64.b64decode(encoded, validate=True)
    except ValueError:
        raise invalid("A file is not in base64. Send the standard alphabet, padded.") from None
    return File("", content, name if isinstance(name, str) else "")


def decode_data_url(url: str, name: object) -> File:
    header, _comma, encoded = url.partition(",")
    if not (header.startswith("data:") and header.endswith(";base64")):
        raise invalid("Send a file's own bytes, in base64. An address is never fetched.")
    return decode_file(encoded, name)


def invalid(detail: str) -> Refusal:
    return Refusal(422, "invalid_input", detail)


def ask(request: HttpRequest, visitor: Visitor, question: Question) -> tuple[Run, bool]:
    """Return the question's run, and whether an earlier request had started it."""
    # With the text, as a client keeps the id of a message that its user edits.
    return _start(request, visitor, question, keyed_digest("question", question.id, question.text))


def ask_again(request: HttpRequest, visitor: Visitor, question: Question, run: Run) -> Run:
    """Send the question of a failed run once more.

    Any other run is returned as it is, and so is one whose tool confirmed what it did.
    """
    is_repeat = True
    while is_repeat and run.status == Status.FAILED and not was_confirmed(run):
        # One for each failure, so that a double click starts one run.
        run, is_repeat = _start(request, visitor, question, f"after:{run.pk}")
    return run


def _start(
    request: HttpRequest, visitor: Visitor, question: Question, key: str
) -> tuple[Run, bool]:
    accepted = start_turn(request, visitor, question.text, files=question.files, key=key)
    return find_run(visitor, accepted.run_id), accepted.is_repeat
