"""One call to the model on an agent's behalf."""

from dataclasses import replace
from functools import partial
from typing import Any

from .agents import Agent, overrides, tools_of
from .annotations import adapter_for
from .bounding import Bounds
from .charging import charge_for
from .chat import ChatRequest, ChatResponse, Provider
from .context import context_of
from .errors import ContextOverflow
from .live_text import LiveText
from .middleware import call_through
from .prompting import system_message, window
from .scope import Scope
from .steps import name_of
from .trace import Node
from .values import clean_text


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
