"""Evaluates many cases or runs in this process, some at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

from ...engine.budget import Budget
from ...engine.llm.cost import Charge
from ...engine.state.run import Control
from ...engine.support.secrets import summarise_error
from ...engine.support.tasks import run_together
from ...execution.host import get_host
from ...models import EvalCase, Run
from ..replay.errors import CannotReplay, CeilingReached, ProviderUnavailable
from ..replay.recording import Change
from .evaluation import Evaluation, evaluate_change

Outcome = Literal["passed", "failed", "error", "skipped"]


@dataclass
class Result:
    """The replays of one case or run."""

    source: EvalCase | Run
    fails_on_difference: bool
    evaluations: list[Evaluation] = field(default_factory=list)
    #: Why a repeat is missing.
    problem: str = ""
    is_error: bool = False

    @property
    def name(self) -> str:
        return self.source.name if isinstance(self.source, EvalCase) else f"Run {self.source.pk}"

    def passes(self, evaluation: Evaluation) -> bool:
        return evaluation.passed and not (self.fails_on_difference and evaluation.differences)

    @property
    def outcome(self) -> Outcome:
        if not all(map(self.passes, self.evaluations)):
            return "failed"
        if self.is_error:
            return "error"
        return "skipped" if self.problem else "passed"

    @property
    def is_unsteady(self) -> bool:
        """Whether its repeats disagree in more than their wording."""
        first, *others = [self._gist(each) for each in self.evaluations] or [None]
        return any(other != first for other in others)

    def _gist(self, evaluation: Evaluation) -> object:
        new, verdicts = evaluation.behaviour, [each.passed for each in evaluation.scores]
        calls = sorted(call.name for call in new.calls)
        changed = [each for each in evaluation.differences if each.kind != "answer"]
        return self.passes(evaluation), verdicts, new.status, new.hands_off, calls, changed


class Suite:
    """A case passes only if each of its repeats does."""

    def __init__(
        self,
        sources: Sequence[EvalCase | Run],
        change: Change,
        *,
        repeats: int = 1,
        concurrency: int = 1,
        max_cost_usd: Decimal | None = None,
        fails_on_difference: bool = False,
    ) -> None:
        self.results = [Result(source, fails_on_difference) for source in sources]
        self.repeats = repeats
        self.known_cost_usd = Decimal(0)
        self.unpriced_calls = self.estimated_calls = 0
        #: Why it ended early, if it did.
        self.stop_reason = ""
        self._change, self._concurrency, self._max_cost_usd = change, concurrency, max_cost_usd
        self._controls: list[Control] = []

    async def run(self, on_result: Callable[[Result], None]) -> None:
        waiting = iter(self.results)

        async def take_results() -> None:
            for result in waiting:
                while len(result.evaluations) < self.repeats and not result.problem:
                    await self._evaluate(result)
                if result.evaluations or not self.stop_reason:
                    on_result(result)

        await run_together([take_results() for _ in range(self._concurrency)])

    def abort(self, reason: str) -> None:
        """Cut the replays in flight, and begin no more. It may be called from any thread."""
        self.stop_reason = reason
        for control in list(self._controls):
            control.abort(reason)

    async def _evaluate(self, result: Result) -> None:
        self._controls.append(control := Control())
        try:
            if not self.stop_reason:
                evaluation = await evaluate_change(
                    result.source, self._change, control, self._budget(), self._count
                )
                if not (self.stop_reason and _was_cut(evaluation)):
                    result.evaluations.append(evaluation)
                    return
        except CannotReplay as error:
            # Real traffic has runs that cannot be replayed, but a case is meant to run.
            result.problem, result.is_error = str(error), isinstance(result.source, EvalCase)
        except (CeilingReached, ProviderUnavailable) as error:
            # The rest go on, as they may be another tenant's.
            result.problem, result.is_error = str(error), True
        except Exception as error:
            result.problem, result.is_error = summarise_error(error, get_host().mask), True
        finally:
            self._controls.remove(control)
        result.problem = result.problem or self.stop_reason

    def _count(self, charges: Sequence[Charge]) -> None:
        self.known_cost_usd += sum(charge.cost_usd or 0 for charge in charges)
        self.unpriced_calls += sum(charge.cost_usd is None for charge in charges)
        self.estimated_calls += sum(charge.is_estimate for charge in charges)
        if (limit := self._max_cost_usd) is not None and self.known_cost_usd >= limit:
            self.stop_reason = self.stop_reason or f"The cost limit of ${limit} was reached."
            for control in self._controls:
                control.stop()

    def _budget(self) -> Budget | None:
        if self._max_cost_usd is None:
            return None
        return Budget(max_cost_usd=self._max_cost_usd - self.known_cost_usd)


def _was_cut(evaluation: Evaluation) -> bool:
    """Whether the suite's end may have cut the replay or its judge, through no fault of theirs."""
    lacks_verdict = any(each.is_model_judged and each.coded_reason for each in evaluation.scores)
    return lacks_verdict or evaluation.behaviour.status in ("stopped", "aborted")
