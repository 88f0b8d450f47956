"""Aborts, stops, retries or wakes a run for a caller."""

from typing import Literal
from uuid import UUID

from pydantic import Field

from ..audit import actions
from ..execution.client.handle import RunHandle
from .access.callers import Caller
from .access.runs import RunOut, SeenRun, find_run
from .errors import Error
from .parser import Input

ControlAction = Literal["abort", "stop", "retry", "wake"]


class ReasonIn(Input):
    reason: str | None = None


class RunChange(RunOut):
    changed: bool = Field(description="False if this had been asked before.")


class RunConflict(RunOut, Error):
    """An error that is also the run, as it stands."""


def control_run(
    caller: Caller, run_id: UUID, action: ControlAction, reason: str | None = None
) -> RunChange | RunConflict:
    return apply_control(find_run(caller, run_id, action), action, reason)


def apply_control(
    seen: SeenRun, action: ControlAction, reason: str | None
) -> RunChange | RunConflict:
    """Do `action` to a run that `find_run` gave for it."""
    caller, run_id = seen.caller, seen.run.pk
    if action in ("retry", "wake"):
        changed = (actions.retry if action == "retry" else actions.wake)(caller.user, seen.run)
    elif seen.view == "own":  # A customer's own wish is no action of staff's, so it is not logged.
        handle = RunHandle(run_id)
        changed = (handle.abort if action == "abort" else handle.stop)(reason, by=caller.user)
    else:
        act = actions.abort if action == "abort" else actions.stop
        changed = act(caller.user, seen.run, reason or "")
    seen = seen.reloaded()
    run = seen.show()
    if changed or not (action in ("retry", "wake") or seen.run.is_finished):
        return RunChange(**dict(run), changed=changed)
    if action == "retry":
        code, detail = "not_failed", f"Only a failed run can be retried; this one is {run.status}."
    elif action == "wake":
        code, detail = "not_asleep", "The run is neither sleeping nor waiting for an event."
    else:
        code, detail = "already_ended", f"The run had already ended as {run.status}."
    return RunConflict(**dict(run), code=code, detail=detail, problems=[])
