"""What a run's model calls are counted as having cost."""

import asyncio
import json
from decimal import Decimal

import pytest

from tests.support.model_server import http_error
from tests.support.waiting import reaches
from tests.support.workers import WorkerThread
from thena_django import (
    Budget,
    ChatResponse,
    Provider,
    ProviderError,
    TokenUsage,
    run,
    start,
    tool,
)
from thena_django.checks.definitions import check_definitions
from thena_django.models import Run
from thena_django.providers import FallbackProvider, OpenAIProvider
from thena_django.testing import ScriptedProvider, call, run_queued, scripted, use_provider

from .helpers import agent, row

pytestmark = pytest.mark.django_db(transaction=True)

#: A dollar for each token in, and two for each token out.
DOLLAR_A_TOKEN = {"input": 1_000_000, "output": 2_000_000}
ANSWER = ChatResponse("Yes.", usage=TokenUsage(10, 5))


class Listed(ScriptedProvider):
    """Its vendor asks `rate` for a token."""

    def __init__(self, *answers, model="listed", rate="0.01"):
        super().__init__(*answers, model=model)
        self.rate = Decimal(rate)

    def list_price(self, model, usage):
        return self.rate * (usage.input_tokens + usage.output_tokens)


def spent(usage):
    return usage.cost_usd, usage.unpriced_calls, usage.estimated_calls


def test_an_aborted_stream_is_estimated_and_marked(worker, gate, configure):
    class Talker(Provider):
        model = "talker"

        async def chat(self, request, sink):
            for _ in range(48):
                sink.write("abc ")
            await gate.ahold()
            await asyncio.Event().wait()

    configure(PRICES={"talker": DOLLAR_A_TOKEN})
    agent()
    with use_provider(Talker()):
        handle = start("desk", "Tell me a story")
        gate.wait()
        handle.abort()
        reaches(handle, "aborted")
    aborted = row(handle)
    step = aborted.steps.get(kind="model")
    sent = step.meta["input_tokens"]
    assert (step.meta["output_tokens"], step.meta["usage_is_estimated"]) == (48, True)
    assert sent > 0
    assert spent(aborted) == spent(step) == (sent + 2 * 48, 0, 1)


def test_prices_win_over_the_list_price(configure):
    agent()
    with use_provider(Listed(ANSWER, ANSWER)):
        assert spent(run("desk", "Oi").usage) == (Decimal("0.15"), 0, 0)
        configure(PRICES={"listed": DOLLAR_A_TOKEN})
        assert spent(run("desk", "Oi").usage) == (20, 0, 0)


def test_a_price_of_zero_is_known_and_wins_too(configure):
    configure(PRICES={"listed": {"input": 0, "output": 0}})
    agent()
    with use_provider(Listed(ANSWER)):
        assert spent(run("desk", "Oi").usage) == (0, 0, 0)


def test_cache_reads_and_writes_have_their_own_prices(configure):
    rates = DOLLAR_A_TOKEN | {"cached_input": 100_000, "cache_write": 1_250_000}
    configure(PRICES={"scripted": rates})
    agent()
    with scripted(ChatResponse("Yes.", usage=TokenUsage(100, 5, 50, 40, reasoning_tokens=3))):
        assert run("desk", "Oi").usage.cost_usd == 10 + 5 + 50 + 10


def test_a_fallback_is_priced_by_who_answered():
    down = Listed(ProviderError("Away", transient=True), model="large", rate="1")
    agent(provider=FallbackProvider(down, Listed(ANSWER, model="small")))
    result = run("desk", "Oi")
    assert spent(result.usage) == (Decimal("0.15"), 0, 0)
    assert row(result).steps.get(kind="model").name == "small"


def test_an_unpriced_fallback_does_not_take_the_first_models_price():
    down = Listed(ProviderError("Away", transient=True))
    agent(provider=FallbackProvider(down, ScriptedProvider(ANSWER, model="local")))
    assert spent(run("desk", "Oi").usage) == (0, 1, 0)


def test_a_ceiling_on_cost_accepts_a_list_price():
    look = tool(name="look")(lambda: "Seen")
    first = ChatResponse(tool_calls=(call(look),), usage=TokenUsage(10, 5))
    agent(provider=Listed(first), tools=[look], budget=Budget(max_cost_usd="0.10"))
    assert check_definitions() == []
    assert run("desk", "Oi").status == "stopped"


def test_a_run_paused_by_the_earlier_release_keeps_its_unknown_calls():
    refund = tool(name="refund", needs_approval=True)(lambda: "Refunded")
    agent(tools=[refund])
    with scripted(call(refund), "Done"):
        handle = start("desk", "Oi")
        run_queued()
        position = json.loads(row(handle).position)
        for name in ("unpriced_calls", "estimated_calls"):
            del position["root"]["meter"][name]
        Run.objects.update(position=json.dumps(position))
        handle.approve(row(handle).approvals.get().call_id)
        run_queued()
    assert handle.result().usage.unpriced_calls == 2


@pytest.mark.parametrize("records_steps", [True, False])
def test_a_call_that_died_with_its_worker_is_not_free(gate, configure, records_steps):
    configure(RECORD_STEPS=records_steps)
    agent(provider=Listed(gate.then("Never said"), ANSWER))
    with WorkerThread() as first:
        handle = start("desk", "Oi")
        gate.wait()
        first.crash()
    run_queued()
    resumed = row(handle)
    assert (resumed.status, resumed.chat_calls) == ("completed", 2)
    assert {spent(each) for each in (resumed, *resumed.steps.all())} == {(Decimal("0.15"), 1, 0)}


def test_a_lost_call_is_not_free_in_a_run_that_is_never_resumed(gate):
    agent(provider=Listed(gate.then("Never said")))
    with WorkerThread() as first:
        handle = start("desk", "Oi")
        gate.wait()
        first.crash()
    handle.abort()
    assert spent(reaches(handle, "aborted")) == (0, 1, 0)


def test_a_provider_that_answers_after_another_failed_is_charged(db, model_server):
    inner = OpenAIProvider(**model_server.provider_settings(max_retries=0)["OPTIONS"])

    class Mine(Provider):
        async def chat(self, request, sink):
            with pytest.raises(ProviderError):
                await inner.chat(request, sink)
            return ChatResponse("Hello", usage=TokenUsage(900, 100))

    model_server.script(http_error(503))
    agent(provider=Mine())
    assert run("desk", "Hi").usage.tokens == 1_000
