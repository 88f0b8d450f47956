"""An agent and the specialists that `transfers_to` leads to from it."""

import inspect
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from ..errors import DefinitionError, did_you_mean
from .agent import Agent, declared_tools
from .workflow import name_of, snake_case

_HINT = "Write transfers_to = [Billing, Shipping], with Agent classes or their names."


class Team:
    """Building one raises `DefinitionError` for a bad `transfers_to`."""

    def __init__(self, entry: type[Agent]) -> None:
        #: By name, the entry first.
        self.members = {name_of(entry): entry}
        for member in (found := [entry]):
            for each in listed_specialists(member):
                if isinstance(each, str) or each in found:
                    continue
                if self.members.setdefault(name_of(each), each) is not each:
                    raise DefinitionError(
                        f"{entry.__name__} can transfer to two agents named {name_of(each)!r}.",
                        "Give each a name of its own, with name = '...'.",
                    )
                found.append(each)
        self._targets = {name: self._resolve(each) for name, each in self.members.items()}
        if len(self.members) > 1:
            self._check_tool_names()

    def targets(self, chain: Sequence[str]) -> list[str]:
        """Whom the last agent of `chain` may transfer to: those it lists, and those before it."""
        *earlier, current = chain
        wanted = dict.fromkeys([*self._targets[current], *earlier])
        return [name for name in wanted if name != current and name in self.members]

    def allowed_start(self, chain: Sequence[str]) -> list[str]:
        """The longest start of a stored chain whose transfers this code still allows."""
        allowed = [next(iter(self.members))]
        for name in chain[1:]:
            if name not in self._targets[allowed[-1]]:
                break
            allowed.append(name)
        return allowed

    def _resolve(self, agent: type[Agent]) -> list[str]:
        listed = listed_specialists(agent)
        names = [each if isinstance(each, str) else name_of(each) for each in listed]
        for name in names:
            if name not in self.members:
                raise DefinitionError(
                    f"{agent.__name__}.transfers_to names {name!r}, but no transfers_to from "
                    f"{next(iter(self.members))} on lists that class.",
                    did_you_mean(name, self.members),
                )
        return names

    def _check_tool_names(self) -> None:
        tools = (tool for each in self.members.values() for tool in declared_tools(each))
        own = {getattr(tool, "name", "") for tool in tools}
        for member in self.members.values():
            if (name := transfer_tool_name(member)) in own:
                raise DefinitionError(
                    f"The transfer to {name_of(member)} needs the tool name {name!r}, which is "
                    "taken.",
                    "Rename the agent, or the other tool.",
                )
            own.add(name)


def listed_specialists(agent: type[Agent]) -> Sequence[Any]:
    if not isinstance(listed := agent.transfers_to, list | tuple):
        raise DefinitionError(f"{agent.__name__}.transfers_to is not a list.", _HINT)
    for each in listed:
        if not (isinstance(each, str) or (isinstance(each, type) and issubclass(each, Agent))):
            raise DefinitionError(f"{agent.__name__}.transfers_to holds {each!r}.", _HINT)
    return listed


def transfer_tool_name(agent: type[Agent]) -> str:
    plain = unicodedata.normalize("NFKD", name_of(agent)).encode("ascii", "ignore").decode()
    return f"transfer_to_{re.sub(r'[^a-z0-9]+', '_', snake_case(plain)).strip('_')}"[:64]


def transfer_description(agent: type[Agent]) -> str:
    text = f"Pass the conversation to {name_of(agent)}, who answers the user from then on."
    return f"{text}\n{inspect.cleandoc(agent.__doc__ or '')}".strip()
