"""Checks of one agent: its options, prompt, provider, hooks and tools."""

import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from django.core.checks import CheckMessage
from django.template import TemplateDoesNotExist, TemplateSyntaxError
from django.template.loader import get_template
from django.utils.functional import Promise

from ..conf import get_settings
from ..engine.definition.agent import Agent, declared_tools, tools_of, toolsets_of
from ..engine.definition.outline import Outline
from ..engine.definition.tool import Tool
from ..engine.definition.toolset import toolset_name
from ..engine.definition.workflow import Runnable, SubWorkflow
from ..engine.errors import DefinitionError, did_you_mean
from ..engine.interpreter.model_call import declared_provider
from ..engine.llm.cost import unpriced_models
from ..engine.provider import Provider
from ..orm.checks import problem_of
from ..orm.tools import QuerysetTools
from ..providers.lookup import provider_named
from .messages import accepts, has_json_schema, report, report_text

#: The most that OpenAI's Chat Completions and Groq take in a request.
_MANY_TOOLS = 128
_LEAST = {
    "max_turns": 1,
    "max_fails": 1,
    "max_history": 0,
    "max_history_length": 0,
    "max_old_result_length": 0,
    "output_retries": 0,
}
_HOOKS = {
    "get_prompt_context": ("ctx",),
    "before_prompt": ("ctx", "prompt"),
    "before_tool": ("ctx", "call"),
    "after_tool": ("ctx", "result"),
    "after_response": ("ctx", "text"),
    "on_error": ("ctx", "error"),
}
#: Names, in snake case, that say who the run is for, and where to read that instead.
_IDENTITIES = {
    r"(.*_)?((tele|cell)?phone|whatsapp|msisdn|tel[eé]fon[eo]|celular)(_(number|no|id))?": (
        "current_phone()"
    ),
    r"(session|conversation)_id": "current_session()",
    r"tenant(_(id|slug|name))?": "current_tenant()",
    r"user_id": "current_user()",
    r"contact_name": "current_name()",
}


def check_agent(agent: type[Agent]) -> Iterator[CheckMessage]:
    for check in (_options, _hooks, _prompt, _provider, _summary_provider, _output_type, _tools):
        yield from check(agent)


def check_prices(runnable: Runnable) -> Iterator[CheckMessage]:
    """Check that each model under a cost budget has a price. A factory's are not known yet."""
    for agent in Outline(runnable).agents:
        provider = declared_provider(agent)
        if isinstance(provider, str):
            with suppress(Exception):  # Reported by the check of that alias.
                provider = provider_named(provider)
        if isinstance(provider, Provider):
            # An empty name has its own warning, and may only lack an environment variable.
            for model in filter(None, unpriced_models(provider, get_settings().PRICES)):
                yield report(
                    "E018",
                    f"The budget sets max_cost_usd, but the model {model!r} has no price.",
                    f"Add {model!r}: {{'input': ..., 'output': ...}} to THENA['PRICES'], in "
                    "dollars for a million tokens.",
                )


def _options(agent: type[Agent]) -> Iterator[CheckMessage]:
    for name, least in _LEAST.items():
        if not isinstance(value := getattr(agent, name), int) or value < least:
            yield report("E015", f"{name} is {value!r}.", f"Give a whole number from {least} up.")
    if not isinstance(agent.model_options, Mapping):
        yield report("E015", "model_options is not a dict.", "Write it like {'temperature': 0}.")


def _hooks(agent: type[Agent]) -> Iterator[CheckMessage]:
    for name, parameters in _HOOKS.items():
        is_method = inspect.isfunction(inspect.getattr_static(agent, name))
        if not accepts(getattr(agent, name), len(parameters) + is_method):
            hint = f"Write def {name}(self, {', '.join(parameters)})."
            yield report("E015", f"The hook {name} has the wrong parameters.", hint)


def _prompt(agent: type[Agent]) -> Iterator[CheckMessage]:
    if not isinstance(agent.prompt, str | Promise):
        hint = "Give a string. To compute the prompt, use before_prompt or prompt_template."
        yield report("E015", f"prompt is a {type(agent.prompt).__name__}.", hint)
    if not (name := agent.prompt_template):
        return
    try:
        get_template(name)
    except TemplateDoesNotExist:
        hint = "Put it in an app's templates directory, or in one of TEMPLATES' DIRS."
        yield report("E014", f"The template {name!r} does not exist.", hint)
    except TemplateSyntaxError as error:
        yield report("E014", f"The template {name!r} is not valid: {error}", "Correct it.")


