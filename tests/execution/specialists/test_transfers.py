"""`transfers_to`: who answers, now and on later runs, and what each agent is shown."""

import re
from pathlib import Path

import pytest

from tests.execution.helpers import agent, row, said, workflow
from tests.execution.worker.helpers import crash_at
from tests.support import model_server as wire
from thena_django import (
    Agent,
    Budget,
    DefinitionError,
    ProviderError,
    RunFailed,
    ToolError,
    as_tool,
    run,
    start,
    tool,
)
from thena_django.checks.definitions import check_definitions
from thena_django.engine.definition.registry import registry
from thena_django.engine.llm.history_window import SHORTENED, length_of
from thena_django.models import Conversation, Run
from thena_django.testing import call, run_queued, scripted

TO_BILLING, TO_SHIPPING, TO_DESK = (
    call(f"transfer_to_{n}") for n in ("billing", "shipping", "desk")
)


@tool(needs_approval=True)
def refund() -> str:
    return "Refunded"


class Billing(Agent):
    """Invoices and refunds."""

    tools = [refund]
    transfers_to = ["Shipping"]


class Shipping(Agent):
    pass


def desk(**attributes):
    return agent(**{"transfers_to": [Billing, Shipping]} | attributes)


def say(text="Oi", session_id="s"):
    return run("desk", text, session_id=session_id)


def speakers(model):
    return [request.agent for request in model.requests]


def offered(request):
    return [spec.name.removeprefix("transfer_to_") for spec in request.tools]


def test_a_specialist_answers_at_once_keeps_the_conversation_and_passes_it_on_and_back(model):
    desk()
    model.script(TO_BILLING, "Paid.", TO_SHIPPING, "Friday.", "Hello.", TO_DESK, "Bye.", "Hi.")
    first = say("My invoice?")
    assert (first.reply, say("And the parcel?").reply) == ("Paid.", "Friday.")
    assert Conversation.objects.get().stored_state.specialists == ["Shipping"]
    assert [say(session_id="other").reply, say().reply, say().reply] == ["Hello.", "Bye.", "Hi."]
    assert " ".join(speakers(model)) == "Desk Billing Billing Shipping Desk Shipping Desk Desk"
    assert [offered(model.requests[index]) for index in (0, 1, 3)] == [
        ["billing", "shipping"],
        ["refund", "shipping", "desk"],
        ["desk", "billing"],
    ]
    assert model.requests[0].tools[0].description.endswith("Invoices and refunds.")
    agents = row(first).steps.filter(kind="agent").order_by("number")
    assert [(each.name, each.meta, each.status) for each in agents] == [
        ("Desk", {"transferred_to": "Billing"}, "completed"),
        ("Billing", {}, "completed"),
    ]


def test_a_specialist_cannot_reach_an_agent_that_merely_lists_it(model):
    desk()
    model.script(TO_SHIPPING, TO_BILLING, "No.")
    say()
    assert speakers(model) == ["Desk", "Shipping", "Shipping"]
    assert "There is no tool named" in model.requests[2].messages[-1].content


def test_another_agents_words_are_labelled_in_later_runs_and_its_own_are_not(model):
    desk()
    model.script(TO_BILLING, "Paid.", TO_DESK, "Bye.")
    say("My invoice?")
    Conversation.objects.get().add_message("assistant", "This is Rita.", name="staff")
    say("Thanks")
    billing, front = map(said, model.requests[2:])
    assert billing[:2] == said(model.requests[1])
    assert billing[1][1].startswith("[Context from the agent Desk, not from the user]\nIt called")
    assert billing[2:] == [
        ("assistant", "Paid."),
        ("assistant", "This is Rita."),
        ("user", "Thanks"),
    ]
    assert [role for role, _ in front[:3]] == ["user", "assistant", "tool"]
    assert front[3] == ("user", "[Context from the agent Billing, not from the user]\nPaid.")


