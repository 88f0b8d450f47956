"""The agents whose prompts staff may edit, and the prompts in their code."""

import posixpath
import re

from django.conf import settings
from django.template import TemplateDoesNotExist, TemplateSyntaxError
from django.template.loader import get_template
from django.utils.translation import override

from ..engine.definition.agent import Agent
from ..engine.definition.outline import Outline
from ..engine.definition.registry import registry
from ..engine.definition.workflow import name_of

_NAMED_TEMPLATE = re.compile(r"""\{%-?\s*(?:include|extends|import|from)\s+["']([^"']+)["']""")


def editable_agents() -> dict[str, type[Agent]]:
    """Return the agents of registered workflows that set `editable_prompt`, by name."""
    return {name: agent for workflow in registry for name, agent in editable_in(workflow).items()}


def editable_in(workflow: str) -> dict[str, type[Agent]]:
    """Return those that a workflow can reach, as steps, specialists or sub-workflows."""
    try:
        agents = registry[workflow].outline.agents
    except Exception:  # Its own runs fail with the cause. Those claimed beside them must not.
        return {}
    return {name_of(agent): agent for agent in agents if agent.editable_prompt}


def workflows_of(agent_name: str) -> list[str]:
    return sorted(workflow for workflow in registry if agent_name in editable_in(workflow))


def outlines_of(agent_name: str) -> list[Outline]:
    return [registry[workflow].outline for workflow in workflows_of(agent_name)]


def code_prompt(agent: type[Agent]) -> str:
    """Return the agent's `prompt`, or the source of its `prompt_template`."""
    if agent.prompt_template:
        return tidy(_template_source(agent.prompt_template))
    with override(settings.LANGUAGE_CODE):  # A lazy one must not vary with who is looking.
        return tidy(str(agent.prompt))


def base_text(agent: type[Agent]) -> str:
    """Return the code's prompt, and then the source of each template that it names."""
    parts = [code_prompt(agent)]
    names = [agent.prompt_template] if agent.prompt_template else []
    for name in names:  # It grows as it is read.
        for named in _NAMED_TEMPLATE.findall(_template_source(name)):
            folder = posixpath.dirname(name) if named.startswith(("./", "../")) else ""
            if (path := posixpath.normpath(posixpath.join(folder, named))) not in names:
                names.append(path)
                parts.append(f"{{# {path} #}}\n{tidy(_template_source(path))}")
    return "\n\n".join(parts)


def _template_source(name: str) -> str:
    try:
        template = get_template(name).template  # type: ignore[attr-defined]
    except (TemplateDoesNotExist, TemplateSyntaxError):
        return ""  # Reported by the checks.
    if environment := getattr(template, "environment", None):  # Jinja keeps no source.
        return str(environment.loader.get_source(environment, name)[0])
    return str(template.source)


def tidy(text: str) -> str:
    """Drop what an editor or a browser adds to a text."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").strip()
