"""`ctx.conversation_state`, and its life as a person's data."""

import re
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from io import StringIO

import pytest
from django.core.management import call_command
from django.utils import timezone

from tests.admin.helpers import ADMIN, by_tenant, make_user, text_of
from tests.execution.helpers import agent, workflow
from tests.execution.worker.helpers import crash_at
from thena_django import (
    Agent,
    RunFailed,
    Workflow,
    ambient,
    erase,
    export_person,
    remember,
    run,
    sleep,
    start,
    step,
)
from thena_django.checks.definitions import check_definitions
from thena_django.engine.definition.registry import registry
from thena_django.models import Conversation, ConversationState, Run
from thena_django.models.access import visible_to
from thena_django.testing import call, run_queued

pytestmark = pytest.mark.django_db


@dataclass
class Cart:
    items: list[str] = field(default_factory=list)
    total: Decimal = Decimal(0)


def add(ctx):
    ctx.conversation_state.items.append(ctx.data.get("item", "tea"))
    ctx.conversation_state.total += Decimal("1.50")
    return ctx.conversation_state.total


def read(ctx):
    return list(ctx.conversation_state.items)


def shop(*steps, **attributes):
    return workflow(*steps, **{"conversation_state_class": Cart} | attributes)


def buy(item="tea", name="desk", **options):
    return run(name, "Oi", data={"item": item}, **{"session_id": "s"} | options).output


def test_it_lasts_for_one_conversation_and_no_model_sees_it(model):
    shop(add, type("Desk", (Agent,), {}), read)
    model.script(*["Ok."] * 6)
    assert [buy("tea"), buy("rice")] == [["tea"], ["tea", "rice"]]
    assert buy(session_id="t") == buy(tenant="north") == ["tea"]
    assert buy(session_id=None) == buy(session_id=None) == ["tea"]
    assert "rice" not in repr(model.requests)


def test_workflows_share_it_by_its_class_and_a_nested_one_may_have_its_own():
    @dataclass
    class Wishes(Cart):
        pass

    shop(add)
    inner = type("Inner", (Workflow,), {"steps": [add], "conversation_state_class": Wishes})
    shop(inner, add, registered_as="other")
    workflow(lambda ctx: [ctx.conversation_state], registered_as="plain")
    assert [buy(), buy("rice", "other"), buy(name="plain")] == [Decimal("1.5"), Decimal(3), [None]]
    assert ConversationState.objects.get().values == {
        "Cart": {"items": ["tea", "rice"], "total": "3.00"},
        "Wishes": {"items": ["rice"], "total": "1.50"},
    }


@pytest.mark.parametrize(("session_id", "expected"), [("s", ["tea", "rice"]), (None, ["tea"])])
def test_a_run_that_slept_sees_what_changed_meanwhile(session_id, expected):
    shop(add, sleep(600), read)
    shop(add, registered_as="other")
    handle = start("desk", "Oi", session_id=session_id)
    run_queued()
    buy("rice", "other")
    run_queued(include_scheduled=True)
    assert handle.result().output == expected


@pytest.mark.django_db(transaction=True)
def test_it_is_stored_with_the_step_that_changed_it(gate):
    shop(add, step(lambda ctx: gate.hold(), idempotent=True), read)
    assert crash_at(gate, session_id="s").result().output == ["tea"]


def test_a_value_that_cannot_be_stored_fails_the_run_and_the_last_good_state_stays():
    shop(add, lambda ctx: ctx.conversation_state.items.append(object()))
    with pytest.raises(RunFailed, match="The conversation's state cannot be stored"):
        buy("te\x00a")
    assert ConversationState.objects.get().values["Cart"]["items"] == ["tea"]


def test_a_changed_class_loses_nothing():
    def deploy(**fields):
        annotations = {name: type(default) for name, default in fields.items()}
        cls = dataclass(type("Cart", (), {"__annotations__": annotations, **fields}))
        shop(lambda ctx: vars(ctx.conversation_state), conversation_state_class=cls)

    shop(add)
    buy()
    deploy(coupon="none")
    assert buy() == {"coupon": "none"}
    deploy(items=0)
    with pytest.raises(RunFailed, match="no longer fits: Cart: items: "):
        buy()
    shop(read)
    assert buy() == ["tea"]


def test_a_workflow_with_no_such_class_may_use_the_name_as_a_free_attribute():
    workflow(lambda ctx: setattr(ctx, "conversation_state", 4), lambda ctx: ctx.conversation_state)
    assert buy() == 4
    shop(lambda ctx: setattr(ctx, "conversation_state", Cart()))
    with pytest.raises(RunFailed, match="cannot be assigned"):
        buy()


def test_bad_classes_are_reported():
    registry.clear()
    shop(add)
    other = dataclass(type("Cart", (), {"__annotations__": {"owner": str}}))
    shop(add, conversation_state_class=other, registered_as="other")
    assert [message.id[-4:] for message in check_definitions()] == ["E017", "E020"]


def test_it_is_exported_erased_and_pruned():
    shop(add)
    for session_id in ("erased", "idle", "active"):
        buy(session_id, session_id=session_id)
    (exported,) = export_person(session_id="erased")["rows"]["thena_django.ConversationState"]
    assert exported["values"]["Cart"]["items"] == ["erased"]
    assert erase(session_id="erased")["thena_django.ConversationState"] == 1

    with ambient(session_id="idle"):
        remember("Likes tea")
    long_ago = timezone.now() - timedelta(days=9)
    Conversation.objects.filter(session_id="idle").update(last_active_at=long_ago)
    Run.objects.filter(session_id="idle").update(finished_at=long_ago)
    call_command("thena_prune", "--days=5", stdout=StringIO())
    assert Conversation.objects.count() == 2
    assert ConversationState.objects.get().conversation.session_id == "active"


def test_staff_see_the_specialist_and_need_a_permission_for_the_state(model, client, configure):
    def before_prompt(self, ctx, prompt):
        add(ctx)

    billing = type("Billing", (Agent,), {"before_prompt": before_prompt})
    agent(transfers_to=[billing], conversation_state_class=Cart)
    model.script(call("transfer_to_billing"), "Paid.")
    buy("<b>saffron</b>", tenant="north")
    page = f"{ADMIN}/conversation/{Conversation.objects.get().pk}/change/"
    for name, more in [("rita", []), ("rui", ["view_run_data"])]:
        client.force_login(make_user(name, "view_conversation", *more))
        response = client.get(page)
        assert re.search(r"Specialist\s*Billing", text_of(response))
        assert (b"&lt;b&gt;saffron" in response.content) == bool(more)
    configure(ACCESS_POLICY=by_tenant)
    for tenant, count in [("north", 1), ("south", 0)]:
        user = make_user(tenant, tenant=tenant)
        assert visible_to(user, ConversationState.objects.all()).count() == count
