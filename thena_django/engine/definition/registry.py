"""The workflows that this process knows, by name."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from ..errors import DefinitionError, UnknownWorkflow, did_you_mean
from .agent import Agent
from .outline import Outline
from .workflow import Runnable, Workflow, is_runnable

RunnableT = TypeVar("RunnableT", bound=type[Agent] | type[Workflow])

_VALID_NAME = re.compile(r"[\w.:-]{1,100}")


@dataclass(frozen=True)
class Registration:
    name: str
    workflow: Runnable
    #: Whether any signed-in user may start it over the API, as themselves.
    allow_users: bool = False

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.workflow)


registry: dict[str, Registration] = {}


def register(name: str, *, allow_users: bool = False) -> Callable[[RunnableT], RunnableT]:
    """Make an Agent or Workflow class startable as `name`."""
    if not isinstance(name, str) or not _VALID_NAME.fullmatch(name):
        raise DefinitionError(
            f"{name!r} cannot be a workflow's name.",
            'Write @register("name"), with at most 100 letters, digits and "_.:-".',
        )

    def decorate(workflow: RunnableT) -> RunnableT:
        if not is_runnable(workflow):
            raise DefinitionError(
                f"@register({name!r}) is on {workflow!r}.", "Put it on an Agent or Workflow class."
            )
        # The same class may be defined again, by a reload or a test.
        if name in registry and (taken := _path(registry[name].workflow)) != _path(workflow):
            raise DefinitionError(f"{name!r} is already the name of {taken}.", "Choose another.")
        registry[name] = Registration(name, workflow, allow_users)
        return workflow

    return decorate


def find_workflow(name: str) -> Registration:
    if isinstance(name, str) and name in registry:
        return registry[name]
    hint = did_you_mean(name, registry) if registry else "Use @register in an app's agents.py."
    raise UnknownWorkflow(f"No workflow is registered as {name!r:.120}. {hint}")


def _path(workflow: type) -> str:
    return f"{workflow.__module__}.{workflow.__qualname__}"