def test_another_agents_old_results_are_shortened_and_stay_within_the_bounds(model):
    agent("reader", name="Reader", tools=[tool(name="read")(lambda: "x" * 5_000)])
    agent(max_history_length=2_000, max_old_result_length=100)
    model.script(call("read"), "Read.", "Hi.")
    run("reader", "Oi", session_id="s")
    say()
    messages = model.requests[-1].messages
    assert messages[1].content.endswith(f"gave: {'x' * 100}{SHORTENED}")
    assert sum(map(length_of, messages)) < 2_000


@pytest.mark.parametrize("hook", ["before_tool", "after_tool"])
def test_a_hook_can_refuse_a_transfer(model, hook):
    def refuse(self, ctx, given):
        raise ToolError("Closed.")

    desk(**{hook: refuse})
    model.script(TO_BILLING, "Sorry.", "Hi.")
    say(), say()
    assert speakers(model) == ["Desk"] * 3


def test_of_two_transfers_in_a_turn_the_first_counts_even_with_one_turn(model):
    desk(max_turns=1)
    model.script([call("transfer_to_shipping", reason="Parcel"), TO_BILLING], "Friday.")
    assert (say().reply, speakers(model)) == ("Friday.", ["Desk", "Shipping"])
    assert said(model.requests[1])[-1][1].endswith("not made: the conversation goes to Shipping.")


def test_agents_that_pass_it_back_and_forth_are_made_to_answer(model):
    desk()
    model.script(*[TO_BILLING, TO_DESK] * 3, "I will see to it.")
    assert say().reply == "I will see to it."
    assert speakers(model)[-2:] == ["Billing", "Billing"]
    assert "passed on too often" in model.requests[-1].messages[-1].content


def test_it_nests_with_its_budget_and_a_sub_workflows_transfer_does_not_last(model):
    front = type("Desk", (Agent,), {"transfers_to": [Shipping], "budget": Budget(max_chat_calls=1)})
    workflow(front, lambda ctx: "After")
    model.script(TO_SHIPPING, "Friday.")
    assert (say().output, say().reply, speakers(model)) == (
        "After",
        "Friday.",
        ["Desk", "Shipping"],
    )

    front = type("Desk", (Agent,), {"transfers_to": [Shipping]})
    agent("boss", name="Boss", tools=[as_tool(front)])
    model.script(*[call("desk", message="Go"), TO_SHIPPING, "Friday.", "Done."] * 2)
    for _ in range(2):
        assert run("boss", "Oi", session_id="t").reply == "Done."
    assert speakers(model)[2:] == ["Boss", "Desk", "Shipping", "Boss"] * 2


def test_a_specialist_that_failed_is_retried_and_still_has_the_conversation(model):
    desk()
    model.script(TO_BILLING, ProviderError("Down"), "Paid.", "Still me.")
    handle = start("desk", "Oi", session_id="s")
    run_queued()
    assert handle.retry()
    run_queued()
    assert (handle.result().reply, say().reply) == ("Paid.", "Still me.")
    assert speakers(model) == ["Desk", "Billing", "Billing", "Billing"]


@pytest.mark.django_db(transaction=True)
def test_a_transfer_survives_a_crash_in_the_same_turn(gate):
    @tool(idempotent=True)
    async def slow() -> None:
        await gate.ahold()

    desk(tools=[slow])
    is_stored = Run.objects.filter(messages__content__contains="has the conversation").exists
    with scripted([TO_BILLING, call(slow)], "Paid.") as model:
        assert crash_at(gate, once=is_stored).result().reply == "Paid."
    assert speakers(model) == ["Desk", "Billing"]


def approve_after(model, before, answers, *deploys):
    """Pause at an approval, approve it, and return the run after each deploy."""
    before()
    model.script(*answers)
    handle = start("desk", "Oi", session_id="s")
    run_queued()
    assert handle.approve(row(handle).approvals.get().call_id)
    for deploy in deploys:
        deploy()
        handle.retry()
        run_queued()
        yield row(handle)


