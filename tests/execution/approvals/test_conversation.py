"""A request beside the contact's next messages, and beside staff who take over."""

import pytest

from tests.execution.helpers import agent, row, said, workflow
from tests.messaging.helpers import WORKFLOW, exchange
from tests.messaging.payloads import meta, text
from thena_django import Agent, RunHandle, hand_back, messaging, sleep, start, tool
from thena_django.engine.definition.registry import registry
from thena_django.messaging.contacts.identity import unite
from thena_django.models import Approval, Conversation, OutboundMessage, Run
from thena_django.testing import call, run_queued, scripted

from .helpers import REFUND, ask, go_on, shop


def sent():
    return list(OutboundMessage.objects.order_by("pk").values_list("text", flat=True))


def test_the_chat_goes_on_and_the_outcome_reaches_the_contact(cloud, paid):
    del registry[WORKFLOW]
    shop(paid, WORKFLOW, outlives_messages=True)
    with scripted(REFUND, "You're welcome!", REFUND, "It is with staff.", "Refunded.") as model:
        for message in ("Refund me", "Ok thanks!", "Refund me, I said"):
            exchange(meta(text(message)))
        approval = Approval.objects.pending().get()
        RunHandle(approval.run_id).approve(approval.call_id, arguments={"amount": 10})
        exchange()
    assert (paid, sent()) == ([("A7", 10)], ["You're welcome!", "It is with staff.", "Refunded."])
    _, thanks, _, repeat, outcome = model.requests
    assert f"- refund, id {approval.call_id}" in thanks.messages[0].content
    assert "no result yet" in said(thanks)[-2][1]
    assert "already with staff" in said(repeat)[-1][1]
    assert ("assistant", "It is with staff.") in said(outcome)
    assert "Refunded 10" in said(outcome)[-1][1] and "await a decision" not in str(outcome)


def test_a_withdrawal_gets_one_reply_and_the_later_steps_run(cloud, paid):
    del registry[WORKFLOW]
    desk = shop(paid, "inner", outlives_messages=True)
    workflow(desk, lambda ctx: paid.append("next step"), registered_as=WORKFLOW)
    with scripted(REFUND):
        exchange(meta(text("Refund me")))
    with scripted(call("withdraw_request", call_id=Approval.objects.get().call_id), "Withdrawn."):
        exchange(meta(text("Never mind")))
    assert (sent(), paid) == (["Withdrawn."], ["next step"] * 2)
    assert set(Run.objects.values_list("status", flat=True)) == {"completed"}


def test_a_message_withdraws_only_the_requests_that_are_in_its_way(db, paid):
    @tool(needs_approval=True)
    def close_account() -> str:
        return "Closed"

    agent(tools=[*shop(paid, outlives_messages=True).tools, close_account])
    with scripted([REFUND, call(close_account)], "Bye"):
        start("desk", "Refund me and close it", session_id="s1")
        run_queued()
        later = start("desk", "Thanks", session_id="s1")
        run_queued()
    assert later.result().reply == "Bye"
    statuses = dict(Approval.objects.values_list("tool", "status"))
    assert statuses == {"refund": "pending", "close_account": "rejected"}


def test_a_contact_can_withdraw_only_their_own_request(db, paid):
    shop(paid, outlives_messages=True)
    handle, approval = ask()
    withdraw = call("withdraw_request", call_id=approval.call_id)
    start("desk", "Withdraw it", session_id="other")
    assert go_on(withdraw, "No") == "This conversation has no request with that id."
    start("desk", "Never mind", session_id="s1")
    assert "was withdrawn. The user took" in go_on(withdraw, "Withdrawn", "Not refunded")
    assert not handle.approve(approval.call_id)
    assert (handle.result().reply, paid) == ("Not refunded", [])