def _provider(agent: type[Agent]) -> Iterator[CheckMessage]:
    provider, aliases = declared_provider(agent), get_settings().PROVIDERS
    if isinstance(provider, Provider):
        for text in provider.check():
            yield report_text("W001", f"provider: {text}", "Correct its options.")
    elif isinstance(provider, str):
        if provider not in aliases:
            hint = did_you_mean(provider, aliases) if aliases else "Add it to your settings."
            yield report("E013", f"THENA['PROVIDERS'] has no alias {provider!r}.", hint)
    elif not accepts(provider, 0):
        yield report(
            "E013",
            "provider is not an alias, a Provider or a factory.",
            "A factory takes no arguments, not even self; it may call context().",
        )


def _summary_provider(agent: type[Agent]) -> Iterator[CheckMessage]:
    chosen, aliases = agent.summary_provider, list(get_settings().PROVIDERS)
    if not isinstance(chosen, Provider | None) and chosen not in aliases:
        yield report(
            "E013",
            f"summary_provider is {chosen!r}, so no summary can be written.",
            "Give an alias from THENA['PROVIDERS'], or a Provider. "
            + did_you_mean(chosen, aliases),
        )


def _output_type(agent: type[Agent]) -> Iterator[CheckMessage]:
    if agent.output_type and not has_json_schema(agent.output_type):
        hint = "Give a dataclass or pydantic model whose fields hold plain values."
        yield report("E015", "output_type cannot be described in JSON Schema.", hint)


def _tools(agent: type[Agent]) -> Iterator[CheckMessage]:
    try:
        tools = tools_of(agent).values()
    except DefinitionError as error:
        yield report("E011", error.problem, error.hint)
        return
    if len(tools) > _MANY_TOOLS:
        problem = f"It has {len(tools)} tools, and some servers refuse more than {_MANY_TOOLS}."
        yield report("W015", problem, "Share them among specialists, or choose with a @toolset.")
    yield from _toolsets(agent)
    for tool in (each for each in declared_tools(agent) if isinstance(each, Tool)):
        try:
            schema = tool.spec.parameters
        except DefinitionError as error:
            yield report("E012", error.problem, error.hint)
            continue
        yield from _approval_policy(tool)
        yield from _identities(tool.name, schema)


def _toolsets(agent: type[Agent]) -> Iterator[CheckMessage]:
    for toolset in toolsets_of(agent):
        name = toolset_name(toolset)
        if not accepts(toolset.get_tools, 1):
            problem = f"The toolset {name!r} has the wrong parameters."
            yield report("E012", problem, "Give it one, ctx.")
        if not all(isinstance(each, SubWorkflow) for each in toolset.sub_workflows):
            problem = f"sub_workflows of the toolset {name!r} holds something else."
            yield report("E012", problem, "List only what as_tool() makes.")
        if isinstance(toolset, QuerysetTools) and (error := problem_of(toolset)):
            yield report("E012", error.problem, error.hint)


def _approval_policy(tool: Tool[..., Any]) -> Iterator[CheckMessage]:
    if (policy := tool.approval_policy) is None:
        return
    if any(callable(each) and not accepts(each, 2) for each in vars(policy).values()):
        problem = f"needs_approval of the tool {tool.name!r} has the wrong parameters."
        yield report("E012", problem, "Give True, or a function of (ctx, call).")
    known = tool.spec.parameters["properties"]
    for name in () if isinstance(policy.editable, bool) else policy.editable:
        if name not in known:
            problem = f"The tool {tool.name!r} has no parameter {name!r} for staff to edit."
            yield report("E012", problem, did_you_mean(name, known))


def _identities(tool_name: str, schema: dict[str, Any]) -> Iterator[CheckMessage]:
    for record in (schema, *schema.get("$defs", {}).values()):
        for name in record.get("properties", ()):
            snake = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
            for pattern, reader in _IDENTITIES.items():
                if re.fullmatch(pattern, snake):
                    yield report(
                        "W012",
                        f"The tool {tool_name!r} lets the model choose {name!r}, so a contact "
                        "can talk it into acting as someone else.",
                        f"Remove the parameter, and call {reader} in the tool.",
                    )
