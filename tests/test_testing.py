import subprocess
import sys
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.test import TestCase
from django.utils import timezone

from thena_django import (
    Agent,
    Budget,
    ProviderError,
    RunFailed,
    Workflow,
    arun,
    astart,
    register,
    run,
    start,
    tool,
)
from thena_django.engine.definition.registry import registry
from thena_django.testing import (
    RealModelForbidden,
    ScriptedProvider,
    allow_real_models,
    arun_queued,
    call,
    forbid_real_models,
    run_queued,
    scripted,
    use_provider,
)


@tool
def count_groups() -> int:
    return Group.objects.count()


@tool
async def add_group(name: str) -> str:
    return (await Group.objects.acreate(name=name)).name


class Desk(Agent):
    tools = [count_groups, add_group]


def use_both_tools():
    last_result = lambda request: request.messages[-1].content  # noqa: E731
    return scripted(call(add_group, name="new"), call(count_groups), last_result)


class UnderDjangosTestCase(TestCase):
    """The tools see the test's uncommitted row, and the test sees theirs."""

    @classmethod
    def setUpTestData(cls):
        Group.objects.create(name="existing")

    def setUp(self):
        register("testing-desk")(Desk)
        self.addCleanup(registry.pop, "testing-desk")
        self.enterContext(use_both_tools())

    def test_run(self):
        self.assertEqual(run("testing-desk", "Oi").reply, "2")
        self.assertEqual(Group.objects.count(), 2)

    def test_run_queued(self):
        handle = start("testing-desk", "Oi")
        self.assertEqual(run_queued(), [handle.run_id])
        self.assertEqual(handle.result().reply, "2")

    async def test_arun(self):
        self.assertEqual((await arun("testing-desk", "Oi")).reply, "2")
        self.assertEqual(await Group.objects.acount(), 2)

    async def test_arun_queued(self):
        handle = await astart("testing-desk", "Oi")
        self.assertEqual(await arun_queued(), [handle.run_id])
        self.assertEqual((await handle.aresult()).reply, "2")


@pytest.fixture
def desk(db):
    register("testing-desk")(Desk)
    return "testing-desk"


def test_under_pytest(desk):
    with use_both_tools() as model:
        assert run(desk, "Oi").reply == "1"
    assert [len(request.messages) for request in model.requests] == [1, 3, 5]


async def test_under_pytest_in_an_async_test(transactional_db, desk):
    handle = await astart(desk, "Oi")
    with use_both_tools():
        assert await arun_queued() == [handle.run_id]
    assert (await handle.aresult()).reply == "1"


def test_run_queued_takes_a_conversation_in_order_and_scheduled_runs_only_if_asked(desk):
    later = start(desk, "Later", run_at=timezone.now() + timedelta(days=1))
    now = [start(desk, text, session_id="s") for text in ("One", "Two")]
    with scripted(default="Hi."):
        assert run_queued() == [handle.run_id for handle in now]
        assert run_queued(include_scheduled=True) == [later.run_id]


def test_an_answer_may_be_json_an_async_function_or_an_exception(desk):
    async def echo(request):
        return request.messages[-1].content

    with scripted({"a": 1}, echo, ProviderError("Down.")):
        assert [run(desk, "Oi").reply for _ in range(2)] == ['{"a": 1}', "Oi"]
        with pytest.raises(RunFailed, match="ProviderError: Down"):
            run(desk, "Oi")


def test_a_script_that_runs_out_fails_the_run_past_on_error(db):
    @register("forgiving")
    class Forgiving(Agent):
        def on_error(self, ctx, error):
            return "Fine."

    with (
        scripted(),
        pytest.raises(RunFailed, match="no answer for call 1, from the agent Forgiving"),
    ):
        run("forgiving", "Oi")


def test_a_script_by_agent_must_be_a_list():
    with pytest.raises(TypeError, match="a list of answers for each agent"):
        ScriptedProvider(by_agent={Desk: "Hi."})


def test_the_scripted_model_needs_no_price(desk):
    with scripted("Hi."):
        assert run(desk, "Oi", budget=Budget(max_cost_usd=1)).usage.cost_usd == 0


def test_use_provider_may_replace_only_some_aliases(db):
    class Own(Agent):
        provider = ScriptedProvider("Own.")

    @register("both")
    class Both(Workflow):
        steps = [Desk, Own]

    with use_provider({"default": (stand_in := ScriptedProvider("Replaced."))}):
        assert run("both", "Oi").reply == "Own."
    assert len(stand_in.requests) == 1


def test_real_models_can_be_forbidden(desk, model_server):
    model_server.script("Let through.", "Allowed again.")
    with forbid_real_models():
        with pytest.raises(RunFailed) as failed:
            run(desk, "Oi")
        assert isinstance(failed.value.__cause__, RealModelForbidden)
        assert model_server.requests == []
        with allow_real_models():
            assert run(desk, "Oi").reply == "Let through."
    assert run(desk, "Oi").reply == "Allowed again."


def test_a_function_that_is_no_tool_cannot_be_scripted():
    with pytest.raises(TypeError, match="decorated with @tool"):
        call(print)


@pytest.mark.parametrize("given", [ScriptedProvider, {"default": "other"}])
def test_only_a_provider_can_stand_in(given):
    with pytest.raises(TypeError, match="instances of Provider"), use_provider(given):
        pass


def test_a_settings_module_can_forbid_real_models():
    code = "from thena_django.testing import forbid_real_models; forbid_real_models()"
    assert subprocess.run([sys.executable, "-c", code], env={}).returncode == 0
