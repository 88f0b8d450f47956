"""Tools that are worked out for each run."""

import asyncio
from functools import partial

import pytest
from django.contrib.auth.models import Group
from django.urls import reverse

from tests.checks.helpers import found
from tests.engine.helpers import results
from tests.engine.test_docs import code_in
from tests.execution.helpers import Gate
from tests.execution.worker.helpers import crash_at
from tests.support.model_server import http_error
from thena_django import (
    Agent,
    ApprovalPolicy,
    Budget,
    InvalidArguments,
    Middleware,
    RunFailed,
    ToolResult,
    Toolset,
    ToolsetUnavailable,
    as_tool,
    current_tenant,
    current_user,
    run,
    schema_tool,
    start,
    tool,
    toolset,
)
from thena_django.models import Approval
from thena_django.testing import call, run_queued, scripted

from .helpers import answers_to, desk, last_step, offered

REFUND = {
    "type": "object",
    "properties": {
        "order": {"type": "string", "description": "<b>Its number</b>"},
        "amount": {"type": ["integer", "null"], "maximum": 100},
        "account": {"type": "string"},
    },
    "required": ["order", "amount", "account"],
}


def says(text, name="lookup", **options):
    return tool(name=name, **options)(lambda: text)


def test_each_run_gets_its_tenants_tools_with_their_values_bound(model):
    def track(api_key: str, order: str) -> str:
        return f"{order} by {api_key}"

    @toolset
    def shipping(ctx):
        for group in Group.objects.filter(name=current_tenant()):
            yield tool(partial(track, api_key=f"key-{group.name}"))

    Group.objects.create(name="acme")
    desk(shipping)
    assert answers_to(model, call("track", order="A7"), tenant="acme") == ["A7 by key-acme"]
    assert "key" not in str(offered(model))
    (refusal,) = answers_to(model, call("track", order="A7"), tenant="other")
    assert refusal.startswith("There is no tool named 'track'.") and not offered(model)


class Shout(Middleware):
    async def tool_call(self, call):
        return ToolResult((await super().tool_call(call)).content.upper())


def test_hooks_middleware_budgets_and_timeouts_apply(model, configure):
    @tool(timeout=0.01)
    async def hang() -> None:
        await asyncio.Event().wait()

    class Tools(Toolset):
        async def get_tools(self, ctx):
            return [hang, schema_tool(lambda word: word, {"properties": {"word": {}}}, name="echo")]

    def before_tool(self, ctx, asked):
        return call("echo", word="changed") if asked.name == "echo" else None

    desk(Tools(), before_tool=before_tool, after_tool=lambda self, ctx, got: f"<{got.content}>")
    echoed, hung = answers_to(model, call("echo", word="asked"), call("hang"))
    assert echoed == "<changed>" and hung.startswith("<The tool timed out after 0.01 seconds.")

    configure(MIDDLEWARE=[f"{__name__}.Shout"])
    desk(Tools(), budget=Budget(max_tool_calls=1))
    model.script([call("echo", word="a"), call("echo", word="b")])
    stored = run("desk", "Oi").run_id
    outputs = last_step("tool").run.steps.filter(kind="tool", run=stored).order_by("number")
    assert [(each.output[:5], each.outcome) for each in outputs] == [
        ("A", ""),
        ("This ", "over_budget"),
    ]


def test_a_toolset_that_is_unavailable_or_clashes_costs_only_its_own_tools(model, admin_client):
    @toolset
    def crm(ctx):
        raise ToolsetUnavailable("Ana's token has expired.")

    mine = toolset(name="mine")(lambda ctx: current_user(required=True))
    inner = toolset(name="inner")(lambda ctx: [says("third", "stock"), says("deep", "deep")])
    bad = schema_tool(lambda: 1, {"type": "array"}, name="bad")
    shop = toolset(name="shop")(lambda ctx: [says("theirs"), says("12", "stock"), bad, inner])
    desk(crm, mine, shop, says("ours"))
    assert answers_to(model, *map(call, ["lookup", "stock", "deep"])) == ["ours", "12", "deep"]
    system = model.requests[-1].messages[0].content
    assert system.endswith("\n- crm\n- mine") and "Ana" not in system
    url = reverse("admin:thena_django_run_change", args=[last_step("agent").run_id])
    page = admin_client.get(url).text
    for note in (
        "without the tools of crm: Ana&#x27;s token has expired.",
        "without the tools of mine: There is no user here.",
        "without the tool shop/lookup: A tool of the agent has that name.",
        "without the tool shop/bad: The schema of the tool &#x27;bad&#x27; is not that of",
        "without the tool shop/inner/stock: A tool of shop has that name.",
    ):
        assert note in page


class Billing(Agent):
    tools = [says("paid", "pay", needs_approval=True)]


