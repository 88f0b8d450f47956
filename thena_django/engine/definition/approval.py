"""`ApprovalPolicy`: how a tool's calls are put to staff."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from ..errors import DefinitionError
from ..messages import ToolCall
from ..state.context import Context

#: Sync or async. The call has its arguments as the tool will get them.
OfCall = Callable[[Context, ToolCall], Any]

MAX_SECONDS = timedelta(days=3_653).total_seconds()
_PERMISSION = re.compile(r"\w{1,100}\.[\w-]{1,100}")


@dataclass(frozen=True, kw_only=True)
class ApprovalPolicy:
    """A value for a tool's `needs_approval`, where `True` or a function would say too little."""

    #: Whether this call needs approval. Without it, every call does.
    when: OfCall | None = None
    #: The call in words, for staff.
    describe: OfCall | None = None
    #: The address of a page about it: a path, or a URL with http or https.
    link: OfCall | None = None
    #: Seconds, a timedelta, or a function that gives one of those or a datetime.
    deadline: float | timedelta | OfCall | None = None
    #: Whoever decides needs it, as "app_label.codename", besides `decide_approval`.
    permission: str = ""
    #: Whether staff may change the arguments, or the names of those that they may.
    editable: bool | Collection[str] = True
    #: The conversation goes on while the request waits, and no new message withdraws it.
    outlives_messages: bool = False
    #: Called in the run if nobody decided in time. The model also reads any text that it returns.
    on_expiry: OfCall | None = None

    def __post_init__(self) -> None:
        for name in ("when", "describe", "link", "on_expiry"):
            if not ((value := getattr(self, name)) is None or callable(value)):
                raise DefinitionError(
                    f"An ApprovalPolicy's {name} is {value!r}.", "Give a function of (ctx, call)."
                )
        is_fixed = not (self.deadline is None or callable(self.deadline))
        if is_fixed and not (isinstance(wait := read_deadline(self.deadline), timedelta) and wait):
            raise DefinitionError(
                f"An ApprovalPolicy's deadline is {self.deadline!r}.",
                "Give seconds or a timedelta above 0, or a function of (ctx, call).",
            )
        if self.permission != "" and not _PERMISSION.fullmatch(str(self.permission)):
            raise DefinitionError(
                f"An ApprovalPolicy's permission is {self.permission!r}.",
                'Give one permission, as "app_label.codename".',
            )
        if isinstance(self.editable, str) or not isinstance(self.editable, bool | Collection):
            raise DefinitionError(
                f"An ApprovalPolicy's editable is {self.editable!r}.",
                "Give True, False or a list of the parameters' names.",
            )

    def may_edit(self, name: str) -> bool:
        return self.editable if isinstance(self.editable, bool) else name in self.editable


NeedsApproval = bool | OfCall | ApprovalPolicy


def policy_of(needs_approval: NeedsApproval) -> ApprovalPolicy | None:
    if isinstance(needs_approval, ApprovalPolicy):
        return needs_approval
    if callable(needs_approval):
        return ApprovalPolicy(when=needs_approval)
    return ApprovalPolicy() if needs_approval else None


def read_deadline(given: object) -> timedelta | datetime | None:
    """Check a deadline. One that has passed is no fault: its request expires at once."""
    if given is None or (isinstance(given, datetime) and 1970 < given.year < 9000):
        return given
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if isinstance(seconds, int | float) and given is not True and seconds <= MAX_SECONDS:
        return timedelta(seconds=max(seconds, 0))
    raise DefinitionError(
        f"{given!r:.80} cannot be an approval's deadline.",
        "Give a datetime, or at most ten years in seconds or as a timedelta.",
    )
