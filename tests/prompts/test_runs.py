"""Which prompt and provider a run gets."""

import datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.execution.helpers import agent, row, workflow
from thena_django import Agent, RunHandle, as_tool, erase, prompts, run, start, tool
from thena_django.execution import queue
from thena_django.execution.worker.claim import claim_runs
from thena_django.models import Run, RunPrompt
from thena_django.testing import ScriptedProvider, call, run_queued, scripted, use_provider

from .helpers import TWO_PROVIDERS, published

pytestmark = pytest.mark.django_db(transaction=True)


@tool(needs_approval=True)
def refund() -> str:
    return "Refunded"


def say_the_prompt(request):
    return request.messages[0].content


def prompt_of(**options):
    with scripted(say_the_prompt):
        return run("desk", "Oi", **options).reply


def test_the_next_run_gets_its_tenants_version_or_the_sites_or_the_code(worker):
    agent(prompt="Code", editable_prompt=True)
    prompts.create_draft("Desk", "A draft")

    def on_the_worker(tenant):
        with scripted(say_the_prompt):
            return start("desk", "Oi", tenant=tenant).result().reply

    assert (prompt_of(), on_the_worker("north")) == ("Code", "Code")
    north = published("North", tenant="north")
    site = published("Site")
    for tenant, expected in {"": "Site", "north": "North", "south": "Site"}.items():
        assert (prompt_of(tenant=tenant), on_the_worker(tenant)) == (expected, expected)
    recorded = RunPrompt.objects.filter(tenant="north").order_by("pk")
    assert [each.version for each in recorded] == [None, north, north]
    assert prompts.live_version("Desk", tenant="south") == site

    published("", tenant="south")
    prompts.withdraw("Desk", tenant="north")
    assert (on_the_worker("north"), on_the_worker("south")) == ("Site", "Code")


@pytest.mark.parametrize("first", ["Code", "First"])
def test_a_run_keeps_what_it_began_with_through_a_crash_a_pause_and_a_retry(first):
    agent(prompt="Code", editable_prompt=True, tools=[refund])
    handle = start("desk", "Oi", session_id="s1")
    version = published(first) if first != "Code" else None
    claim_runs(1, "dies", 60)
    published("Second")
    Run.objects.update(lease_expires_at=timezone.now() - datetime.timedelta(hours=1))
    queue.recover_abandoned(60)

    with scripted(call(refund), RuntimeError("Away"), "Done") as model:
        run_queued()
        published("Third")
        handle.approve(row(handle).approvals.get().call_id)
        run_queued()
        published("Fourth")
        assert RunHandle(handle.run_id).retry()
        run_queued()
    assert handle.result().reply == "Done"
    assert [say_the_prompt(request) for request in model.requests] == [first] * 3
    assert row(handle).prompts.get().version == version

    erase(session_id="s1")
    assert not RunPrompt.objects.exists()


def test_versions_reach_specialists_and_sub_workflows_but_no_agent_that_did_not_opt_in():
    class Billing(Agent):
        editable_prompt = True

    class Clerk(Agent):
        editable_prompt = True

    class Front(Agent):
        prompt = "Front's own"
        tools = [as_tool(Clerk)]
        transfers_to = [Billing]

    workflow(Front)
    agent("other", name="Front", editable_prompt=True)
    for name in ("Front", "Billing", "Clerk"):
        published(f"{name} by staff", name)
    with scripted(call("clerk", message="Go"), "Ok", call("transfer_to_billing"), "Hi") as model:
        run("desk", "Oi")
    seen = ["Front's own", "Clerk by staff", "Front's own", "Billing by staff"]
    assert [say_the_prompt(request) for request in model.requests] == seen


def test_staffs_text_gets_plain_placeholders_and_is_never_run():
    values = {
        "name": "D'Ávila {{ day }} \\1",
        "day": datetime.date(2026, 1, 2),
        "doctors": ["Ana", "Bia"],
        "late": lambda: "called",
    }
    agent(
        editable_prompt=True,
        get_prompt_context=lambda self, ctx: values,
        before_prompt=lambda self, ctx, prompt: f"{prompt}!",
    )
    as_written = "{{ name.upper }} {{ name|upper }} {% now 'Y' %} {name} %(name)s {{ gone }}"
    published(f"{{{{name}}}}|{{{{ day }}}}|{{{{ doctors }}}}|{{{{ late }}}}|{as_written}")
    assert prompt_of() == f"{values['name']}|Jan. 2, 2026|Ana\nBia|called|{as_written}!"


def test_a_version_chooses_a_provider_unless_it_has_gone_or_a_factory_has_come(configure, caplog):
    configure(PROVIDERS=TWO_PROVIDERS)
    desk = agent(prompt="Code", editable_prompt=True)
    published("", provider="cheap")

    def answerer(*aliases):
        with use_provider({alias: ScriptedProvider(alias) for alias in aliases}):
            return run("desk", "Oi").reply

    assert answerer("default", "cheap") == "cheap"
    desk.provider = lambda: "default"
    assert answerer("default", "cheap") == "default"
    desk.provider = "default"
    configure(PROVIDERS={"default": TWO_PROVIDERS["default"]})
    assert answerer("default") == "default"
    assert "Desk v1 chooses the provider 'cheap'" in caplog.text


@pytest.mark.parametrize(("is_editable", "queries"), [(False, 0), (True, 4)])
def test_a_claim_reads_versions_once_for_all_its_runs_and_only_if_it_may_need_them(
    is_editable, queries
):
    agent("other", editable_prompt=True)
    published("Site")
    agent(editable_prompt=is_editable)
    for number in range(5):
        start("desk", "Oi", tenant=f"t{number}")
    with CaptureQueriesContext(connection) as made:
        assert len(claim_runs(5, "worker", 60)) == 5
    assert sum("prompt" in query["sql"] for query in made) == queries
