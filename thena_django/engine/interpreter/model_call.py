"""One call to a model on an agent's behalf: its provider, its request and its charge."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..citations import INSTRUCTION
from ..definition.agent import Agent, Bounds, offered_tools, overrides
from ..definition.middleware import call_through
from ..definition.workflow import name_of
from ..errors import ContentRefused, ContextOverflow, DefinitionError, MissingPrice
from ..llm.content_filter import newest_input, with_less_past
from ..llm.cost import Bill, unpriced_models
from ..llm.live_text import LiveText
from ..llm.outages import WatchedProvider
from ..llm.request import Window, system_message, window
from ..llm.whole_answer import whole_answer
from ..messages import without_files
from ..provider import ChatRequest, ChatResponse, Provider
from ..state.context import context_of
from ..state.prompts import PLACEHOLDER, PromptChoice, fill_placeholders
from ..state.scope import Scope
from ..state.steps.trace import Node
from ..state.transcript import Entry
from ..support.pydantic_types import json_schema_of
from ..support.values import clean_text, to_str
from ..wording import Code
from .prompt_variables import prompt_variables

Send = Callable[[Window], Awaitable[ChatResponse]]


async def build_system_message(agent: Agent, scope: Scope, *, may_cite: bool) -> str:
    ctx = context_of(scope)
    # A lazy translation is read inside the run scope, which may choose the language.
    prompt = agent.prompt if isinstance(agent.prompt, str) else await scope.call(str, agent.prompt)
    if (chosen := _choice_for(agent, scope).text) is not None:
        prompt = chosen
        if PLACEHOLDER.search(chosen):
            values = await prompt_variables(agent, scope)
            prompt = await scope.call(fill_placeholders, chosen, values, scope.run.host.show_value)
    elif agent.prompt_template:
        values = await prompt_variables(agent, scope)
        prompt = await scope.call(scope.run.host.render_template, agent.prompt_template, values)
    if overrides(agent, "before_prompt"):
        replaced = await scope.call(agent.before_prompt, ctx, prompt)
        prompt = prompt if replaced is None else await scope.convert(to_str, replaced)
    if may_cite:
        prompt = f"{prompt.strip()}\n\n{INSTRUCTION}"
    run, schema, lacking = scope.run, _output_schema(agent), [*agent._from_toolsets.unavailable]
    return system_message(clean_text(prompt), run.notes, schema, run.open_requests, lacking)


def _choice_for(agent: Agent, scope: Scope) -> PromptChoice:
    return scope.run.prompts.get(name_of(type(agent)), PromptChoice())


def _output_schema(agent: Agent) -> dict[str, Any] | None:
    return json_schema_of(agent.output_type) if agent.output_type else None


async def ask_model(
    agent: Agent, scope: Scope, node: Node, watched: WatchedProvider, system: str, text: LiveText
) -> ChatResponse:
    """Call the model through the site's middleware, with less history if it is refused."""
    answered: ChatResponse | None = None

    async def call_provider(request: ChatRequest) -> ChatResponse:
        nonlocal answered
        text.reset()
        text.is_live = request.live and is_live
        # Charged here, so that an answer from a cache costs nothing.
        with bill.collecting(), watched.call():
            return (answered := await whole_answer(watched.provider, request, text))

    async def send(history: Window) -> ChatResponse:
        messages = history.after(system)
        request = ChatRequest(
            messages=messages if agent.takes_files else tuple(map(without_files, messages)),
            tools=tuple(each.spec for each in offered_tools(agent).values()),
            output_schema=_output_schema(agent),
            options=dict(agent.model_options),
            live=is_live,
            agent=name_of(type(agent)),
        )
        response: ChatResponse = await call_through(
            scope.run.host.middleware, request, call_provider, ChatResponse
        )
        if answered and answered.finish_reason == "length" and response.token_limit is None:
            # A layer that builds a response of its own may know nothing of cuts.
            return replace(response, finish_reason="length")
        return response

    is_live, bill = not overrides(agent, "after_response"), Bill(scope.run.host.prices)
    try:
        return await _with_acceptable_history(send, type(agent), scope, node)
    finally:
        _charge(bill, scope, node)


