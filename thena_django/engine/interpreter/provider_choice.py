"""Which provider an agent calls: an alias, an instance, or what its factory returns."""

import inspect
from typing import Any

from ..definition.agent import Agent
from ..definition.workflow import name_of
from ..errors import DefinitionError, MissingPrice
from ..llm.cost import unpriced_models
from ..provider import Provider
from ..state.scope import Scope


def declared_provider(agent: type[Agent]) -> Any:
    """`agent.provider` as it was written: a function stays unbound."""
    declared = inspect.getattr_static(agent, "provider")
    return agent.provider if isinstance(declared, staticmethod | classmethod) else declared


async def provider_for(agent: Agent, scope: Scope) -> Provider:
    run, chosen = scope.run, declared_provider(type(agent))
    if not isinstance(chosen, str | Provider):
        chosen = await _from_factory(chosen, scope)
    provider = run.host.resolve_provider(chosen)
    is_limited = scope.meter.has_limit("max_cost_usd")
    if is_limited and (unpriced := unpriced_models(provider, run.host.prices)):
        raise MissingPrice(
            f"The budget sets max_cost_usd, but the model {unpriced[0]!r} has no price. "
            "Add it to THENA['PRICES']."
        )
    return provider


async def _from_factory(factory: Any, scope: Scope) -> Provider | str:
    made = scope.run.providers_by_factory
    async with scope.run.factory_lock:  # Branches may want it at the same moment.
        if factory not in made:
            # The provider outlives a sub-workflow that asks first, and so must its clean-ups.
            with scope.outermost.nested(is_factory=True, node=scope.node) as factory_scope:
                provider = await factory_scope.call(factory)
            if not isinstance(provider, str | Provider):
                raise DefinitionError(
                    f"The provider factory {name_of(factory)} returned {type(provider).__name__}.",
                    "Return a Provider, or an alias from THENA['PROVIDERS'].",
                )
            made[factory] = provider
    return made[factory]
