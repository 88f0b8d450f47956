"""Staff change a call's arguments as they approve it."""

from dataclasses import replace
from decimal import Decimal

import pytest
from asgiref.sync import async_to_sync
from django.contrib.admin.models import LogEntry

from tests.api.helpers import Api, make_user, refusal
from thena_django import InvalidArguments, InvalidInput, ToolError
from thena_django.engine.definition.registry import registry
from thena_django.models import Approval
from thena_django.testing import call

from .helpers import ask, go_on, shop


def test_the_edited_amount_is_paid_stored_and_told_to_the_model(db, paid):
    shop(paid)
    _, approval = ask(tenant="north", contact_name="Ana")
    api = Api(make_user("manager", "decide_approval"))
    body = api.post(f"approvals/{approval.pk}/approve", {"arguments": {"amount": 10}}).json()
    assert body["arguments"] == {"order": "A7", "amount": 91}
    assert body["edited_arguments"] == {"order": "A7", "amount": 10}
    assert (body["status"], body["tenant"], body["contact_name"]) == ("approved", "north", "Ana")
    note, result = go_on("Done").splitlines()
    assert (paid, result) == ([("A7", 10)], "Refunded 10")
    assert '{"amount": 10}' in note
    assert LogEntry.objects.get().change_message == "Edit and approve refund: amount"


def test_invalid_arguments_decide_nothing(db, paid):
    shop(paid, editable=["amount"])
    handle, approval = ask()
    api = Api(make_user("manager", "decide_approval"))
    for body, field in [
        ({"arguments": {"amount": "ten"}}, "body.arguments.amount"),
        ({"arguments": {"amount": 0}}, "body.arguments.amount"),
        ({"arguments": {"amont": 10}}, "body.arguments.amont"),
        ({"arguments": {"order": "B1"}}, "body.arguments.order"),
        ({"arguments": [10]}, "body.arguments"),
        ({"argument": {"amount": 10}}, "body.argument"),
    ]:
        response = api.post(f"approvals/{approval.pk}/approve", body)
        assert refusal(response) == (422, "invalid_input")
        assert response.json()["problems"][0]["field"] == field
    with pytest.raises(InvalidArguments, match="amount: Input should be greater than 0"):
        async_to_sync(handle.aapprove)(approval.call_id, arguments={"amount": -1})
    with pytest.raises(InvalidInput, match="must be a dict"):
        handle.approve(approval.call_id, arguments="amount=10")
    del registry["desk"]
    with pytest.raises(InvalidInput, match="cannot find the tool 'refund'"):
        handle.approve(approval.call_id, arguments={"amount": 10})
    assert Approval.objects.get().is_pending and not LogEntry.objects.exists()


def test_a_request_that_is_sent_back_as_it_was_shown_is_no_edit(db, paid):
    shop(paid)
    handle, approval = ask(call("refund", order="A7", amount=91, api_key="k-1"))
    shown = Api(make_user("manager", "decide_approval")).get(f"approvals/{approval.pk}").json()
    assert shown["arguments"]["api_key"] == "***"
    assert handle.approve(approval.call_id, arguments=shown["arguments"])
    assert (go_on("Done"), paid) == ("Refunded 91", [("A7", 91, "k-1")])
    assert Approval.objects.get().edited_arguments is None


@pytest.mark.parametrize(("amount", "made"), [(Decimal(500), [("A7", 100, "k-1")]), (13, [])])
def test_before_tool_judges_the_edit_too(db, paid, amount, made):
    def before_tool(self, ctx, call):
        if (wanted := int(call.arguments["amount"])) == 13:
            raise ToolError("Not 13.")
        return replace(
            call, arguments=call.arguments | {"amount": min(wanted, 100), "api_key": "k-1"}
        )

    shop(paid, hooks={"before_tool": before_tool})
    handle, approval = ask()
    handle.approve(approval.call_id, arguments={"amount": amount})
    told = go_on("Done")
    assert paid == made and "k-1" not in told
    assert ('{"amount": 100}' if made else "which was refused. Not 13.") in told
