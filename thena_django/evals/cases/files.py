"""Test cases as JSON Lines."""

import difflib
import json
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from functools import cache
from typing import Any

from django.contrib.auth import get_user_model
from django.core import exceptions
from django.utils.translation import gettext as _
from pydantic import ValidationError

from ...conf import get_settings
from ...conf.functions import get_mask
from ...engine.errors import InvalidInput, did_you_mean
from ...engine.support.pydantic_types import adapter_for
from ...engine.support.secrets import mask_named_secrets
from ...engine.support.values import describe_invalid, find_non_json, to_json
from ...execution.intake.request import read_label, read_message
from ...memory.readers.passages import Unreadable
from ...memory.readers.text import decode
from ...models import EvalCase
from ...models.contact_columns import MAX_LENGTH, phone_key
from ..replay.compare import UNRECORDED
from ..replay.recording import CONTACT_KEYS, Behaviour, Recording, as_json, contact_of, from_json
from .expectations import read_expectations
from .imported import completed
from .keep import name_for
from .openai_format import recordings_in

MAX_FILE_BYTES = 50 * 1024 * 1024
MAX_CASES = 10_000
#: Characters of JSON. Each turn of a conversation has its own copy of those before it.
MAX_EXPANDED_LENGTH = 200_000_000

_OF_ONE_TURN = ("message", "inputs", "history", "original")
#: Not `user_id`: in another database it is someone else's.
_RECORDED_KEYS = tuple(each.name for each in fields(Recording) if each.name != "user_id")
_KEYS = ("name", *_RECORDED_KEYS, "username", "expectations")


