"""Checks of the agents whose prompts staff may edit."""

from collections import defaultdict
from collections.abc import Iterator

from django.core.checks import CheckMessage

from ..engine.definition.agent import Agent
from ..engine.definition.workflow import name_of
from ..prompts.agents import code_prompt, editable_agents, outlines_of
from ..prompts.placeholders import listed, template_code
from .messages import report


def check_prompts(**kwargs: object) -> list[CheckMessage]:
    agents = editable_agents()
    return [*_shared_names(agents), *(m for agent in agents.values() for m in _template(agent))]


def _path(agent: type[Agent]) -> str:
    return f"{agent.__module__}.{agent.__qualname__}"


def _shared_names(agents: dict[str, type[Agent]]) -> Iterator[CheckMessage]:
    # A run finds versions by name, so one would also reach a namesake that has not opted in.
    namesakes: dict[str, set[type[Agent]]] = defaultdict(set)
    for name in agents:
        for outline in outlines_of(name):
            namesakes[name].update(each for each in outline.agents if name_of(each) == name)
    for name, classes in namesakes.items():
        if len(classes) > 1:
            yield report(
                "E021",
                f"{' and '.join(sorted(map(_path, classes)))} share the name {name!r}, so a prompt "
                "version that is published for one would reach the other.",
                "Give each a name of its own, with name = '...'.",
            )


def _template(agent: type[Agent]) -> Iterator[CheckMessage]:
    if agent.prompt_template and (pieces := template_code(code_prompt(agent))):
        yield report(
            "W021",
            f"The template {agent.prompt_template!r} has code that a prompt version does not "
            f"run, so staff must rewrite it in their first draft: {listed(pieces)}",
            "Work the text out in get_prompt_context, and leave only placeholders such as "
            "{{ today }} in the template.",
            _path(agent),
        )
