"""What a caller asks for, checked before anything is stored."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeGuard, get_args
from uuid import UUID

from django.contrib.auth import get_user_model
from django.core.files import File as DjangoFile
from opentelemetry.trace import SpanContext
from pydantic import ValidationError

from ...conf import get_settings
from ...db.clock import as_stored
from ...engine.budget import Budget
from ...engine.definition.registry import find_workflow
from ...engine.definition.workflow import Runnable
from ...engine.errors import InvalidInput, LimitExceeded, did_you_mean
from ...engine.messages import File, Image
from ...engine.replaying import refuse_in_replay
from ...engine.state.files import Part
from ...engine.state.position import NotJson, dump_typed, load_typed
from ...engine.support.values import (
    TooDeep,
    clean_identifier,
    clean_text,
    describe_invalid,
    find_non_json,
    to_json,
)
from ...engine.wording import Code
from ...models.contact_columns import MAX_LENGTH
from ...models.run import MAX_PRIORITY
from ...telemetry.sdk import current_span_context
from ..files.input import read_files

OnBusy = Literal["queue", "merge", "interrupt", "reject"]


class RunOptions(TypedDict, total=False):
    """The keyword arguments that `run` and `start` share."""

    session_id: str | None
    phone_number: str | None
    contact_name: str | None
    tenant: str | None
    user: Any
    data: Any
    state: Sequence[str] | None
    budget: Budget | None
    idempotency_key: str | None
    on_busy: OnBusy | None
    from_site: bool | None
    files: Sequence[Image | File | Path | DjangoFile] | None  # type: ignore[type-arg]


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    workflow: str
    message: str
    files: tuple[Part, ...]
    session_id: str
    phone_number: str
    contact_name: str
    tenant: str
    user_id: Any
    data: dict[str, Any]
    state: list[str]
    budget: dict[str, Any] | None
    #: A digest that covers who is asking, so that one caller's key cannot find another's run.
    idempotency_key: str | None
    on_busy: OnBusy
    run_at: datetime | None
    priority: int
    from_site: bool = False
    batch_id: UUID | None = None
    batch_index: int | None = None
    #: Taken now, as the request may be stored in another caller's context.
    caller_span: SpanContext = field(default_factory=current_span_context)

    @property
    def is_unprompted(self) -> bool:
        """Whether it is other than a message that the contact has just sent."""
        return self.from_site or self.run_at is not None


def read_request(
    workflow: str,
    message: str,
    options: RunOptions,
    run_at: datetime | None = None,
    *,
    priority: int | None = None,
    checked_data: dict[str, Any] | None = None,
) -> RunRequest:
    refuse_in_replay("Starting a run")
    for name in options.keys() - RunOptions.__optional_keys__:
        hint = did_you_mean(name, RunOptions.__optional_keys__)
        raise TypeError(f"There is no argument {name!r}. {hint}")
    registration = find_workflow(workflow)
    _ = registration.outline  # A bad definition is the caller's error, not a failed run.
    session_id, tenant = _label(options, "session_id"), _label(options, "tenant")
    user, key = _user(options.get("user")), _label(options, "idempotency_key")
    scoped_key = json.dumps([tenant, session_id, str(user.pk) if user else None, key])
    files = read_files(options.get("files"))
    if checked_data is None:
        checked_data = _data(options.get("data"), registration.workflow.data_class)
    return RunRequest(
        workflow=workflow,
        message=read_message(message, may_be_empty=bool(files)),
        files=files,
        session_id=session_id,
        phone_number=_label(options, "phone_number"),
        contact_name=_label(options, "contact_name"),
        tenant=tenant,
        user_id=user.pk if user else None,
        data=checked_data,
        state=_state(options.get("state")),
        budget=_budget(options.get("budget")),
        idempotency_key=hashlib.sha256(scoped_key.encode()).hexdigest() if key else None,
        on_busy=_on_busy(options.get("on_busy")),
        run_at=_run_at(run_at),
        from_site=_from_site(options.get("from_site")),
        priority=_priority_of(registration.workflow) if priority is None else _priority(priority),
    )


def read_message(message: object, *, may_be_empty: bool = False) -> str:
    if not isinstance(message, str):
        raise InvalidInput(f"The message must be a string, not {type(message).__name__}.")
    if len(message) > (limit := get_settings().MAX_MESSAGE_LENGTH):
        raise LimitExceeded(Code.LONG_MESSAGE(length=len(message), limit=limit))
    if (text := clean_text(message)).strip():
        return text
    if not may_be_empty:
        raise InvalidInput(Code.EMPTY_MESSAGE())
    return ""


def _label(options: RunOptions, name: str) -> str:
    return read_label(options.get(name), name)


def read_label(value: object, name: str) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise InvalidInput(f"{name} must be a string, not {type(value).__name__}.")
    if len(value) > MAX_LENGTH:
        raise LimitExceeded(f"{name} has {len(value):,} characters; the limit is {MAX_LENGTH}.")
    return clean_text(value) if name == "contact_name" else clean_identifier(value)


def _user(user: Any) -> Any:
    if user is None or getattr(user, "is_anonymous", False) is True:
        return None
    if not isinstance(user, get_user_model()) or user._state.adding:
        raise InvalidInput(f"user must be a saved {get_user_model().__name__}, or None.")
    return user


def read_json(value: object, name: str) -> Any:
    """Return a caller's value as it will be stored, if it is JSON and within the limits."""
    limit = get_settings().MAX_JSON_DEPTH
    if problem := find_non_json(value, name, limit):
        if isinstance(problem, TooDeep):
            raise LimitExceeded(
                Code.DEEP_DATA(limit=limit)
                if name == "data"
                else f"{name} is nested more than {limit} deep (MAX_JSON_DEPTH)."
            )
        raise InvalidInput(f"{name} must be JSON, but {problem}.")
    _check_size(name, cleaned := to_json(value))
    return cleaned


