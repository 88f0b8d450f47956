"""What a tool says of its requests: their words, deadline and deciders, and how they end."""

from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from tests.api.helpers import Api, make_user, refusal
from thena_django import ApprovalPolicy, DefinitionError, approval_expired, hand_off_expired, start
from thena_django.models import Approval, Conversation
from thena_django.testing import call, run_queued, scripted

from .helpers import ask, go_on, shop

SOON = timezone.now().replace(microsecond=0) + timedelta(days=3)


def test_a_tool_describes_its_call_and_sets_its_deadline(db, paid):
    async def describe(ctx, call):
        return f"Refund {call.arguments['amount'] + 0} on {call.arguments['order']}"

    shop(paid, describe=describe, link=lambda ctx, call: "/orders/7/", deadline=lambda *_: SOON)
    _, approval = ask(call("refund", order="A7", amount="91"))
    assert (approval.description, approval.link) == ("Refund 91 on A7", "/orders/7/")
    assert approval.expires_at == SOON


@pytest.mark.parametrize("link", ["javascript:alert(1)", "//elsewhere.test/", "/\\elsewhere.test"])
def test_a_faulty_description_or_link_loses_no_request(db, paid, caplog, link):
    shop(paid, describe=lambda ctx, call: 1 / 0, link=lambda ctx, call: link, deadline=600)
    _, approval = ask()
    assert (approval.is_pending, approval.description, approval.link) == (True, "", "")
    assert 590 < (approval.expires_at - approval.created_at).total_seconds() < 610
    assert "ZeroDivisionError" in caplog.text and "its link is neither" in caplog.text


@pytest.mark.parametrize(
    "options",
    [
        *({"deadline": each} for each in (0, -1, True, "1h", float("nan"), 1e12, SOON)),
        {"describe": "Refund"},
        {"permission": "refund"},
        {"editable": "amount"},
    ],
)
def test_a_bad_policy_is_refused_where_it_is_written(options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        ApprovalPolicy(**options)


def test_only_those_with_the_tools_permission_decide(db, paid):
    shop(paid, permission="thena_django.retry_run")
    handle, approval = ask()
    clerk = Api(make_user("clerk", "decide_approval"))
    for verb in ("approve", "reject"):
        assert refusal(clerk.post(f"approvals/{approval.pk}/{verb}")) == (403, "forbidden")
    with pytest.raises(PermissionDenied, match="retry_run"):
        handle.approve(approval.call_id, by=clerk.user)
    manager = Api(make_user("manager", "decide_approval", "retry_run"))
    assert manager.post(f"approvals/{approval.pk}/approve").json()["status"] == "approved"


def test_expiry_is_signalled_once_and_can_hand_off(db, paid, django_capture_on_commit_callbacks):
    heard = []

    def listen(run, approval, **kwargs):
        heard.append((str(run.pk), approval.status))

    shop(paid, deadline=lambda ctx, call: -1, on_expiry=hand_off_expired)
    approval_expired.connect(listen)
    with (
        django_capture_on_commit_callbacks(execute=True),
        scripted(call("refund", order="A7", amount=91), "A person will answer.") as model,
    ):
        handle = start("desk", "Refund me", session_id="s1")
        run_queued()
    approval_expired.disconnect(listen)
    assert (heard, paid) == ([(handle.run_id, "expired")], [])
    told = model.requests[-1].messages[-1].content
    assert "expired" in told and "Staff now have" in told and "rejected" not in told
    assert handle.result().reply == "A person will answer."
    conversation = Conversation.objects.waiting().get()
    assert conversation.hold_reason == "Nobody decided in time on a call of refund."


def test_a_new_message_withdraws_and_does_not_reject(db, paid):
    shop(paid)
    ask()
    start("desk", "Ok thanks!", session_id="s1")
    with scripted("Not refunded", "Bye") as model:
        run_queued()
    told = model.requests[0].messages[-1].content
    assert "was withdrawn. The user sent a new message" in told and "rejected" not in told
    assert Approval.objects.get().is_withdrawn


def test_a_rejection_is_no_withdrawal(db, paid):
    shop(paid, on_expiry=hand_off_expired)
    handle, approval = ask()
    handle.reject(approval.call_id, "Too much")
    assert go_on("Sorry") == "This call was rejected and not made. Too much"
    assert not (Approval.objects.get().is_withdrawn or Conversation.objects.get().is_held)