async def _with_acceptable_history(
    send: Send, agent: type[Agent], scope: Scope, node: Node
) -> ChatResponse:
    """Send the history or, if a content filter refuses it, the largest part that passes."""

    async def send_part(history: Window) -> ChatResponse:
        return await send(replace(history, is_cut=True))

    view = scope.strand.history
    whole = entries = view.entries()
    while True:
        earlier, sender = (view.earlier, send) if entries is whole else ([], send_part)
        try:
            response = await _with_history_that_fits(sender, entries, earlier, agent, node)
        except ContentRefused:
            fewer = with_less_past(entries)
            if len(fewer) == len(entries) and not earlier:
                view.mark_refused(newest_input(whole), True)
                raise
            entries = fewer
        else:
            if entries is not whole:
                node.meta({"left_out_by_filter": len(whole) + len(view.earlier) - len(entries)})
            if scope.run.retries:
                view.mark_refused(entries, False)
            return response


async def _with_history_that_fits(
    send: Send, entries: list[Entry], earlier: list[Entry], agent: type[Agent], node: Node
) -> ChatResponse:
    bounds = Bounds.of(agent)
    within = partial(window, entries, earlier, agent)
    history = within(bounds)
    if history.is_cut:
        node.record.meta = node.record.meta | {"history_cut_to": len(history.messages)}
    while True:
        try:
            return await send(history)
        except ContextOverflow as error:
            count, length = history.size
            shorter = within(replace(bounds, messages=count // 2, length=length * 3 // 4))
            if shorter.size >= history.size:
                raise ContextOverflow(Code.LONG_REQUEST(error=str(error))) from error
            history = shorter
            node.meta({"history_cut_to": len(history.messages)})


def _charge(bill: Bill, scope: Scope, node: Node) -> None:
    if bill.charges:
        amounts = bill.amounts()
        scope.meter.add(**amounts)
        node.count(**amounts)
        if account := scope.run.host.account:
            account.record(bill.charges)
        node.record.name = bill.model or node.record.name
        # Not by `meta`, which would search these few numbers for secrets at every call.
        node.record.meta = node.record.meta | bill.details()
    if bill.notes:
        node.meta(bill.notes)


class CallInFlight:
    """Counts a model call as unpriced for as long as it is in flight.

    A crash cannot be recorded when it happens, so the count is stored in advance.
    """

    def __init__(self, scope: Scope, node: Node, model: str) -> None:
        self._meter, self._account = scope.meter, scope.run.host.account
        self._node, self._model = node, model
        self._is_counted = False

    def __enter__(self) -> "CallInFlight":
        self._is_counted = True
        self._count(1)
        self._take_back = self._account and self._account.count_in_flight(self._model)
        return self

    def __exit__(self, *error: object) -> None:
        self.end()

    def end(self) -> None:
        """Take the count back: the call has been charged, or was never made."""
        if self._is_counted:
            self._is_counted = False
            self._count(-1)
            if self._take_back:
                self._take_back()

    def _count(self, calls: int) -> None:
        self._meter.add(unpriced_calls=calls)
        self._node.count(unpriced_calls=calls)


async def is_refused(scope: Scope) -> bool:
    """Ask the run's account about a call. A refusal stops the whole run, as its budget would."""
    account, whole = scope.run.host.account, scope.meter.chain[-1]
    if account and (reason := await account.refusal()):
        whole.spent = whole.spent or reason
        return True
    if not scope.run.store.has_fresh_lease:  # The account may have waited for the database.
        await scope.commit()
    return False


def declared_provider(agent: type[Agent]) -> Any:
    """`agent.provider` as it was written: a function stays unbound."""
    declared = inspect.getattr_static(agent, "provider")
    return agent.provider if isinstance(declared, staticmethod | classmethod) else declared


async def provider_for(agent: Agent, scope: Scope) -> Provider:
    run, chosen = scope.run, declared_provider(type(agent))
    if not isinstance(chosen, str | Provider):
        chosen = await _from_factory(chosen, scope)
    else:
        chosen = _choice_for(agent, scope).provider or chosen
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
