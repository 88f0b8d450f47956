"""`estimate`: what a replay is likely to cost. It calls no model and none of the site's code."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import chain
from typing import Any

from ...engine.definition.agent import Agent, tools_of
from ...engine.definition.registry import find_workflow
from ...engine.definition.workflow import name_of
from ...engine.interpreter.model_call import declared_provider
from ...engine.llm.cost import CHARACTERS_PER_TOKEN, Bill
from ...engine.provider import Provider, TokenUsage
from ...engine.state.prompts import PromptChoice
from ...execution.host import get_host
from ...models import EvalCase, Run
from ...prompts.agents import code_prompt
from ...prompts.published import published_choices
from ..cases.judge import choose_provider
from ..replay.recording import Change
from .sources import Sources, read_sources
from .usage import Usage, finished_runs, usage_of_cases, usage_of_runs


@dataclass(frozen=True, kw_only=True)
class Estimate:
    #: Of the results that will be replayed, with their repeats.
    count: int
    #: Runs that have not finished.
    left_out: int
    tokens: int
    #: None if `unpriced` or `factories` has a name.
    cost_usd: Decimal | None
    #: Models that have no price.
    unpriced: tuple[str, ...]
    #: Provider factories of whose prices no recording tells.
    factories: tuple[str, ...]


@dataclass(frozen=True)
class _Plan:
    """How an agent's calls will be made."""

    #: An alias, an instance or a factory.
    provider: Any
    # The tokens of each call: those that the change adds, and those of the prompt and the tools.
    added_tokens: int = 0
    prompt_tokens: int = 0


@dataclass
class _Total:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    #: Of the calls whose cost was recorded.
    priced_tokens: int = 0
    priced_usd: Decimal = Decimal(0)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def add(self, usage: Usage, plan: _Plan) -> None:
        more = plan.added_tokens if usage.has_prompt else plan.prompt_tokens
        self.calls += usage.calls
        self.input_tokens += max(0, usage.input_tokens + more * usage.calls)
        self.output_tokens += usage.output_tokens
        if usage.cost_usd is not None:
            self.priced_tokens += usage.input_tokens + usage.output_tokens
            self.priced_usd += usage.cost_usd


def estimate(
    *, runs: Iterable[Run] = (), cases: Iterable[EvalCase] = (), change: Change, repeats: int = 1
) -> Estimate:
    """Price the recorded calls again, with the change's prompts and models and with no caching.

    Raises InvalidInput and CannotReplay, as `start_replay` does.
    """
    return estimate_sources(read_sources(runs, cases, change, repeats), change, repeats)


def estimate_sources(sources: Sources, change: Change, repeats: int = 1) -> Estimate:
    runs = finished_runs(sources.runs)
    totals = _add_up(chain(usage_of_runs(runs), usage_of_cases(sources.cases)), change)
    cost, unpriced, factories = Decimal(0), set(), set()
    for chosen, total in totals.items():
        if isinstance(chosen, str | Provider):
            provider = get_host().resolve_provider(chosen)
            if (price := _price(provider, total)) is None:
                unpriced.add(provider.model)
            cost += price or 0
        elif total.priced_tokens:  # What a factory will choose is known only from what it chose.
            cost += total.priced_usd * total.tokens / total.priced_tokens
        else:
            factories.add(name_of(chosen))
    return Estimate(
        count=(len(runs) + len(sources.cases)) * repeats,
        left_out=len(sources.runs) - len(runs),
        tokens=sum(total.tokens for total in totals.values()) * repeats,
        cost_usd=None if unpriced or factories else cost * repeats,
        unpriced=tuple(sorted(unpriced)),
        factories=tuple(sorted(factories)),
    )


def _add_up(usages: Iterable[Usage], change: Change) -> dict[Any, _Total]:
    """Return the totals by provider."""
    published = cache(published_choices)

    @cache
    def plan_for(workflow: str, tenant: str, agent_name: str, is_judging: bool) -> _Plan | None:
        registration = find_workflow(workflow)
        if is_judging:
            return _Plan(choose_provider(registration))
        agents = registration.outline.agents
        # An unknown agent is taken for the one whose prompt changes, or else for the first.
        for wanted in ([agent_name], change.prompts, list(map(name_of, agents))):
            if agent := next((each for each in agents if name_of(each) in wanted), None):
                return _plan(agent, published(workflow, tenant).get(name_of(agent)), change)
        return None

    totals: defaultdict[Any, _Total] = defaultdict(_Total)
    for usage in usages:
        if plan := plan_for(usage.workflow, usage.tenant, usage.agent, usage.is_judging):
            totals[plan.provider].add(usage, plan)
    return totals


def _plan(agent: type[Agent], published: PromptChoice | None, change: Change) -> _Plan:
    today = published or PromptChoice()
    chosen = change.prompts.get(name_of(agent), today)
    old, new = (len(code_prompt(agent) if c.text is None else c.text) for c in (today, chosen))
    tools = sum(len(str(vars(tool.spec))) for tool in tools_of(agent).values())
    if isinstance(provider := declared_provider(agent), str | Provider):
        provider = change.provider or chosen.provider or provider
    return _Plan(
        provider, (new - old) // CHARACTERS_PER_TOKEN, (new + tools) // CHARACTERS_PER_TOKEN
    )


def _price(provider: Provider, total: _Total) -> Decimal | None:
    # By the mean call, as some vendors ask more for each token of a very long one.
    tokens = (-(-count // total.calls) for count in (total.input_tokens, total.output_tokens))
    bill = Bill(get_host().prices)
    bill.add(provider, provider.model, TokenUsage(*tokens), is_estimate=True)
    cost = bill.charges[0].cost_usd
    return None if cost is None else cost * total.calls
