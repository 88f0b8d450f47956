"""Passes a conversation among an agent and its specialists.

The step's frame holds the *chain*, the agents through whom the conversation came to the one who
has it, and counts the transfers. Each agent that takes over has a frame of its own under it.
"""

from collections.abc import Callable
from typing import Any

from ..definition.agent import Agent
from ..definition.team import Team, transfer_description, transfer_tool_name
from ..definition.tool import Tool
from ..definition.workflow import name_of
from ..errors import ToolError
from ..provider import ToolSpec
from ..state.context import Context
from ..state.position import Frame
from ..state.scope import Scope

#: In one use of an agent. Agents that each think the other should answer would never end.
MAX_TRANSFERS = 5
#: In a turn's frame, the call that asked first and for whom. In an agent's, the next agent.
TRANSFER = "transfer"


class Transfers:
    """One use of an agent that has specialists."""

    def __init__(self, entry: type[Agent], scope: Scope, frame: Frame) -> None:
        self._team, self._frame, self._progress = Team(entry), frame, frame.values
        # A sub-workflow's history is not the conversation, so its transfers end with it.
        self._chains = scope.run.conversation.chains if scope.depth == 0 else {}
        if "chain" not in self._progress:
            # An agent that began before it had specialists goes on itself.
            stored = () if "turn" in self._progress else self._chains.get(name_of(entry), ())
            self._progress.update(chain=self._team.allowed_start(stored), transfers=0)
            if stored:
                self._remember()

    @property
    def agent(self) -> type[Agent]:
        return self._team.members[self._progress["chain"][-1]]

    @property
    def frame(self) -> Frame:
        key = own_frame_key(self._progress)
        return self._frame if key is None else self._frame.child(key)

    def tools(self) -> list[Tool[..., Any]]:
        """The present agent's tools for passing the conversation on."""
        return [self._tool(name) for name in self._team.targets(self._progress["chain"])]

    def advance(self) -> bool:
        """Make the transfer that the present agent ended with. False if it ended otherwise."""
        if (name := self.frame.values.pop(TRANSFER, None)) is None:
            return False
        if (key := own_frame_key(self._progress)) is not None:
            self._frame.drop(key)
        chain = self._progress["chain"]
        self._progress["chain"] = [*chain[: chain.index(name) if name in chain else None], name]
        self._progress["transfers"] += 1
        self._remember()
        return True

    def _remember(self) -> None:
        entry, *specialists = chain = self._progress["chain"]
        if specialists:
            self._chains[entry] = list(chain)
        else:
            self._chains.pop(entry, None)

    def _tool(self, name: str) -> Tool[..., Any]:
        frame, is_spent = self.frame, self._progress["transfers"] >= MAX_TRANSFERS

        async def transfer(ctx: Context) -> str:
            if is_spent:
                raise ToolError("The conversation has been passed on too often. Answer the user.")
            turn, claim = frame.child(frame.values["turn"]).values, [ctx.tool_call_id, name]
            if (first := turn.setdefault(TRANSFER, claim)) != claim:
                raise ToolError(f"This call was not made: the conversation goes to {first[1]}.")
            return f"{name} has the conversation now, and answers the user."

        return TransferTool(transfer, self._team.members[name])


class TransferTool(Tool[[Context], Any]):
    """One is made for each use, so it builds no pydantic model. It ignores any arguments."""

    def __init__(self, function: Callable[[Context], Any], target: type[Agent]) -> None:
        super().__init__(function, name=transfer_tool_name(target), idempotent=True)
        parameters = {"type": "object", "properties": {}, "additionalProperties": False}
        self.spec = ToolSpec(self.name, transfer_description(target), parameters)

    def bind(self, arguments: dict[str, Any], ctx: Context) -> dict[str, Any]:
        return {"ctx": ctx}


def own_frame_key(progress: dict[str, Any]) -> str | None:
    """The key of the present agent's frame. None while the step's own agent has not transferred."""
    transfers = progress.get("transfers", 0)
    return f"agent{transfers}" if transfers or len(progress.get("chain", ())) > 1 else None
