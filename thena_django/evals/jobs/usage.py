"""The tokens that runs and test cases took, which their replays are likely to take again."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from ...engine.llm.cost import CHARACTERS_PER_TOKEN
from ...models import EvalCase, Run, Step
from ..cases.judge import MAX_HISTORY_LENGTH

#: What a model writes for one tool call and for one answer, where nothing says.
TOKENS_PER_TOOL_CALL, TOKENS_PER_ANSWER = 40, 80
#: The judge's instructions, with the schema of its verdict.
JUDGE_PROMPT_TOKENS = 250


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Some model calls of one run or test case."""

    workflow: str
    tenant: str
    calls: int
    input_tokens: int
    output_tokens: int
    #: The agent's name, or "" if it is not known.
    agent: str = ""
    #: None if it is not known.
    cost_usd: Decimal | None = None
    #: False if the input was counted from a conversation's text, without the prompt and the tools.
    has_prompt: bool = True
    #: They are a rubric's judge's, and no agent's.
    is_judging: bool = False


def usage_of_runs(runs: list[dict[str, Any]]) -> Iterator[Usage]:
    """Yield each call that a step recorded or, with no steps, the run's totals.

    `runs` are as `finished_runs` gives them.
    """
    steps = Step.objects.filter(run__in=[run["pk"] for run in runs]).order_by()
    named = steps.filter(kind=Step.Kind.AGENT).values_list("run", "number", "name")
    agents = {(run_id, number): name for run_id, number, name in named}
    columns = ("run", "parent_number", "tokens", "cost_usd", "unpriced_calls")
    calls = defaultdict(list)
    made = steps.filter(kind=Step.Kind.MODEL, tokens__gt=0)
    for call in made.values(*columns, "meta__output_tokens"):
        calls[call["run"]].append(call)
    for run in runs:
        for call in calls[run["pk"]]:
            agent = agents.get((run["pk"], call["parent_number"]), "")
            yield _recorded(run, call, 1, call["meta__output_tokens"] or 0, agent)
        if not calls[run["pk"]]:
            output = _tokens(run["reply"]) + run["tool_calls"] * TOKENS_PER_TOOL_CALL
            yield _recorded(run, run, max(1, run["chat_calls"]), output, "")


def finished_runs(ids: list[Any]) -> list[dict[str, Any]]:
    counts = ("chat_calls", "tool_calls", "tokens", "cost_usd", "unpriced_calls")
    runs = Run.objects.filter(pk__in=ids, finished_at__isnull=False)
    return [dict(row) for row in runs.values("pk", "workflow", "tenant", "reply", *counts)]


def _recorded(
    run: dict[str, Any], counted: Any, calls: int, output_tokens: int, agent: str
) -> Usage:
    is_priced = counted["tokens"] and not counted["unpriced_calls"]
    return Usage(
        workflow=run["workflow"],
        tenant=run["tenant"],
        agent=agent,
        calls=calls,
        input_tokens=max(0, counted["tokens"] - output_tokens),
        output_tokens=output_tokens,
        cost_usd=counted["cost_usd"] if is_priced else None,
        has_prompt=bool(counted["tokens"]),
    )


def usage_of_cases(ids: list[int]) -> Iterator[Usage]:
    columns = ("workflow", "tenant", "recording", "expectations")
    cases = EvalCase.objects.filter(pk__in=ids).values_list(*columns)
    for workflow, tenant, recording, expectations in cases.iterator():
        original = recording.get("original", {})
        results = [_tokens(call.get("result", "")) for call in original.get("calls", ())]
        past = [recording.get(name) or "" for name in ("history", "facts", "message")]
        before, calls = sum(map(_tokens, past)), len(results) + 1
        output = _tokens(original.get("reply", "")) + len(results) * TOKENS_PER_TOOL_CALL
        # Each call is sent all that came before it.
        counted = before * calls + sum(size * (calls - n) for n, size in enumerate(results, 1))
        tokens, cost = original.get("tokens"), original.get("cost_usd")
        yield Usage(
            workflow=workflow,
            tenant=tenant,
            calls=calls,
            input_tokens=max(0, tokens - output) if tokens else counted,
            output_tokens=output or TOKENS_PER_ANSWER,
            cost_usd=Decimal(cost) if tokens and cost is not None else None,
            has_prompt=bool(tokens),
        )
        judged = min(before, MAX_HISTORY_LENGTH // CHARACTERS_PER_TOKEN) + sum(results) + output
        for rubric in (each for each in expectations if each.get("kind") == "rubric"):
            yield Usage(
                workflow=workflow,
                tenant=tenant,
                calls=1,
                input_tokens=JUDGE_PROMPT_TOKENS + _tokens(rubric.get("text", "")) + judged,
                output_tokens=TOKENS_PER_ANSWER,
                is_judging=True,
            )


def _tokens(text: object) -> int:
    return len(str(text)) // CHARACTERS_PER_TOKEN