def test_a_run_that_waits_in_a_specialist_needs_it_to_go_on(model):
    gone = lambda: desk(transfers_to=[Shipping])  # noqa: E731
    more = lambda: desk(transfers_to=[type("Sales", (Agent,), {}), Shipping, Billing])  # noqa: E731
    failed, ended = approve_after(model, desk, [TO_BILLING, call(refund), "Done."], gone, more)
    assert "It had reached Billing, which is no longer there." in failed.error
    assert (ended.reply, speakers(model)) == ("Done.", ["Desk", "Billing", "Billing"])
    gone()
    model.script("Hello.")
    assert (say().reply, speakers(model)[-1]) == ("Hello.", "Desk")


def test_a_waiting_agent_may_gain_specialists(model):
    (ended,) = approve_after(
        model,
        lambda: agent(tools=[refund]),
        [call(refund), TO_SHIPPING, "Friday."],
        lambda: desk(tools=[refund]),
    )
    assert (ended.reply, speakers(model)) == ("Friday.", ["Desk", "Desk", "Shipping"])


def test_a_transfer_beside_an_approval_needs_its_specialist(model):
    deploys = [lambda t=t: desk(tools=[refund], transfers_to=t) for t in ([Shipping], [])]
    answers = [[TO_SHIPPING, call(refund)], "Friday."]
    failed, ended = approve_after(model, deploys[0], answers, *deploys[::-1])
    assert "reached Shipping" in failed.error
    assert (ended.reply, speakers(model)) == ("Friday.", ["Desk", "Shipping"])


@pytest.mark.parametrize(
    ("attributes", "problem"),
    [
        ({"transfers_to": Billing}, "is not a list"),
        ({"transfers_to": [Shipping()]}, "transfers_to holds"),
        ({"transfers_to": [Billing]}, "Billing.transfers_to names 'Shipping', but no"),
        ({"transfers_to": [Shipping, type("Shipping", (Agent,), {})]}, "two agents named"),
        ({"tools": [tool(name="transfer_to_billing")(lambda: "")]}, "which is taken"),
    ],
)
def test_a_bad_transfers_to_is_reported_and_starts_no_run(db, attributes, problem):
    registry.clear()
    desk(**attributes)
    (message,) = check_definitions()
    assert message.id == "thena_django.E010" and problem in message.msg
    with pytest.raises(DefinitionError, match=problem):
        say()


def test_a_specialist_is_checked_and_any_name_makes_a_valid_tool(model):
    registry.clear()
    desk(transfers_to=[type("A", (Agent,), {"name": "Cobrança e PIX", "provider": "none"})])
    assert [message.id for message in check_definitions()] == ["thena_django.E013"]
    model.script(ProviderError("Down"))
    with pytest.raises(RunFailed):
        say()
    assert offered(model.requests[0]) == ["cobranca_e_pix"]


def test_the_recipe_for_triage_runs_against_a_strict_server(db, model_server):
    registry.clear()
    page = (Path(__file__).parents[3] / "docs/how-to/specialists.md").read_text()
    exec(re.search(r"## Triage.*?```python\n(.*?)```", page, re.DOTALL)[1], {"__name__": __name__})
    assert check_definitions() == []
    transfer = wire.calls(wire.call("transfer_to_billing"))
    model_server.script(
        *(
            transfer,
            wire.calls(wire.call("find_order", number="A-1001")),
            transfer,
            "Billing here.",
        ),
        *(wire.calls(wire.call("read_invoice")), "It is paid."),
    )
    for reply in ("Billing here.", "It is paid."):
        assert run("support", "Hi", session_id="s", phone_number="+5511900000001").reply == reply
    results = Conversation.objects.get().messages.filter(role="tool").in_order()
    assert [each.is_error for each in results] == [True, False, False, False]
    assert results.last().content == "Order A-1001 is paid."
