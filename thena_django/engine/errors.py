"""Every exception that a caller or a tool's author meets."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .messages import ApprovalRequest
from .waits import PendingWait


class ThenaError(Exception):
    """Base class of this package's errors."""


class DefinitionError(ThenaError):
    """A workflow, agent, tool or provider is declared wrongly."""

    def __init__(self, problem: str, hint: str = "") -> None:
        super().__init__(f"{problem} {hint}".strip())
        self.problem = problem
        self.hint = hint


class InvalidInput(ThenaError, ValueError):
    """The request was refused, and nothing of it was stored."""


class InvalidArguments(InvalidInput):
    """The tool would refuse the edited arguments, so nothing was decided."""

    def __init__(self, problems: Sequence[tuple[tuple[str | int, ...], str]]) -> None:
        super().__init__(problems := list(problems[:20]))
        #: The path of each argument at fault, and what is wrong with it.
        self.problems = problems

    def __str__(self) -> str:
        lines = (f"{'.'.join(map(str, path))}: {text}" for path, text in self.problems)
        return f"Invalid arguments: {'; '.join(line.removeprefix(': ') for line in lines)}"


class UnknownWorkflow(InvalidInput, LookupError):
    """No workflow is registered under that name."""


class LimitExceeded(InvalidInput):
    """The request is past one of the limits in settings."""


class QueueFull(LimitExceeded):
    """The conversation has too many queued runs. Unlike a size, this passes with time."""


class IdempotencyConflict(InvalidInput):
    """The idempotency key was already used for a different request."""


class UnknownRun(ThenaError, LookupError):
    """No run has that id."""


class UnknownApproval(ThenaError, LookupError):
    """The run never asked for approval of that call."""


class SessionBusy(ThenaError):
    """Another run holds the conversation. The message was not stored."""


class WouldDeadlock(ThenaError, RuntimeError):
    """The call would wait for something that cannot happen until it returns."""


class NoFreeThread(ThenaError, RuntimeError):
    """Sync code was not run, because every thread for it is stuck."""


class ContextUnavailable(ThenaError, RuntimeError):
    """The context, or that part of it, does not exist here."""


class MissingAmbientValue(ThenaError, LookupError):
    """A value asked for with `required=True` is empty."""


class RunFailed(ThenaError):
    """The run ended with an error."""

    def __init__(self, run_id: str, error: str, reply: str = "") -> None:
        super().__init__(run_id, error)
        #: What its tools confirmed, for the contact.
        self.reply = reply
        self.run_id = run_id
        self.error = error

    def __str__(self) -> str:
        return f"Run {self.run_id} failed: {self.error}"


class RunAborted(ThenaError):
    """The run was aborted."""

    def __init__(self, run_id: str, reason: object = None, reply: str = "") -> None:
        super().__init__(run_id, reason)
        #: What its tools confirmed, for the contact.
        self.reply = reply
        self.run_id = run_id
        self.reason = reason

    def __str__(self) -> str:
        return f"Run {self.run_id} was aborted" + (f": {self.reason}" if self.reason else ".")


class RunPaused(ThenaError):
    """An inline run is waiting: for approval, a time or an event. A worker carries on after it."""

    def __init__(self, run_id: str, call_ids: list[str], reply: str = "") -> None:
        super().__init__(run_id, call_ids)
        self.run_id = run_id
        self.call_ids = call_ids
        #: What its tools confirmed and, if it left its conversation's line to wait, its answer.
        self.reply = reply

    def __str__(self) -> str:
        if not self.call_ids:
            return f"Run {self.run_id} is waiting for a time or an event. A worker will carry on."
        return (
            f"Run {self.run_id} is waiting for approval of {', '.join(self.call_ids)}. "
            "Call RunHandle(run_id).approve(call_id) or .reject(call_id, reason)."
        )


