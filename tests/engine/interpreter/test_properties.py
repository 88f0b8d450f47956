"""What must hold for any workflow, however and wherever it is cut."""

import asyncio
from collections import Counter
from uuid import uuid4

import pytest
from asgiref.sync import async_to_sync
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.engine.helpers import ago, go, go_approving, problems_of
from tests.engine.random_trees import Trial, budgets, trees
from thena_django import Agent, BudgetExceeded, Context, RunAborted, RunFailed
from thena_django.models import Run
from thena_django.testing import scripted, use_provider

pytestmark = pytest.mark.django_db
seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


async def ending_and_tasks_left(workflow, **options):
    before = asyncio.all_tasks()
    try:
        ending = (await ago(workflow, **options)).status
    except RunAborted:
        ending = "aborted"
    except RunFailed as error:
        if not isinstance(error.__cause__, BudgetExceeded):
            raise
        ending = "failed"
    return ending, asyncio.all_tasks() - before


@settings(seeded, max_examples=40)
@given(
    tree=trees(st.none() | budgets),
    budget=st.none() | budgets,
    at=st.integers(0, 10),
    interrupt=st.sampled_from([Context.abort, Context.stop]),
)
def test_any_tree_cut_anywhere_leaves_nothing_broken(tree, budget, at, interrupt):
    trial, session_id = Trial(tree, at=at, interrupt=interrupt), uuid4().hex
    with use_provider(trial.model):
        ending, tasks_left = async_to_sync(ending_and_tasks_left)(
            trial.workflow, budget=budget, session_id=session_id
        )
    run = Run.objects.get(session_id=session_id)
    with scripted("Still here.") as later:
        assert go(type("Desk", (Agent,), {}), session_id=session_id).reply == "Still here."

    assert [each for each in trial.model.requests + later.requests if problems_of(each)] == []
    assert trial.out_of_order == [] and not any(trial.stacks.values())
    assert tasks_left == set()
    assert not run.steps.filter(status__in=["running", "waiting"]).exists()
    limits = budget.limits() if budget else {}
    assert len(trial.model.requests) <= run.chat_calls <= limits.get("max_chat_calls", 10_000)
    assert trial.tool_calls <= run.tool_calls <= limits.get("max_tool_calls", 10_000)
    if trial.was_interrupted:
        assert ending in (["aborted"] if interrupt is Context.abort else ["stopped", "failed"])


@settings(seeded, max_examples=12)
@given(tree=trees(st.none()))
def test_pausing_for_approvals_changes_nothing(tree):
    def play(**options):
        trial = Trial(tree, **options)
        with use_provider(trial.model):
            result = go_approving(trial.workflow)
        run = Run.objects.get(pk=result.run_id)
        messages = list(run.messages.in_order().values_list("sequence", "role", "content"))
        steps = Counter(run.steps.values_list("path", "kind", "status"))
        usage = result.usage.chat_calls, result.usage.tool_calls
        return result.output, result.reply, usage, messages, steps, Counter(trial.events)

    assert play(needs_approval=True) == play()