@pytest.mark.parametrize("outlives", [False, True])
@pytest.mark.parametrize("is_approved_first", [False, True])
def test_a_reply_by_staff_drops_no_request(db, paid, outlives, is_approved_first):
    desk = shop(paid, "inner", outlives_messages=outlives)
    workflow(desk, lambda ctx: paid.append("next step"))
    handle, approval = ask()
    if is_approved_first:
        handle.approve(approval.call_id)
    messaging.reply("s1", "One moment")
    if not is_approved_first:
        start("desk", "Ok", session_id="s1")
        messaging.reply("s1", "Nearly there")
        run_queued()
        assert (row(handle).status, Approval.objects.get().status) == ("waiting", "pending")
        assert handle.approve(approval.call_id)
        assert Conversation.objects.waiting().exists()  # For staff to say what was decided.
    with scripted():
        run_queued()
    assert (handle.result().reply, paid) == ("", [("A7", 91), "next step"])
    said_to_contact = Conversation.objects.get().messages.all().for_contact()
    assert not said_to_contact.filter(role="assistant", run__isnull=False).exists()


def test_after_a_hand_back_the_bot_tells_the_outcome(db, paid):
    shop(paid)
    handle, approval = ask()
    messaging.take_over("s1")
    hand_back("s1")
    handle.approve(approval.call_id)
    go_on("Refunded.")
    assert (Run.objects.get().reply, paid) == ("Refunded.", [("A7", 91)])


@pytest.mark.parametrize("first", ["sleeps", "is_from_site"])
def test_an_interrupt_withdraws_the_request_of_a_run_that_it_spares(db, paid, first):
    workflow(*[sleep(0)] * (first == "sleeps"), shop(paid, "inner"))
    _, approval = ask(from_site=first == "is_from_site")
    later = start("desk", "Hello?", session_id="s1", on_busy="interrupt")
    go_on("Not refunded.", "Hello!")
    approval.refresh_from_db()
    assert approval.is_withdrawn and row(later).reply == "Hello!"


def test_an_interrupt_drops_no_request_that_outlives_messages(db, paid):
    @tool(needs_approval=True)
    def close_account() -> str:
        return "Closed"

    agent(tools=[*shop(paid, outlives_messages=True).tools, close_account])
    start("desk", "Refund me and close it", session_id="s1")
    go_on([REFUND, call(close_account)])
    start("desk", "Thanks", session_id="s1", on_busy="interrupt")
    go_on("Bye")
    assert Approval.objects.pending().get().tool == "refund"


def join_into(session_id):
    first = Conversation.objects.get()
    return unite(Conversation.objects.create(session_id=session_id), first)


def test_a_request_follows_its_contact_into_a_joined_conversation(db, paid):
    shop(paid, outlives_messages=True)
    _, approval = ask()
    join_into("s2")
    start("desk", "Refund me, I said", session_id="s2")
    assert "already with staff" in go_on(REFUND, "It is with staff.")
    start("desk", "Never mind", session_id="s2")
    go_on(call("withdraw_request", call_id=approval.call_id), "Withdrawn.", "Not refunded.")
    assert Approval.objects.get().is_withdrawn


@pytest.mark.parametrize("is_joined", [False, True])
@pytest.mark.parametrize("is_decided_first", [False, True])
def test_an_outcome_that_a_takeover_silences_is_left_to_staff(
    db, paid, is_joined, is_decided_first
):
    shop(paid, outlives_messages=True)
    handle, approval = ask()
    conversation = join_into("s2") if is_joined else Conversation.objects.get()
    if is_decided_first:
        handle.approve(approval.call_id)
    messaging.take_over(conversation)
    handle.approve(approval.call_id)
    with scripted():
        run_queued()
    assert (paid, Conversation.objects.waiting().get()) == ([("A7", 91)], conversation)


def test_a_specialists_request_outlives_a_transfer_back(db, paid):
    billing = type("Billing", (Agent,), {"tools": shop(paid, "x", outlives_messages=True).tools})
    agent(transfers_to=[billing])
    handle = start("desk", "Refund me", session_id="s1")
    go_on(call("transfer_to_billing"), REFUND)
    start("desk", "When do you open?", session_id="s1")
    go_on(call("transfer_to_desk"), "At nine.")
    handle.approve(Approval.objects.get().call_id, arguments={"amount": 10})
    assert "Refunded 10" in go_on("Refunded.")
    assert (handle.result().reply, paid) == ("Refunded.", [("A7", 10)])
    assert not Conversation.objects.get().stored_state.specialists
