"""Checks of every registered workflow, and of all that it can reach."""

import difflib
import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any

from django.core.checks import CheckMessage
from django.core.exceptions import ImproperlyConfigured
from pydantic import BaseModel
from typing_extensions import is_typeddict

from ..conf import get_settings
from ..conf.messaging import MAX_OUTAGE_WAIT_SECONDS
from ..engine.budget import Budget
from ..engine.definition.agent import Agent
from ..engine.definition.registry import Registration, registry
from ..engine.definition.shape import LiveShape
from ..engine.definition.workflow import FunctionStep, Runnable, Workflow, name_of
from ..engine.errors import DefinitionError
from ..engine.state.position import NotJson, dump_typed
from ..execution.intake.request import is_priority
from ..models.run import MAX_PRIORITY
from .agents import check_agent, check_prices
from .messages import accepts, has_json_schema, report

#: What other frameworks call our attributes.
_OUR_NAME_FOR = {
    "instructions": "prompt",
    "system_prompt": "prompt",
    "model": "provider",
    "temperature": "model_options",
    "template_name": "prompt_template",
    "handoffs": "transfers_to",
    "state_class": "workflow_state_class",
}


def check_definitions(**kwargs: object) -> list[CheckMessage]:
    try:
        get_settings()
    except ImproperlyConfigured:
        return []  # Reported by the check of settings.
    found: list[CheckMessage] = []
    for registration in registry.values():
        for message in _check_registration(registration):
            if message not in found:  # Workflows may share an agent.
                found.append(message)
    return [*found, *_check_conversation_state_names()]


def _check_registration(registration: Registration) -> Iterator[CheckMessage]:
    root = registration.workflow
    try:
        outline = registration.outline
    except DefinitionError as error:
        yield report("E010", error.problem, error.hint, _path(root))
        return
    for function in outline.functions:
        yield from _located(root, _check_function(function))
    yield from _located(root, _check_names(outline.agents))
    yield from _located(root, _check_step_names(outline.shape))
    for runnable in outline.runnables:
        yield from _located(runnable, _check_runnable(runnable, root))


def _located(runnable: Runnable, messages: Iterator[CheckMessage]) -> Iterator[CheckMessage]:
    for message in messages:
        message.obj = _path(runnable)
        yield message


def _path(runnable: Runnable) -> str:
    return f"{runnable.__module__}.{runnable.__name__}"


def _check_function(step: Any) -> Iterator[CheckMessage]:
    function: Callable[..., Any] = step.function if isinstance(step, FunctionStep) else step
    if not accepts(function, 1):
        problem = f"The function {name_of(function)} cannot be called with the context alone."
        yield report("E010", problem, "Give it one parameter, ctx.")


def _check_names(agents: list[type[Agent]]) -> Iterator[CheckMessage]:
    for name, count in Counter(map(name_of, agents)).items():
        if count > 1:
            problem = (
                f"{count} agents are named {name!r}, so each may take the other's answers for "
                "its own."
            )
            yield report("W013", problem, "Give each a name of its own, with name = '...'.")


def _check_step_names(shape: LiveShape) -> Iterator[CheckMessage]:
    for name, count in shape.count_functions().items():
        if count > 1:
            problem = (
                f"{count} different steps are named {name!r}, so a run that waits through a "
                "deploy cannot tell them apart by name."
            )
            hint = "Give each a name of its own, with def or with step(function, name='...')."
            yield report("W014", problem, hint)


def _check_runnable(runnable: Runnable, root: Runnable) -> Iterator[CheckMessage]:
    yield from _check_spelling(runnable)
    yield from _check_data_class(runnable, root)
    yield from _check_state_class(runnable, "workflow_state_class")
    yield from _check_state_class(runnable, "conversation_state_class")
    yield from _check_queueing(runnable)
    if not isinstance(runnable.budget, Budget | None):
        yield report("E015", "budget is not a Budget.", "Write budget = Budget(...).")
    elif runnable.budget and runnable.budget.max_cost_usd is not None:
        yield from check_prices(runnable)
    if issubclass(runnable, Agent):
        yield from check_agent(runnable)
    elif not runnable.steps:
        yield report("E010", "The workflow has no steps.", "List them in steps = [...].")


