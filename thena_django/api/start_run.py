"""Starts a run for a caller: as a contact whom they name, or as themselves."""

import base64
import hashlib
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

from django.contrib.auth import get_user_model
from django.utils import timezone
from django.views.decorators.debug import sensitive_variables
from pydantic import Field, StrictBool, StrictFloat, StrictInt, field_validator

from ..db.transactions import writes
from ..engine.budget import Budget
from ..engine.definition.registry import registry
from ..engine.errors import LimitExceeded, UnknownWorkflow, did_you_mean
from ..engine.messages import File
from ..engine.state.files import check_count
from ..execution.files.input import get_limits
from ..execution.intake.arrival import Accepted
from ..execution.intake.enqueue import accept
from ..execution.intake.request import OnBusy, RunOptions, RunRequest, read_request
from ..models import Conversation, Run
from ..models.access import visible_to
from ..models.contact_columns import MAX_LENGTH
from ..models.run import MAX_PRIORITY
from .access.callers import Caller, needs
from .access.refusals import ages_of_refusals, get_rate, rate_limited, seconds_to_wait
from .access.runs import SeenRun, is_in_policy, load_run
from .errors import Refusal, forbidden, invalid_fields
from .parser import Input

_CONTACT_FIELDS = ("phone_number", "contact_name", "tenant", "data", "state", "priority")
OUTSIDE_POLICY = "The access policy does not let you reach that tenant or conversation."


class BudgetIn(Input):
    """A run's budget. It can only tighten the workflow's own."""

    max_duration: StrictFloat | None = Field(None, ge=0, description="Seconds.")
    max_chat_calls: StrictInt | None = Field(None, ge=0)
    max_tool_calls: StrictInt | None = Field(None, ge=0)
    max_tokens: StrictInt | None = Field(None, ge=0)
    max_cost_usd: Decimal | None = Field(None, ge=0)
    mode: Literal["stop", "raise"] = "stop"


class FileIn(Input):
    """A JPEG, PNG, WebP, GIF or PDF. Its kind is read from its first bytes."""

    content: str = Field(
        repr=False, description="In base64.", json_schema_extra={"contentEncoding": "base64"}
    )
    filename: str = ""


class RunIn(Input):
    """A run to start.

    `phone_number`, `contact_name`, `tenant`, `data`, `state`, `priority` and `from_site` need
    `act_as`.
    """

    model_config = {
        "json_schema_extra": {
            "examples": [{"workflow": "clinic", "message": "Hello", "session_id": "s1"}]
        }
    }

    workflow: str
    message: str = Field(description="It may be empty if there are files.")
    files: list[FileIn] | None = Field(None, fail_fast=True)
    session_id: str | None = Field(None, description="Runs that share it share a history.")
    phone_number: str | None = None
    contact_name: str | None = None
    tenant: str | None = None
    data: dict[str, Any] | None = Field(
        None, repr=False, description="For tools. No reply ever holds it."
    )
    state: list[str] | None = Field(None, fail_fast=True, description="Seeds the run's memory.")
    budget: BudgetIn | None = None
    on_busy: OnBusy = "queue"
    run_at: datetime | None = Field(None, description="With no offset, in the site's time zone.")
    priority: StrictInt | None = Field(
        None, ge=-MAX_PRIORITY, le=MAX_PRIORITY, description="Higher ones are claimed first."
    )
    from_site: StrictBool = Field(
        False, description="The site wrote the message: the model reads it, and the contact never."
    )
    act_as: StrictBool | None = Field(
        None, description="False starts the run as yourself, though you have the permission."
    )

    @field_validator("files", mode="before")
    @classmethod
    def _count_files_first(cls, given: object) -> object:
        try:
            check_count(len(given) if isinstance(given, list) else 0, get_limits())
        except LimitExceeded as error:  # Pydantic would make a 422 of a ValueError.
            raise Refusal(413, "limit_exceeded", str(error)) from None
        return given


@sensitive_variables()  # Django's error reports would quote `data`.
def start_run(caller: Caller, asked: RunIn, key: str | None) -> tuple[SeenRun, bool]:
    """Start a run. Return it, and whether an earlier request with this key had started it."""
    acts_as = caller.may("act_as") if asked.act_as is None else asked.act_as
    options = _as_contact(caller, asked) if acts_as else _as_self(caller, asked)
    options["budget"] = Budget(**asked.budget.model_dump()) if asked.budget else None
    options["on_busy"] = asked.on_busy
    options["files"] = [_decoded(file, index) for index, file in enumerate(asked.files or ())]
    options["idempotency_key"] = private_key(caller, key) if key else None
    request = read_request(
        asked.workflow, asked.message, options, asked.run_at, priority=asked.priority
    )
    accepted = (_accept_within_policy if acts_as else _accept_within_rate)(caller, request)
    seen = SeenRun(load_run(accepted.run_id), caller, "full" if acts_as else "own")
    return seen, accepted.is_repeat


