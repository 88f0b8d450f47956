"""Finds the site's own code that a replay of a workflow would run."""

from collections.abc import Iterator

from ...conf import get_settings
from ...conf.functions import name_in_settings
from ...engine.definition.agent import Agent, declared_tools, toolsets_of
from ...engine.definition.outline import Outline
from ...engine.definition.toolset import toolset_name
from ...engine.definition.workflow import name_of, until_answered
from ...engine.interpreter.model_call import declared_provider
from ...mcp import MCPServer
from ...messaging.handoff import hand_off_expired
from ...prompts.validation import has_factory

HOOKS = (
    *("__init__", "get_prompt_context", "before_prompt", "before_tool"),
    *("after_tool", "after_response", "on_error"),
)


def site_code_of(outline: Outline) -> list[str]:
    """Name each piece, as a developer would look for it."""
    settings = get_settings()
    found = [name for agent in outline.agents for name in _of_agent(agent)]
    found += [f"{name_of(each)}()" for each in outline.functions if each is not until_answered]
    found += [f"{name_in_settings(each)} (MIDDLEWARE)" for each in settings.MIDDLEWARE]
    if settings.RUN_SCOPE:
        found.append(f"{name_in_settings(settings.RUN_SCOPE)} (RUN_SCOPE)")
    return list(dict.fromkeys(found))


def reads_the_present(outline: Outline) -> bool:
    """Whether it has code whose results a recording does not hold."""
    hooks = {hook for agent in outline.agents for hook in _overridden_hooks(agent)}
    functions = [each for each in outline.functions if each is not until_answered]
    return bool(functions or hooks - {"get_prompt_context", "after_tool"})


def _overridden_hooks(agent: type[Agent]) -> list[str]:
    return [hook for hook in HOOKS if getattr(agent, hook) is not getattr(Agent, hook)]


def _of_agent(agent: type[Agent]) -> Iterator[str]:
    owner = agent.__name__
    yield from (f"{owner}.{hook}()" for hook in _overridden_hooks(agent))
    if has_factory(agent):
        yield f"{name_of(declared_provider(agent))}() ({owner}.provider)"
    for toolset in toolsets_of(agent):
        if type(toolset).get_tools is not MCPServer.get_tools:  # That one is never asked.
            yield f"{toolset_name(toolset)} ({owner}.tools)"
    for tool in declared_tools(agent):
        if policy := getattr(tool, "approval_policy", None):
            # A replay puts no request to staff, so it calls none of those that describe one.
            for function in (policy.when, policy.on_expiry):
                if function not in (None, hand_off_expired):
                    yield f"{name_of(function)}() ({tool.name}.needs_approval)"