def endless(ctx):
    return toolset(endless)


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (lambda ctx: [print], "gave 'print', which is not a tool"),
        (lambda ctx: [as_tool(Billing)], "sub-workflow 'billing' without declaring it"),
        (endless, "nested more than 5 deep"),
        (lambda ctx: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_faulty_toolset_fails_the_run_before_the_model_is_asked(model, function, problem):
    desk(toolset(function))
    with pytest.raises(RunFailed, match=problem):
        run("desk", "Oi")
    assert model.requests == []


def test_a_declared_sub_workflow_pauses_and_goes_on(model):
    desk(toolset(sub_workflows=[as_tool(Billing)])(lambda ctx: [as_tool(Billing)]))
    model.script(call("billing", message="Pay"), call("pay"), "It is paid.", "Done.")
    handle = start("desk", "Oi")
    run_queued()
    handle.approve(Approval.objects.get().call_id)
    run_queued()
    assert results(model.requests[-1]) == ["It is paid."]


@pytest.fixture
def waiting(model):
    """A refund that waits for approval. `offers` says which toolsets have its tool."""

    def payments(name):
        def refund(**arguments):
            handle.paid.append((name, arguments))

        bound, policy = partial(refund, account="acc-1"), ApprovalPolicy(editable=["amount"])
        made = schema_tool(bound, REFUND, needs_approval=policy)
        return toolset(name=name)(lambda ctx: [made] if name in offers else [])

    offers = {"bank", "other"}
    desk(payments("bank"), payments("other"))
    model.script(call("refund", order="A7", amount=91), "Done.")
    handle = start("desk", "Oi")
    run_queued()
    handle.paid, handle.offers, handle.approval = [], offers, Approval.objects.get()
    return handle


def test_staff_edit_a_call_in_the_admins_form(waiting, model, admin_client):
    for changes, problem in (
        ({"amount": 101}, "amount: 101 is greater than the maximum of 100"),
        ({"order": "B1"}, "order: This argument cannot be edited"),
        ({"account": "mine"}, "account: Extra inputs are not permitted"),
    ):
        with pytest.raises(InvalidArguments, match=problem):
            waiting.approve(waiting.approval.call_id, arguments=changes)
    url = reverse("admin:thena_django_approval_edit", args=[waiting.approval.pk])
    assert url in admin_client.get(reverse("admin:thena_django_approval_changelist")).text
    page = admin_client.get(url)
    assert list(page.context["form"].fields) == ["order", "amount"]
    assert 'type="number"' in page.text and "&lt;b&gt;Its number" in page.text
    assert "acc-1" not in page.text + str(Approval.objects.values().get())
    assert admin_client.post(url, {"argument-amount": "10"}).status_code == 302
    run_queued()
    assert waiting.paid == [("bank", {"account": "acc-1", "order": "A7", "amount": 10})]
    assert '{"amount": 10} replaces' in results(model.requests[-1])[0]


@pytest.mark.parametrize("left", [set(), {"other"}])
def test_an_approved_call_whose_tool_is_gone_is_not_made_nor_given_to_another(waiting, model, left):
    waiting.offers &= left
    waiting.approve(waiting.approval.call_id)
    run_queued()
    assert waiting.result().reply == "Done." and waiting.paid == []
    assert results(model.requests[-1])[0].startswith("This call was not made: the tool is not")
    assert last_step("tool").outcome == "not_made"


def test_the_model_hears_of_a_rejection_though_the_tool_is_gone(waiting, model):
    waiting.offers.clear()
    waiting.reject(waiting.approval.call_id, reason="Too much.")
    run_queued()
    assert results(model.requests[-1]) == ["This call was rejected and not made. Too much."]


def test_the_manuals_examples(model):
    exec("\n".join(code_in("toolsets") + code_in("mcp")), page := {"__name__": "manual"})
    desk(*page["Shop"].tools, page["ticket"])
    calls = call("track", order="A7"), call("create_ticket", subject="Late")
    assert answers_to(model, *calls, tenant="acme") == ["A7 is on its way.", "Opened: Late"]


@pytest.mark.django_db(transaction=True)
def test_a_call_that_a_crash_caught_has_an_unknown_outcome_though_its_tool_is_gone():
    gate = Gate()
    once = [[tool(name="book", idempotent=True)(gate.hold)], []]
    desk(toolset(lambda ctx: once.pop(0)))
    with scripted(call("book"), "Done.") as model:
        assert crash_at(gate).result().reply == "Done."
    assert results(model.requests[-1])[0].startswith("The outcome of this call is unknown")


def test_the_checks_find_a_bad_toolset_and_too_many_tools():
    many = [schema_tool(lambda: 1, {}, name=f"t{number}") for number in range(129)]
    desk(*many, toolset(name="crm", sub_workflows=many[:1])(lambda: None))
    assert [each.partition(" |")[0] for each in found() if each[:4] in ("E012", "W015")] == [
        "E012 The toolset 'crm' has the wrong parameters.",
        "E012 sub_workflows of the toolset 'crm' holds something else.",
        "W015 It has 129 tools, and some servers refuse more than 128.",
    ]


@pytest.mark.parametrize(
    "words",
    [
        "Invalid 'tools': array too long. Expected an array with maximum length 128, but got an "
        "array with length 130 instead.",
        "'tools' : maximum number of items is 128",
    ],
)
def test_a_server_that_takes_fewer_tools_is_asked_once_and_the_error_says_what_to_do(
    db, model_server, words
):
    many = [schema_tool(lambda: 1, {}, name=f"t{number}") for number in range(130)]
    desk(toolset(lambda ctx: many))
    model_server.script(http_error(400, words))
    with pytest.raises(RunFailed, match=r"takes fewer tools.*Desk has 130 tools\. Choose.*128"):
        run("desk", "Oi")
    assert len(model_server.requests) == 1
