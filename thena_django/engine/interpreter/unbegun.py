"""Finds, in a stored position, the tool calls that were asked for and never began."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..state.suspects import has_begun

NOT_MADE = "This call was not made: the run ended before it began."


class UnbegunCall(NamedTuple):
    #: The place of the message that asked for it, and its index among that message's calls.
    request: str
    number: int
    #: The place that was reserved for its result.
    place: str


def never_began(root: dict[str, Any], path: str) -> bool:
    """Whether the tool or function step at this path is known not to have begun."""
    frame = root
    for key in path.split("/")[1:]:
        if f"/{key}" not in frame:
            return False
        frame = frame[f"/{key}"]
    return not has_begun(frame)


def unbegun_calls(frame: dict[str, Any]) -> Iterator[UnbegunCall]:
    """Walk a frame's values, as `AgentLoop` lays them out. A call may have a result already."""
    if due := frame.get("tools_due"):
        turn = frame.get(f"/{frame['turn']}", {})
        for number, place in enumerate(due["places"]):
            if not has_begun(turn.get(f"/{number}", {})):
                yield UnbegunCall(due["message"], number, place)
    for key, child in frame.items():
        if key.startswith("/"):
            yield from unbegun_calls(child)
