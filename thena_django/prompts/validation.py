"""What a version may hold. Each function returns the problem, for staff to read, or ""."""

from django.utils.formats import number_format
from django.utils.translation import gettext as _

from ..conf import get_settings
from ..engine.definition.agent import Agent
from ..engine.definition.outline import Outline
from ..engine.definition.workflow import name_of
from ..engine.interpreter.model_call import declared_provider
from ..engine.llm.cost import unpriced_models
from ..engine.provider import Provider
from ..providers.lookup import provider_named
from .agents import outlines_of
from .placeholders import as_placeholders, has_values, listed, unknown_placeholders

MAX_PROMPT_LENGTH = 50_000


def text_problem(agent: type[Agent], text: str) -> str:
    if len(text) > MAX_PROMPT_LENGTH:
        sizes = {"length": len(text), "limit": MAX_PROMPT_LENGTH}
        shown = {name: number_format(size, force_grouping=True) for name, size in sizes.items()}
        return _("The prompt has %(length)s characters, and the most is %(limit)s.") % shown
    if not has_values(agent) and (unknown := unknown_placeholders(agent, text)):
        problem = _("This agent has no placeholders, so nothing would fill %s. Write the text out.")
        return problem % listed(as_placeholders(unknown))
    return ""


def has_factory(agent: type[Agent]) -> bool:
    return not isinstance(declared_provider(agent), str | Provider)


def provider_problem(agent: type[Agent], alias: str) -> str:
    if not alias:
        return ""
    if has_factory(agent):
        return factory_notice()
    if alias not in get_settings().PROVIDERS:
        return _("The provider “%s” is not in the site's settings.") % alias
    if any(map(_limits_cost, outlines_of(name_of(agent)))):
        for model in unpriced_models(provider_named(alias), get_settings().PRICES):
            problem = _(
                "This agent has a limit on cost, and the model “%s” has no price, so every run "
                "would fail. Ask a developer to add its price."
            )
            return problem % model
    return ""


def factory_notice() -> str:
    return _("The code chooses this agent's provider for each run, so a version cannot change it.")


def _limits_cost(outline: Outline) -> bool:
    budgets = (runnable.budget for runnable in outline.runnables)
    return any(budget and budget.max_cost_usd is not None for budget in budgets)
