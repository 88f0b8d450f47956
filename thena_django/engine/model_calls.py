"""One call to the model on an agent's behalf."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

from .agents import Agent, overrides, tools_of
from .annotations import adapter_for
from .bounding import Bounds
from .chat import ChatRequest, ChatResponse, Price, Provider, TokenUsage
from .context import context_of
from .errors import ContextOverflow, DefinitionError, MissingPrice
from .live_text import LiveText
from .messages import ChatMessage
from .middleware import call_through
from .prompting import system_message, window
from .scope import Scope
from .steps import name_of
from .trace import Node
from .values import clean_text

CHARACTERS_PER_TOKEN = 4


def declared_provider(agent: type[Agent]) -> Any:
    """`agent.provider` as it was written: a function stays unbound."""
    declared = inspect.getattr_static(agent, "provider")
    return agent.provider if isinstance(declared, staticmethod | classmethod) else declared


def unpriced_models(provider: Provider, prices: Mapping[str, object]) -> list[str]:
    return [model for model in provider.models if model not in prices]


async def provider_for(agent: Agent, scope: Scope) -> Provider:
    run, chosen = scope.run, declared_provider(type(agent))
    if not isinstance(chosen, str | Provider):
        chosen = await _from_factory(chosen, scope)
    provider = run.host.resolve_provider(chosen)
    unpriced = unpriced_models(provider, run.host.prices)
    if unpriced and scope.meter.has_limit("max_cost_usd"):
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


async def build_system_message(agent: Agent, scope: Scope) -> str:
    ctx = context_of(scope)
    # A lazy translation is read inside the run scope, which may choose the language.
    prompt = agent.prompt if isinstance(agent.prompt, str) else await scope.call(str, agent.prompt)
    if agent.prompt_template:
        values = await scope.call(agent.get_prompt_context, ctx)
        prompt = await scope.call(scope.run.host.render_template, agent.prompt_template, values)
    if overrides(agent, "before_prompt"):
        replaced = await scope.call(agent.before_prompt, ctx, prompt)
        prompt = prompt if replaced is None else await scope.convert(str, replaced)
    return system_message(clean_text(prompt), scope.run.notes, _output_schema(agent))


def _output_schema(agent: Agent) -> dict[str, Any] | None:
    return adapter_for(agent.output_type).json_schema() if agent.output_type else None


async def ask_model(
    agent: Agent, scope: Scope, node: Node, provider: Provider, system: str, text: LiveText
) -> ChatResponse:
    """Call the model through the site's middleware, with less history if it is too long."""

    async def call_provider(request: ChatRequest) -> ChatResponse:
        text.reset()
        text.is_live = request.live and is_live
        response = await provider.chat(request, text)
        # Counted here, so that an answer from a cache costs nothing.
        _count_tokens(scope, node, request, response, provider)
        return response

    is_live = not overrides(agent, "after_response")
    view, name, bounds = scope.strand.history, name_of(type(agent)), Bounds.of(type(agent))
    within = partial(window, view.entries(), view.earlier, type(agent))
    history = within(bounds)
    if history.is_cut:
        node.record.meta = node.record.meta | {"history_cut_to": len(history.messages)}
    while True:
        request = ChatRequest(
            messages=history.after(system),
            tools=tuple(each.spec for each in tools_of(type(agent)).values()),
            output_schema=_output_schema(agent),
            options=dict(agent.model_options),
            live=is_live,
            agent=name,
        )
        try:
            response: ChatResponse = await call_through(
                scope.run.host.middleware, request, call_provider, ChatResponse
            )
        except ContextOverflow as error:
            count, length = history.size
            shorter = within(replace(bounds, messages=count // 2, length=length * 3 // 4))
            if shorter.size >= history.size:
                raise ContextOverflow(
                    f"The request is too long for the model's context even with the history cut. "
                    f"Shorten the prompt, the message or the tools' results. {error}"
                ) from error
            history = shorter
            node.meta({"history_cut_to": len(history.messages)})
        else:
            return response


def charge_for(
    request: ChatRequest, response: ChatResponse, provider: Provider, prices: Mapping[str, Price]
) -> tuple[TokenUsage, Decimal]:
    usage = response.usage or _estimate(request, response)
    # A server may answer under a name that nobody priced, and the call must not count as free.
    is_known = response.model in prices or response.model in provider.models
    price = prices.get(response.model if is_known else provider.model)
    return usage, price.of(usage) if price else Decimal()


def _count_tokens(
    scope: Scope, node: Node, request: ChatRequest, response: ChatResponse, provider: Provider
) -> None:
    usage, cost = charge_for(request, response, provider, scope.run.host.prices)
    tokens = usage.input_tokens + usage.output_tokens
    scope.meter.add(tokens, cost)
    node.count(tokens=tokens, cost_usd=cost)
    node.record.name = clean_text(response.model) or node.record.name
    # Not by `meta`, which would search these few numbers for secrets at every call.
    reported = {"finish_reason": clean_text(str(response.finish_reason)), **vars(usage)}
    node.record.meta = node.record.meta | reported
    if response.usage is None:
        node.meta({"usage_is_estimated": True})


def _estimate(request: ChatRequest, response: ChatResponse) -> TokenUsage:
    """For servers that report no usage, where a limit on tokens would otherwise never fire."""

    def size(message: ChatMessage) -> int:
        calls = sum(len(json.dumps(call.arguments, default=str)) for call in message.tool_calls)
        return (len(message.content) + calls) // CHARACTERS_PER_TOKEN + 1

    answer = ChatMessage("assistant", response.text, response.tool_calls)
    return TokenUsage(sum(map(size, request.messages)), size(answer))