def _check_queueing(runnable: Runnable) -> Iterator[CheckMessage]:
    if not is_priority(runnable.priority):
        hint = f"Give a whole number from -{MAX_PRIORITY} to {MAX_PRIORITY}."
        yield report("W018", f"priority is {runnable.priority!r}, so it counts as 0.", hint)
    wait = runnable.outage_wait_seconds
    is_seconds = isinstance(wait, int | float) and 0 <= wait <= MAX_OUTAGE_WAIT_SECONDS
    if not (wait is None or is_seconds):
        hint = "Give the seconds, from 0 up to 30 days."
        yield report("E019", f"outage_wait_seconds is {wait!r}.", hint)


def _check_spelling(runnable: Runnable) -> Iterator[CheckMessage]:
    base, other = (Agent, Workflow) if issubclass(runnable, Agent) else (Workflow, Agent)
    known = [name for name in vars(base) if not name.startswith("_")]
    for cls in runnable.__mro__[: runnable.__mro__.index(base)]:
        for name in vars(cls):
            if name.startswith("_") or name in known:
                continue
            nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.85)
            meant = _OUR_NAME_FOR.get(name) or next(iter(nearest), "")
            problem = f"{base.__name__} has no attribute {name!r}, so it has no effect."
            if meant in known and meant not in vars(cls):
                yield report("W010", problem, f"Did you mean {meant!r}?")
            elif name in vars(other):
                yield report("W010", problem, f"Move it to a subclass of {other.__name__}.")


def _check_data_class(runnable: Runnable, root: Runnable) -> Iterator[CheckMessage]:
    if (cls := runnable.data_class) is None:
        return
    if not (_is_record(cls) or is_typeddict(cls)):
        problem = "data_class is not a dataclass, TypedDict or pydantic model."
        yield report("E016", problem, "Give such a class, not an instance.")
    elif not has_json_schema(cls):
        problem = f"data_class {cls.__name__} has a field that cannot be read from JSON."
        yield report("E016", problem, "Use plain values, such as the id of a model instance.")
    elif not _gives(root.data_class, cls):
        problem = f"data_class has no effect inside {root.__name__}: a run has one `data`."
        yield report("E016", problem, f"Set data_class = {cls.__name__} on {root.__name__}.")


def _gives(outer: Any, inner: type) -> bool:
    """Return whether data that was validated as `outer` is also an `inner`."""
    if is_typeddict(inner):
        return is_typeddict(outer) and inner.__annotations__.keys() <= outer.__annotations__.keys()
    return isinstance(outer, type) and issubclass(outer, inner)


def _check_state_class(runnable: Runnable, attribute: str) -> Iterator[CheckMessage]:
    if (cls := getattr(runnable, attribute)) is None:
        return
    is_of_run = attribute == "workflow_state_class"
    if not _is_record(cls):
        problem = f"{attribute} is not a dataclass or pydantic model."
        yield report("E017", problem, "Decorate the class with @dataclass.")
    elif required := [n for n, p in inspect.signature(cls).parameters.items() if _is_required(p)]:
        problem = f"{attribute} {cls.__name__} has no default for {', '.join(required)}."
        maker = "run" if is_of_run else "conversation"
        yield report("E017", problem, f"Give every field a default: each {maker} makes its own.")
    elif not _can_store(cls):
        can = "pause or resume" if is_of_run else "complete"
        problem = f"{attribute} {cls.__name__} is not JSON, so no run can {can}."
        hint = "Annotate fields with plain types, and keep live objects in ctx._name attributes."
        yield report("W011", problem, hint)


def _check_conversation_state_names() -> Iterator[CheckMessage]:
    classes: set[type] = set()
    for registration in registry.values():
        with suppress(DefinitionError):  # Reported with the workflow.
            declared = (each.conversation_state_class for each in registration.outline.runnables)
            classes.update(cls for cls in declared if isinstance(cls, type))
    for name, count in Counter(cls.__name__ for cls in classes).items():
        if count > 1:
            problem = (
                f"{count} classes named {name!r} are a conversation_state_class, and a "
                "conversation stores its state by that name."
            )
            yield report("E020", problem, "Rename one, or use the same class in both places.")


def _can_store(cls: type) -> bool:
    # Any other error comes from the class's own code, which may need a run around it.
    with suppress(Exception):
        try:
            dump_typed(cls(), "")
        except NotJson:
            return False
    return True


def _is_required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD


def _is_record(cls: Any) -> bool:
    return isinstance(cls, type) and (is_dataclass(cls) or issubclass(cls, BaseModel))
