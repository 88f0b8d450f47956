"""`evaluate`: replay a test case or a run here and now, compare it and score it."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any, TypeVar

from asgiref.sync import async_to_sync

from ...db.transactions import in_transaction
from ...engine.budget import Budget
from ...engine.definition.agent import Agent
from ...engine.definition.registry import find_workflow
from ...engine.definition.workflow import name_of
from ...engine.errors import InvalidInput, did_you_mean
from ...engine.state.prompts import PromptChoice
from ...engine.state.run import Control
from ...models import EvalCase, Run
from ...prompts.validation import text_problem
from ...runtime.bridge import database_call
from ...runtime.loop import background_loop
from ..replay.compare import differences
from ..replay.execute import replay_once
from ..replay.host import OnCharges
from ..replay.load import recording_of
from ..replay.recording import Behaviour, Change, Difference, Recording, from_json
from ..replay.refusals import check_replayable
from .expectations import read_expectations
from .score import Score
from .scoring import has_failed, score

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """One replay: what it did, how that differs from the recording, and its scores."""

    recording: Recording
    behaviour: Behaviour
    differences: list[Difference]
    scores: list[Score]
    #: Of the replay and its judges. None if a part of it is unknown.
    cost_usd: Decimal | None

    @property
    def failures(self) -> list[str]:
        """The replay's error, or each failed expectation with its reason."""
        if has_failed(self.behaviour):
            return [f"The replay failed: {self.behaviour.error or self.behaviour.status}"]
        failed = [each for each in self.scores if not each.passed]
        return [_describe_failure(each) for each in failed]

    @property
    def passed(self) -> bool:
        return not self.failures


def _describe_failure(failed: Score) -> str:
    mark = " (model-judged)" if failed.is_model_judged else ""
    return f"Not met: {failed.name}{mark}. {failed.reason}".rstrip()


def evaluate(
    source: EvalCase | Run,
    *,
    prompt: str | None = None,
    agent: str = "",
    provider: str = "",
    run_read_only_tools: bool = False,
) -> Evaluation:
    """Replay a test case or a finished run in this process. It stores only what was spent.

    `prompt` replaces that of `agent`, and `provider` is an alias for every agent.
    """
    change = _checked_change(source, prompt, agent, provider, run_read_only_tools)
    return run_from_sync(partial(evaluate_change, source, change))


async def aevaluate(
    source: EvalCase | Run,
    *,
    prompt: str | None = None,
    agent: str = "",
    provider: str = "",
    run_read_only_tools: bool = False,
) -> Evaluation:
    """The async twin of `evaluate`."""
    options = (prompt, agent, provider, run_read_only_tools)
    return await evaluate_change(source, await database_call(_checked_change, source, *options))


def _checked_change(
    source: object, prompt: str | None, agent: str, provider: str, run_read_only_tools: bool
) -> Change:
    if not isinstance(source, EvalCase | Run):
        raise InvalidInput(f"Give an EvalCase or a Run, not {type(source).__name__}.")
    return build_change(source.workflow, prompt, agent, provider, run_read_only_tools)


def build_change(
    workflow: str, prompt: str | None, agent: str, provider: str, run_read_only_tools: bool
) -> Change:
    """Build a change that the workflow can be replayed with, or raise."""
    if prompt is not None and not (isinstance(prompt, str) and prompt.strip()):
        raise InvalidInput("The prompt must be text, and not empty.")
    if agent and prompt is None:
        raise InvalidInput("An agent is named, but no prompt is given for it.")
    prompts = {}
    if prompt:
        owner = choose_agent(workflow, agent)
        if problem := text_problem(owner, prompt):
            raise InvalidInput(problem)
        prompts[name_of(owner)] = PromptChoice(prompt)
    change = Change(prompts=prompts, provider=provider, runs_read_only_tools=run_read_only_tools)
    check_replayable(workflow, change)
    return change


def choose_agent(workflow: str, chosen: str) -> type[Agent]:
    agents = {name_of(each): each for each in find_workflow(workflow).outline.agents}
    if chosen and chosen not in agents:
        raise InvalidInput(f"{workflow} has no agent {chosen!r}. {did_you_mean(chosen, agents)}")
    editable = [name for name, each in agents.items() if each.editable_prompt]
    if len(names := [chosen] if chosen else editable or list(agents)) != 1:
        raise InvalidInput(
            f"Name the agent that the prompt is for, with --agent or agent=. "
            f"Those of {workflow} are: {', '.join(agents) or 'none'}."
        )
    return agents[names[0]]


async def evaluate_change(
    source: EvalCase | Run,
    change: Change,
    control: Control | None = None,
    budget: Budget | None = None,
    on_charges: OnCharges | None = None,
) -> Evaluation:
    if isinstance(source, EvalCase):
        recording, expectations = from_json(Recording, source.recording), source.expectations
        read_expectations(expectations)  # Before anything is spent.
    else:
        recording, expectations = await database_call(recording_of, source), []
    options: dict[str, Any] = {"control": control, "budget": budget, "on_charges": on_charges}
    behaviour = await replay_once(recording, change, **options)
    scored = await score(expectations, recording, behaviour, **options)
    cost = (behaviour.cost_usd or 0) + scored.cost_usd
    return Evaluation(
        recording=recording,
        behaviour=behaviour,
        differences=differences(recording.original, behaviour),
        scores=scored.scores,
        cost_usd=cost if behaviour.cost_usd is not None and scored.is_cost_whole else None,
    )


def run_from_sync(begin: Callable[[], Coroutine[Any, Any, T]]) -> T:
    if not in_transaction():
        return background_loop().run(begin())

    async def in_callers_transaction() -> T:
        return await begin()

    return async_to_sync(in_callers_transaction, force_new_loop=True)()
