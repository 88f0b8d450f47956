"""Puts a tool call to staff, and words their decision for the model."""

import json
import logging
import re
from dataclasses import replace
from typing import Any

from ..definition.approval import ApprovalPolicy, OfCall, read_deadline
from ..definition.tool import Tool
from ..messages import ApprovalRequest, ToolCall
from ..state.context import context_of
from ..state.run import Decision
from ..state.scope import Scope
from ..support.secrets import locate_error
from ..support.values import clean_text, is_text, to_str, to_text

logger = logging.getLogger("thena_django")

MAX_DESCRIPTION_LENGTH = 1_000
#: Staff follow it, and it may be built from a model's arguments. A browser reads "//" or "/\" as
#: the start of another host.
_LINK = re.compile(r"(?:https?://|/(?![/\\]))[^\s\x00-\x1f]{0,1990}", re.IGNORECASE)
ASKED_ALREADY = (
    "This call was not made again: the same request is already with staff. "
    "Tell the user that its outcome will follow."
)
_REFUSALS = {
    "rejected": "This call was rejected and not made.",
    "expired": "This call was not made: the request for approval expired, and nobody refused it.",
    "withdrawn": "This call was not made: the request for approval was withdrawn.",
}


class Approver:
    """Asks a tool's policy about one call."""

    def __init__(self, tool: Tool[..., Any], call: ToolCall, scope: Scope) -> None:
        self._tool, self._call, self._scope = tool, call, scope
        # A deploy may have taken the policy away while a request waited.
        self._policy = tool.approval_policy or ApprovalPolicy()
        self._typed: ToolCall | None = None

    async def is_needed(self) -> bool:
        if self._tool.approval_policy is None:
            return False
        await self._typed_call()  # Nobody should be asked to approve a call that could not run.
        if self._policy.when is None:
            return True
        return await self._scope.convert(bool, await self._ask(self._policy.when))

    @property
    def is_asked_already(self) -> bool:
        """Whether an earlier run of the conversation still waits with this very call."""
        same = (self._call.name, self._call.arguments)
        return any((each.name, each.arguments) == same for each in self._scope.run.open_requests)

    @property
    def tool_schema(self) -> dict[str, Any]:
        """What it takes to edit the call where its toolset cannot be asked: outside the run."""
        names = filter(self._policy.may_edit, self._tool.spec.parameters["properties"])
        # As text, since PostgreSQL would reorder the form's fields and refuse a NUL.
        return {"parameters": json.dumps(self._tool.full_schema), "editable": list(names)}

    async def request(self, agent: str) -> ApprovalRequest:
        policy, call = self._policy, self._call
        given = await self._ask(policy.deadline) if callable(policy.deadline) else policy.deadline
        if (link := await self._text(policy.link)) and not _LINK.fullmatch(link):
            self._warn("its link is neither a path nor an http(s) URL")
            link = ""
        return ApprovalRequest(
            *(call.name, call.arguments, call.id),
            agent=agent,
            description=(await self._text(policy.describe))[:MAX_DESCRIPTION_LENGTH],
            link=link,
            deadline=read_deadline(given),
            permission=policy.permission,
            outlives_messages=bool(policy.outlives_messages),
        )

    async def explain(self, refusal: Decision) -> str:
        """Return what the model is told of a call that was not approved."""
        parts = [refusal_note(refusal)]
        if refusal.cause == "expired" and self._policy.on_expiry:
            answer = await self._ask(self._policy.on_expiry)
            parts.append(await self._scope.convert(to_str, answer) if is_text(answer) else "")
        return " ".join(filter(None, parts)).strip()

    async def _typed_call(self) -> ToolCall:
        """The call as the tool will get it: "7.0" must not slip past a check that 7 would meet."""
        if self._typed is None:
            ctx = context_of(self._scope)
            bound = await self._scope.call(self._tool.bind, self._call.arguments, ctx)
            arguments = {name: value for name, value in bound.items() if value is not ctx}
            self._typed = replace(self._call, arguments=arguments)
        return self._typed

    async def _ask(self, function: OfCall) -> Any:
        return await self._scope.call(function, context_of(self._scope), await self._typed_call())

    async def _text(self, function: OfCall | None) -> str:
        """A fault here loses no request, as staff can still decide from the arguments."""
        try:
            answer = await self._ask(function) if function else None
            return clean_text(await self._scope.convert(to_str, answer)).strip() if answer else ""
        except Exception as error:
            self._warn(f"it raised {locate_error(error)}")
            return ""

    def _warn(self, problem: str) -> None:
        run_id = self._scope.run.run_id
        text = "In run %s, the approval policy of %s could not describe a call: %s"
        logger.warning(text, run_id, self._call.name, problem, extra={"run_id": run_id})


def refusal_note(refusal: Decision) -> str:
    return f"{_REFUSALS[refusal.cause]} {refusal.reason}".strip()


def edit_note(changes: dict[str, Any]) -> str:
    """Return the line that goes before the result of a call that staff edited."""
    return (
        f"[Staff approved this call only after changing it: {to_text(changes)} replaces what you "
        "asked for. Tell the user what was really done, and do not ask for the rest.]\n"
    )
