"""Which runs a caller may read or steer, and how much of each they see."""

from dataclasses import dataclass, replace
from typing import Any, Literal
from uuid import UUID

from django.db.models import QuerySet, prefetch_related_objects
from pydantic import Field, model_validator

from ...models import Run, Status, Wait
from ...models.access import visible_to
from ..errors import forbidden, not_found
from ..output import Dollars, Moment, Output, Username
from .callers import Caller, needs

#: A back end that can write into any session can learn what is in it, and interrupt it.
#: So `act_as` also reads, stops and aborts.
READ = ("view_run", "act_as")
Action = Literal["abort", "stop", "retry", "wake", "delete", "rate"]
_PERMISSIONS: dict[Action, tuple[str, ...]] = {
    "abort": ("abort_run", "act_as"),
    "stop": ("stop_run", "act_as"),
    "retry": ("retry_run",),
    "wake": ("wake_run",),
    "delete": ("delete_run",),
    "rate": ("act_as",),  # A rating is the contact's word, so staff cannot give one.
}
_OPEN_TO_OWNER = ("abort", "stop", "rate")


class StepUsageOut(Output):
    chat_calls: int
    tool_calls: int
    tokens: int
    cost_usd: Dollars
    unpriced_calls: int = Field(
        description="Model calls whose cost is not known. `cost_usd` leaves them out."
    )
    estimated_calls: int = Field(
        description="Model calls whose tokens, and so whose cost, are estimates."
    )


class UsageOut(StepUsageOut):
    elapsed: float = Field(description="Seconds of work, not of queueing or waiting.")


class WaitOut(Output):
    event: str | None = Field(description="The event's name, or null for a sleep.")
    until: Moment | None = Field(description="When it ends by itself, if it does.")

    @model_validator(mode="before")
    @classmethod
    def _from_row(cls, wait: Any) -> Any:
        return wait.as_pending().as_json() if isinstance(wait, Wait) else wait


class CitationOut(Output):
    title: str
    page: int | None
    url: str = Field(description="An http or https address, or empty.")


class RunOut(Output):
    """A run. For an ordinary user, the fields from `output` on are null."""

    id: UUID
    workflow: str
    status: Status
    session_id: str = ""
    reply: str = Field("", description="Assistant text only: what the contact may be shown.")
    is_cut: bool = Field(
        False, description="The site's own token limit cut the reply: do not show it as whole."
    )
    citations: list[CitationOut] | None = Field(None, description="The sources that it cites.")
    is_parked: bool = Field(False, description="It is queued until its provider is back.")
    created_at: Moment
    run_at: Moment | None
    started_at: Moment | None
    finished_at: Moment | None
    conversation_id: int | None = None
    output: Any = None
    error: str | None = None
    abort_reason: str | None = None
    stop_reason: str | None = None
    end_cause: str | None = Field(
        None, description="Why the app itself ended it, or empty.", examples=["held"]
    )
    ended_by: Username = Field(None, description="Who aborted or stopped it.")
    usage: UsageOut | None = None
    tenant: str | None = None
    phone_number: str | None = None
    contact_name: str | None = None
    retries: int | None = None
    priority: int | None = None
    queue_reason: str | None = Field(None, description="Why it is parked, or empty.")
    pending_waits: list[WaitOut] | None = Field(None, description="What it sleeps or waits for.")
    from_site: bool | None = Field(None, description="The contact does not see its message.")


_BARE = ("id", "workflow", "status", "created_at", "run_at", "started_at", "finished_at")
_OWN = ("reply", "is_cut", "citations", "is_parked", "conversation_id")


@dataclass(frozen=True)
class SeenRun:
    """A run as one caller sees it. "bare" is for one who may steer it but not read it."""

    run: Run
    caller: Caller
    view: Literal["full", "own", "bare"]

    def show(self) -> RunOut:
        if self.view == "full":
            return RunOut.model_validate(self.run)
        shown = {name: getattr(self.run, name) for name in _BARE}
        if self.view == "own":
            shown["session_id"] = self.caller.label_of(self.run.session_id)
            shown |= {name: getattr(self.run, name) for name in _OWN}
        return RunOut(**shown)

    def reloaded(self) -> "SeenRun":
        return replace(self, run=load_run(self.run.pk))


def all_runs() -> QuerySet[Run]:
    runs = Run.objects.select_related("ended_by")
    return runs.defer("data", "position", "traceback", "typed_output", "replay_data")


def load_run(run_id: UUID) -> Run:
    if (run := all_runs().filter(pk=run_id).first()) is None:
        raise not_found("run")
    if run.status == Status.WAITING:  # Now, as async views show it.
        prefetch_related_objects([run], "waits")
    return run


def find_run(
    caller: Caller, run_id: UUID, action: Action | None = None, *, prefer_own: bool = False
) -> SeenRun:
    """Return the run, if the caller may read it or, given an `action`, do that to it.

    With `prefer_own`, staff see a run of their own as an ordinary user would.
    """
    run = load_run(run_id)
    is_own = run.user_id == caller.user.pk
    needed = _PERMISSIONS[action] if action else READ
    in_reach = caller.may(*READ, *needed) and is_in_policy(caller, run_id)
    may_read = in_reach and caller.may(*READ)
    if not (is_own or in_reach):
        raise not_found("run")
    is_allowed = (in_reach and caller.may(*needed)) or (is_own and action in _OPEN_TO_OWNER)
    if action and not is_allowed:
        raise forbidden(needs(*needed))
    if may_read and not (is_own and prefer_own):
        return SeenRun(run, caller, "full")
    return SeenRun(run, caller, "own" if is_own else "bare")


def is_in_policy(caller: Caller, run_id: UUID) -> bool:
    return visible_to(caller.user, Run.objects.filter(pk=run_id)).exists()