class BadCaseFile(InvalidInput):
    """The file was refused whole."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        text = _("Line %(line)s: %(cause)s") if line else "%(cause)s"
        super().__init__(text % {"line": line, "cause": cause})
        self.cause = cause
        #: None if the fault is the whole file's.
        self.line = line


def read_cases(
    content: bytes, workflow: str = "", tenant: str = "", *, with_users: bool = False
) -> list[EvalCase]:
    """Read unsaved cases from JSON Lines. `workflow` and `tenant` are for lines that name none.

    A line is a case, or a conversation in OpenAI's message format. `with_users` gives a case the
    user whom its line names, and so lets the file's author read what that user may.
    """
    cases: list[EvalCase] = []
    length, find_user = 0, cache(_find_user)
    for number, line in enumerate(_decode(content).split("\n"), 1):
        if not line.strip() or line.startswith("```"):  # The fence of lines copied from a chat.
            continue
        try:
            parsed = _parse(line)
            username = read_label(parsed.get("username"), "username")
            for case in _cases_in(parsed, {"workflow": workflow, "tenant": tenant}):
                if username:
                    _give_user(case, find_user(username) if with_users else None)
                cases.append(case)
                length += len(json.dumps(case.recording))
                if len(cases) > MAX_CASES or length > MAX_EXPANDED_LENGTH:
                    raise ValueError(_describe_limits())
        except ValueError as error:
            raise BadCaseFile(str(error), number) from None
    if not cases:
        raise BadCaseFile(_("The file has no cases."))
    return cases


def write_cases(cases: Iterable[EvalCase]) -> Iterator[str]:
    """Yield a line of JSON for each case, with its line break."""
    for case in cases:
        whole = as_line(case) | ({"username": str(case.user.get_username())} if case.user else {})
        line = json.dumps(whole, ensure_ascii=False)
        # Reading tidies spaces and accents, and a terminal obeys controls. Escapes pass both.
        is_plain = line.isprintable() and unicodedata.is_normalized("NFC", line)
        yield (line if is_plain else json.dumps(whole)) + "\n"


def as_line(case: EvalCase) -> dict[str, Any]:
    """Return what a file has of the case, but for its user."""
    recording = replace(from_json(Recording, case.recording), user_id="")
    plain = adapter_for(Recording).dump_python(recording, mode="json", exclude_defaults=True)
    # Only what no model reads, so that a replay of the file makes the same calls.
    for key in plain.keys() & {"data", "conversation_state"}:
        plain[key] = to_json(mask_named_secrets(plain[key]), get_mask())
    # With no status, one that said nothing would be read as unrecorded.
    plain["original"] = {"status": recording.original.status, **plain.get("original", {})}
    if recording.original == Behaviour(status=UNRECORDED):
        del plain["original"]
    return {"name": case.name, **plain, "expectations": case.expectations}


def _decode(content: bytes) -> str:
    if len(content) > MAX_FILE_BYTES:
        raise BadCaseFile(_("The file is larger than %s MB. Split it.") % (MAX_FILE_BYTES >> 20))
    try:
        return read_text(content)
    except ValueError as error:
        raise BadCaseFile(str(error)) from None


def read_text(content: bytes) -> str:
    """Decode a file as documents are decoded. Raises ValueError."""
    try:
        return decode(content)[0]
    except Unreadable as error:
        cause = str(error).partition(". ")[0]  # What follows is advice for documents.
        raise ValueError(f"{cause}. " + _("Save it as text in UTF-8.")) from None


def _describe_limits() -> str:
    text = _("The file makes more than %(cases)s cases, or more than %(size)s MB. Split it.")
    return text % {"cases": MAX_CASES, "size": MAX_EXPANDED_LENGTH // 1_000_000}


def _parse(line: str) -> dict[str, Any]:
    way_out = _("Write one whole object on each line, with no commas between.")
    try:
        value = json.loads(line, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        text = _("It is not JSON at column %(column)s (%(cause)s).")
        problem = text % {"column": error.colno, "cause": error.msg}
        raise ValueError(f"{problem} {way_out}") from None
    except RecursionError:
        raise ValueError(_("It is nested too deeply.")) from None
    if not isinstance(value, dict):
        raise ValueError(_("It is not a JSON object.") + f" {way_out}")
    # With room for the keys that stand above a run's data or a call's arguments.
    if fault := find_non_json(value, "", get_settings().MAX_JSON_DEPTH + 8):
        raise ValueError(f"{fault}.")
    parsed: dict[str, Any] = to_json(value)
    return parsed


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:  # The later one would silently replace the earlier.
            raise ValueError(_("The key “%s” is there twice.") % key[:100])
        found[key] = value
    return found


def _cases_in(line: dict[str, Any], defaults: dict[str, Any]) -> Iterator[EvalCase]:
    line = defaults | {key: value for key, value in line.items() if value is not None}
    name = read_label(line.get("name"), "name").strip()
    expectations = [each.as_json() for each in read_expectations(line.get("expectations", []))]
    if "messages" not in line:
        if unknown := [key for key in line if key not in _KEYS]:
            raise _no_such_key(unknown[0], [*_KEYS, "messages"])
        recording = _read_recording(line)
        # A kept run may have had only files.
        read_message(recording.message, may_be_empty=bool(recording.inputs))
        yield _build_case(name or name_for(recording), recording, expectations)
        return
    _check_conversation_keys(line)
    turns = list(recordings_in(line["messages"], _read_recording(line | {"message": ""})))
    for number, recording in enumerate(turns, 1):
        read_message(recording.message)
        suffix = f" ({number}/{len(turns)})" if len(turns) > 1 else ""
        numbered = (name or name_for(turns[0]))[: MAX_LENGTH - len(suffix)] + suffix
        yield _build_case(numbered, recording, expectations if number == len(turns) else [])


def _check_conversation_keys(line: dict[str, Any]) -> None:
    """Logs carry keys of their own, such as "tools". A misspelling of ours is still refused."""
    for key in line:
        if key in _OF_ONE_TURN:
            raise ValueError(_("A line with “messages” cannot have “%s”.") % key)
        if key not in (*_KEYS, "messages") and difflib.get_close_matches(
            key[:100].lower(), ["expectations", *CONTACT_KEYS], cutoff=0.9
        ):
            raise _no_such_key(key, _KEYS)


def _no_such_key(key: str, known: Iterable[str]) -> ValueError:
    return ValueError(_("There is no key “%s”.") % key[:100] + f" {did_you_mean(key, known)}")


def _read_recording(line: dict[str, Any]) -> Recording:
    given = {key: value for key, value in line.items() if key in _RECORDED_KEYS}
    given |= {key: read_label(line.get(key), key) for key in CONTACT_KEYS}
    original = given.get("original", {})
    if isinstance(original, dict) and not original.keys() & {"status", "reply", "output"}:
        given["original"] = original | {"status": UNRECORDED}
    if not given["workflow"]:
        raise ValueError(_("It names no workflow, and none was chosen for the file."))
    try:
        recording: Recording = adapter_for(Recording).validate_python(given, extra="forbid")
    except ValidationError as error:
        raise ValueError(f"{describe_invalid(error)}.") from None
    return recording


def _build_case(name: str, recording: Recording, expectations: list[dict[str, Any]]) -> EvalCase:
    recording = completed(recording)
    return EvalCase(
        name=name,
        workflow=recording.workflow,
        recording=as_json(recording),
        expectations=expectations,
        phone_key=phone_key(recording.phone_number),
        **contact_of(recording),
    )


def _find_user(username: str) -> Any:
    model: Any = get_user_model()
    try:
        users = list(model._default_manager.filter(**{model.USERNAME_FIELD: username})[:2])
    except (ValueError, exceptions.ValidationError):  # Here the field is of another kind.
        return None
    return users[0] if len(users) == 1 else None


def _give_user(case: EvalCase, user: Any) -> None:
    if user:
        case.user, case.recording["user_id"] = user, str(user.pk)
    else:
        case.recording["approximations"] = sorted({*case.recording["approximations"], "user"})
