"""The examples in the docs are run as they are written."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest
from django.contrib.auth import get_user_model
from django.core.cache import cache
from django.utils import translation

import thena_django
from thena_django import (
    Agent,
    ProviderError,
    RunAborted,
    RunFailed,
    RunHandle,
    RunPaused,
    memory,
    messaging,
    providers,
    routing,
    run,
    testing,
    tool,
)
from thena_django.checks.definitions import check_definitions
from thena_django.engine.definition.registry import registry
from thena_django.testing import call, run_queued

from .helpers import go, named, results, workflow

DOCS = Path(__file__).parents[2] / "docs"


def code_in(page):
    (path,) = DOCS.glob(f"*/{page}.md")
    return re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL)


@pytest.fixture
def examples(monkeypatch):
    registry.clear()

    def load(page):
        module = ModuleType(f"docs_{page}")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec("\n".join(code_in(page)), vars(module))
        return module

    return load


def test_agents(examples, model):
    page = examples("agents")
    model.script(call("book", day="2031-02-03"), "Booked.", "Hi.", {"urgency": 2, "reason": "Flu"})
    run("receptionist", "Oi", phone_number="+5511900000001")
    assert results(model.requests[1]) == ["Booked 2031-02-03 for the number that ends in 0001."]
    result = go(workflow(page.Concierge, page.Nurse), data={"name": "Ana"})
    assert result.output == page.Triage(urgency=2, reason="Flu")
    assert check_definitions() == []


def test_prompts(examples, model):
    assert examples("prompts").draft.published_at
    model.script("Hi.")
    run("clinic", "Oi", tenant="north")
    assert model.requests[0].messages[0].content == "You are the receptionist of a clinic."


def test_workflows(examples, model, configure):
    page = examples("workflows")
    configure(PRICES={"scripted": examples("cost").THENA["PRICES"]["my-model"]})
    model.script(*["x" * 100_000] * 3)
    assert run("leaflet", "Flu").status == "stopped"
    named(page.FrontDesk)
    assert check_definitions() == []


def test_context(examples, model, configure):
    page = examples("context")
    model.script(call("my_plan"), "First.")
    result = go(page.Help, data={"plan": "basic"})
    assert (result.status, result.reply) == ("stopped", "First.")
    assert results(model.requests[1]) == ["basic"]
    with pytest.raises(RunAborted, match="The account is closed"):
        go(page.Help, data={"plan": "closed"})
    configure(RUN_SCOPE=page.run_scope)
    assert (
        go(workflow(lambda ctx: translation.get_language()), phone_number="+55").output == "pt-br"
    )


def test_hooks(examples, model):
    class Desk(examples("hooks").Desk):
        tools = [tool(name="cancel")(lambda: "Cancelled.")]

    model.script(call("cancel"), ProviderError("Down."))
    assert go(Desk, data={"is_read_only": True}, contact_name="Ana").reply.startswith("Sorry")
    assert model.requests[0].messages[0].content.endswith("name is 'Ana'.")
    assert results(model.requests[1]) == ["Cancelling is switched off."]


class Cashier(Agent):
    tools = [tool(name="refund")(lambda: "Refunded.")]


def test_middleware_as_a_cache(examples, model, configure):
    configure(MIDDLEWARE=[examples("hooks").Cache])
    model.script("For north.", "For south.")
    ended = [go(Cashier, tenant=tenant) for tenant in ("north", "north", "south")]
    cache.clear()
    assert [each.reply for each in ended] == ["For north.", "For north.", "For south."]
    assert [each.usage.tokens > 0 for each in ended] == [True, False, True]


def test_middleware_as_a_guardrail(examples, model, configure):
    events = []
    configure(MIDDLEWARE=[examples("hooks").NoCardNumbers])
    model.script("It is 4111 1111 1111 1111.")
    assert go(Cashier, on_event=events.append).reply == "I cannot share card numbers."
    assert "".join(event.text for event in events) == "I cannot share card numbers."


@pytest.mark.parametrize("may_refund", [None, False, True])
def test_middleware_as_an_authorisation_check(examples, model, configure, may_refund):
    configure(MIDDLEWARE=[examples("hooks").ToolPermissions])
    user = get_user_model().objects.create_user("ana", is_superuser=bool(may_refund))
    model.script(call("refund"), "Done.")
    go(Cashier, user=None if may_refund is None else user)
    refusal = "You may not do that for this user."
    assert results(model.requests[1]) == ["Refunded." if may_refund else refusal]


def test_the_hook_spares_staff_and_the_layer_judges_last(examples, model, configure, admin_user):
    page = examples("hooks")
    configure(MIDDLEWARE=[page.ToolPermissions])

    class Careful(page.Guarded):
        tools = [tool(name="refund", needs_approval=True)(lambda: "Refunded.")]

    model.script(*[call("refund"), "No."] * 2)
    assert go(Careful).status == "completed"
    with pytest.raises(RunPaused) as paused:
        go(Careful, user=admin_user)
    get_user_model().objects.update(is_superuser=False)
    RunHandle(paused.value.run_id).approve(*paused.value.call_ids)
    run_queued()
    refusals = [results(request) for request in model.requests[1::2]]
    assert refusals == [["You may not do that for this user."]] * 2


def test_a_listener_and_a_mask(examples, model, configure, caplog):
    listener, mask = examples("events").log_failed_steps, examples("security").mask
    configure(LISTENERS=[listener], MASK_SECRETS=mask)
    model.script(ValueError("123.456.789-00 password=x"))
    with pytest.raises(RunFailed, match=r"ValueError: \*\*\* password=\*\*\*"):
        go(Cashier)
    assert "Cashier failed in run" in caplog.text


def test_a_provider_of_ones_own(examples, configure, db):
    configure(PROVIDERS={"default": {"BACKEND": examples("custom-provider").EchoProvider}})
    assert go(Cashier, "Oi").reply == "Oi"


def test_testing(examples, db):
    examples("agents"), examples("workflows")
    page = examples("testing")
    page.ReceptionistTests().test_sunday_is_refused()
    page.ReceptionistTests().test_a_queued_message_is_answered()
    page.test_the_leaflet_is_rewritten_until_approved(db)


@pytest.mark.parametrize("module", [thena_django, memory, messaging, providers, routing, testing])
def test_the_reference_names_every_export(module):
    page = (DOCS / "reference/python.md").read_text()
    assert [name for name in module.__all__ if not re.search(rf"`@?{name}\b", page)] == []