def _data(data: Any, data_class: type | None) -> dict[str, Any]:
    if data_class and not isinstance(data, dict | None) and data_class in type(data).__mro__:
        try:
            data = dump_typed(data, "data")
        except NotJson as problem:
            raise InvalidInput(f"{problem}. Pass it as a dict of JSON values.") from None
    if not isinstance(data := {} if data is None else data, dict):
        raise InvalidInput(f"data must be a dict, not {type(data).__name__}.")
    cleaned: dict[str, Any] = read_json(data, "data")
    if data_class:
        try:
            load_typed(data_class, cleaned)
        except ValidationError as error:
            problems = describe_invalid(error)
            raise InvalidInput(f"data is no valid {data_class.__name__}: {problems}") from None
    return cleaned


def _state(state: object) -> list[str]:
    if state is None:
        return []
    if not isinstance(state, list | tuple) or not all(isinstance(note, str) for note in state):
        raise InvalidInput('state must be a list of strings, such as ["Prefers mornings"].')
    notes = [clean_text(note) for note in state]
    _check_size("state", notes)
    return notes


def _check_size(name: str, value: object) -> None:
    try:
        size = len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())
    except ValueError:
        raise InvalidInput(f"{name} holds a number that is too long for JSON.") from None
    if size > (limit := get_settings().MAX_DATA_BYTES):
        raise LimitExceeded(Code.LARGE_VALUE(name=name, size=size, limit=limit))


def _budget(budget: object) -> dict[str, Any] | None:
    if not isinstance(budget, Budget | None):
        raise InvalidInput(f"budget must be a Budget, not {type(budget).__name__}.")
    return budget.as_json() if budget else None


def _on_busy(mode: OnBusy | None) -> OnBusy:
    if mode is None:
        return "queue"
    if mode not in get_args(OnBusy):
        raise InvalidInput(
            f"on_busy cannot be {mode!r:.50}. {did_you_mean(mode, get_args(OnBusy))}"
        )
    return mode


def _from_site(given: object) -> bool:
    if not isinstance(given, bool | None):
        raise InvalidInput(f"from_site must be True or False, not {given!r:.50}.")
    return bool(given)


def _priority(priority: object) -> int:
    if not is_priority(priority):
        bounds = f"from -{MAX_PRIORITY} to {MAX_PRIORITY}"
        raise InvalidInput(f"priority is a whole number {bounds}, not {priority!r:.50}.")
    return int(priority)


def is_priority(value: object) -> TypeGuard[int]:
    return isinstance(value, int) and not isinstance(value, bool) and abs(value) <= MAX_PRIORITY


def _priority_of(workflow: Runnable) -> int:
    # A class may have had an attribute of this name for its own use. A check warns of it.
    return int(workflow.priority) if is_priority(workflow.priority) else 0


def _run_at(moment: object) -> datetime | None:
    if moment is None:
        return None
    if not isinstance(moment, datetime):
        raise InvalidInput(f"run_at must be a datetime, not {type(moment).__name__}.")
    if not 1970 < moment.year < 9000:
        raise InvalidInput(f"run_at is in the year {moment.year}, which is out of range.")
    return as_stored(moment.astimezone(UTC) if moment.tzinfo else moment)
