"""`start_replay` and `estimate`."""

from decimal import Decimal

import pytest

from tests.execution.helpers import agent, workflow
from thena_django import Agent, ChatResponse, InvalidInput, run, start
from thena_django.engine.provider import TokenUsage
from thena_django.engine.state.prompts import PromptChoice
from thena_django.evals.jobs.estimate import estimate
from thena_django.evals.jobs.start import start_replay
from thena_django.evals.replay.errors import CannotReplay
from thena_django.evals.replay.recording import Change, Recording, as_json
from thena_django.models import EvalCase, Replay, Run
from thena_django.testing import run_queued, scripted

from .helpers import DRAFT, outcomes, paid, replay_of, stored


def provider(model):
    return {"BACKEND": "thena_django.testing.ScriptedProvider", "OPTIONS": {"model": model}}


@pytest.fixture
def priced(db, configure):
    """A token in costs $1 at "default" and $10 at "large", and one out twice that."""
    configure(
        PROVIDERS={alias: provider(alias) for alias in ("default", "large", "local")},
        PRICES={
            "default": {"input": 10**6, "output": 2 * 10**6},
            "large": {"input": 10**7, "output": 2 * 10**7},
        },
    )


def test_what_cannot_be_done_is_refused_with_its_cause_and_nothing_is_stored(db, configure):
    configure(MAX_REPLAY_RESULTS=4)
    runs = stored("a", "b")
    for options, cause in [
        ({"repeats": 3}, "4 results at most"),
        ({"runs": Run.objects.all(), "repeats": 3}, "4 results at most"),
        ({"runs": Run.objects.none()}, "nothing to replay"),
        *(({"repeats": bad}, "from 1 to 10") for bad in (0, 11, 1.5, "2", True)),
        *(({"max_cost_usd": bad}, "above \\$0") for bad in (0, -1, "NaN", "inf", "a", 1e30)),
        ({"max_cost_usd": 1}, "the model scripted has no price"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            replay_of(**{"runs": runs} | options)
    agent(editable_prompt=True, before_prompt=lambda self, ctx, prompt: None)
    for function in (start_replay, estimate):
        with pytest.raises(CannotReplay, match="allow_replay"):
            function(runs=runs, change=DRAFT)
    assert not Replay.objects.exists()


def test_each_run_counts_once_and_an_unfinished_one_is_left_out(db):
    (done,) = stored("a")
    queued = Run.objects.get(pk=start("desk", "b").run_id)
    guess = estimate(runs=[done, queued, done], change=DRAFT, repeats=2)
    assert (guess.count, guess.left_out) == (2, 1)
    left_out = "The run had not finished when the replay began."
    assert outcomes(replay_of([done, queued, done], repeats=2)) == ["queued", "queued", left_out]
    assert replay_of([queued]).status == "completed"


@pytest.mark.parametrize("has_steps", [True, False])
def test_the_estimate_prices_recorded_tokens_with_the_change(
    priced, configure, has_steps, django_assert_max_num_queries
):
    configure(RECORD_STEPS=has_steps)
    agent(editable_prompt=True, prompt="x" * 40)
    with scripted(default=ChatResponse("y" * 20, usage=TokenUsage(100, 5))):
        for _ in range(10):
            run("desk", "Oi")
    runs = Run.objects.all()
    with django_assert_max_num_queries(8):
        assert estimate(runs=runs, change=Change()).cost_usd == 10 * (100 + 2 * 5)
    longer = Change(prompts={"Desk": PromptChoice("x" * 80, "large")})
    guess = estimate(runs=runs[:2], change=longer, repeats=3)
    assert (guess.count, guess.tokens, guess.cost_usd) == (6, 6 * 115, 6 * 10 * (110 + 2 * 5))
    guess = estimate(runs=runs, change=Change(provider="local"))
    assert (guess.tokens, guess.cost_usd, guess.unpriced) == (1_050, None, ("local",))


def test_the_estimate_changes_only_the_calls_of_the_agent_that_changes(priced):
    class Router(Agent):
        internal = True

    class Desk(Agent):
        editable_prompt = True

    workflow(Router, Desk)
    with scripted(*(ChatResponse("a", usage=TokenUsage(size, 0)) for size in (1_000, 7))):
        run("desk", "Oi")
    change = Change(prompts={"Desk": PromptChoice(provider="large")})
    assert estimate(runs=Run.objects.all(), change=change).cost_usd == 1_000 + 70


def test_the_estimate_counts_an_imported_case_by_its_text_and_adds_its_judge(priced, configure):
    agent(prompt="x" * 400)
    recording = as_json(Recording(workflow="desk", message="y" * 4_000))
    case = EvalCase.objects.create(workflow="desk", recording=recording)
    plain = estimate(cases=[case], change=Change())
    assert 1_100 <= plain.tokens < 1_300
    EvalCase.objects.update(expectations=[{"kind": "rubric", "text": "Kind"}])
    assert estimate(cases=[case], change=Change()).cost_usd > 2 * plain.cost_usd
    configure(JUDGE_PROVIDER="local")
    assert estimate(cases=[case], change=Change()).unpriced == ("local",)


def test_a_factory_is_not_called_to_estimate_and_cannot_slip_past_the_ceiling(db, configure):
    calls = []
    agent(editable_prompt=True, allow_replay=True, provider=lambda: calls.append(1) or "default")
    with scripted(default=paid):
        for _ in range(2):
            run("desk", "Oi")
        guess = estimate(runs=Run.objects.all(), change=Change())
        assert (guess.cost_usd, len(guess.factories), len(calls)) == (None, 1, 2)
        replay = replay_of(Run.objects.all(), max_cost_usd=5)
        run_queued()
        replay.refresh_from_db()
        assert (replay.status, replay.unpriced_calls) == ("stopped", 1)
        assert "the model scripted has no price" in outcomes(replay)[1]
        configure(PRICES={"scripted": {"input": 1_000, "output": 0}})
        last = Run.objects.filter(pk=run("desk", "Oi").run_id)
    assert estimate(runs=last, change=Change()).cost_usd == Decimal(1)