class ToolError(ThenaError):
    """Raise this in a tool to tell the model, in your words, what went wrong."""

    def __init__(self, message: object = "") -> None:
        super().__init__(str(message))  # Now, while a lazy translation has the run's language.


class NoResult(ToolError):
    """A call that was not made, or whose outcome is unknown. Its step records which."""

    def __init__(self, message: str, *, has_begun: bool = True) -> None:
        super().__init__(message)
        self.has_begun = has_begun


class ToolsetUnavailable(ThenaError):
    """Raise this in a toolset to go on without its tools. Staff read the text; no model does."""


class AgentError(ThenaError):
    """An agent could not reach an answer."""


class MaxTurnsExceeded(AgentError):
    """The agent used all its turns."""


class MaxFailsExceeded(AgentError):
    """Too many turns in a row failed."""


class InvalidOutput(AgentError):
    """The model's answers never matched `output_type`."""


class ProviderError(ThenaError):
    """A model call failed. `transient` means that the same call may work later."""

    #: The seconds that the server asked us to wait, if it did.
    retry_after: float | None = None
    #: The key, the account or the model's name is at fault, so no request would have done better.
    _is_setup_fault = False

    def __init__(self, message: str, *, transient: bool = False, details: str = "") -> None:
        super().__init__(f"{message} Details: {details}" if details else message)
        #: What went wrong, without the details, so that it is fit for a log.
        self.summary = message
        #: The server's own words, which may quote the request.
        self.details = details
        self.transient = transient


class ContextOverflow(ProviderError):
    """The request is too long for the model."""


class ContentRefused(ProviderError):
    """The server's content filter refused the request."""


class IncompleteAnswer(ProviderError):
    """The model's answer was cut or filtered, also when it was asked again."""

    def __init__(self, message: str, *, text: str = "") -> None:
        super().__init__(message)
        #: What the model had written. It is not fit to show to a contact.
        self.text = text


class FatalError(ThenaError):
    """Fails the run: it is never shown to a model, and `on_error` cannot replace it."""


class FatalToolError(FatalError):
    """Raise this in a tool to fail the run."""


class BudgetExceeded(FatalError):
    """A budget in "raise" mode ran out."""


class MissingPrice(FatalError):
    """A budget limits cost, but the model has no price."""


class MaxDepthExceeded(FatalError):
    """Sub-workflows are nested past the limit."""


class CannotResume(FatalError):
    """Going on from the stored position would not be safe."""


class ForbiddenInReplay(FatalError):
    """Code tried to write or send something in a replay."""


@dataclass(frozen=True)
class ProviderDown:
    """The outage that a suspended run waits out."""

    key: str
    model: str
    problem: str
    #: None if the run made no call of its own.
    retry_after: float | None


# The next two are not Exceptions, so that `except Exception` in user code lets them through.


class Aborted(BaseException):
    """Unwinds the code of a run that was aborted."""


class Suspended(BaseException):
    """Unwinds a run that will go on later: after a wait or an outage, or on another worker."""

    def __init__(
        self,
        awaiting_approval: Sequence[ApprovalRequest] = (),
        down: ProviderDown | None = None,
        *,
        waits: Sequence[PendingWait] = (),
        keeps_place: bool = True,
    ) -> None:
        super().__init__()
        self.down = down
        self.waits = waits
        #: With False the conversation goes on meanwhile, unless another branch keeps the place.
        self.keeps_place = keeps_place
        #: Carried here, so that the calls of a part that was cut or failed are not asked about.
        self.awaiting_approval = awaiting_approval


def did_you_mean(wrong: object, known: Iterable[str]) -> str:
    """A sentence that names the nearest right choice, or else all of them."""
    choices = {choice.lower(): choice for choice in sorted(known)}
    if nearest := difflib.get_close_matches(str(wrong)[:1000].lower(), choices, n=1):
        return f"Did you mean {choices[nearest[0]]!r}?"
    return f"Choose one of: {', '.join(choices.values())}." if choices else "There are none."