def open_workflows() -> list[str]:
    return sorted(name for name, each in registry.items() if each.allow_users)


def _decoded(file: FileIn, index: int) -> File:
    try:
        # The `base64` command breaks its lines.
        content = base64.b64decode("".join(file.content.split()), validate=True)
    except ValueError:
        problem = "This is not base64. Send the standard alphabet, padded, with no 'data:' prefix"
        raise invalid_fields([{"loc": ["files", index, "content"], "msg": problem}]) from None
    return File("", content, file.filename)


def _as_contact(caller: Caller, asked: RunIn) -> RunOptions:
    # No `user`: a tool must not take the back end's account for the contact's.
    caller.require("act_as")
    return {
        "session_id": asked.session_id,
        "phone_number": asked.phone_number,
        "contact_name": asked.contact_name,
        "tenant": asked.tenant,
        "data": asked.data,
        "state": asked.state,
        "from_site": asked.from_site,
    }


def _as_self(caller: Caller, asked: RunIn) -> RunOptions:
    way_out = 'Send "act_as": true.' if caller.may("act_as") else needs("act_as")
    # A priority of 0 would lift a run of a workflow whose own is lower.
    given = [n for n in _CONTACT_FIELDS if getattr(asked, n) or getattr(asked, n) == 0]
    if given := given + ["from_site"] * asked.from_site:
        raise forbidden(f"You cannot set {', '.join(given)} on a run of your own. {way_out}")
    if asked.workflow not in registry:
        hint = did_you_mean(asked.workflow[:MAX_LENGTH], open_workflows())
        raise UnknownWorkflow(f"No workflow is registered as {asked.workflow!r:.120}. {hint}")
    if not registry[asked.workflow].allow_users:
        raise forbidden(f"{asked.workflow!r} is not registered with allow_users=True. {way_out}")
    label = asked.session_id or ""
    _check_length("session_id", label, MAX_LENGTH - len(caller.session_prefix))
    identity = caller.ask_identity()
    return {
        "session_id": label and caller.session_prefix + label,
        "user": caller.user,
        "tenant": identity.tenant,
        "contact_name": identity.name,
        "phone_number": identity.phone_number,
        "data": identity.data,
    }


def private_key(caller: Caller, key: str) -> str:
    """Make an idempotency key that is this caller's alone.

    Two back ends that both count from 1 must not get each other's runs.
    """
    _check_length("The idempotency key", key, MAX_LENGTH)
    return hashlib.sha256((caller.session_prefix + key).encode(errors="surrogatepass")).hexdigest()


def _check_length(name: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise LimitExceeded(f"{name} has {len(text):,} characters; the limit is {limit}.")


@writes
def _accept_within_policy(caller: Caller, request: RunRequest) -> Accepted:
    """Accept a run if the access policy lets the caller reach it.

    A policy can only judge rows. So the run is stored, and rolled back if it is refused.
    """
    same = Conversation.objects.filter(tenant=request.tenant, session_id=request.session_id)
    if same.exists() and not visible_to(caller.user, same).exists():
        raise forbidden(OUTSIDE_POLICY)
    accepted = accept(request)
    if not is_in_policy(caller, accepted.run_id):
        raise forbidden(OUTSIDE_POLICY)
    return accepted


@writes
def _accept_within_rate(caller: Caller, request: RunRequest) -> Accepted:
    """Accept a run if it is within the user's rate limit.

    Stored runs are counted under the user's lock, so the limit is exact across processes.
    """
    if (rate := get_rate()) is None or caller.may("act_as"):
        return accept(request)
    users = get_user_model()._default_manager.filter(pk=caller.user.pk)
    list(users.select_for_update(no_key=True, of=["self"]).values_list("pk"))
    accepted = accept(request)
    if not accepted.is_repeat and (wait := _seconds_until_allowed(caller, *rate)):
        raise rate_limited(wait)
    return accepted


def _seconds_until_allowed(caller: Caller, count: int, period: int) -> int:
    """Return the wait: 0 if the period's refusals and runs leave room for the new run."""
    now = timezone.now()
    recent = Run.objects.filter(
        user=caller.user,
        workflow__in=open_workflows(),
        created_at__gt=now - timedelta(seconds=period),
    )
    earlier = recent.order_by("-created_at").values_list("created_at", flat=True)[1 : count + 1]
    ages = [(now - created_at).total_seconds() for created_at in earlier]
    return seconds_to_wait(ages + ages_of_refusals(caller))
