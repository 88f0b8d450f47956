"""Staff change a call's arguments as they approve it."""

from dataclasses import replace
from decimal import Decimal

import pytest
from asgiref.sync import async_to_sync
from django.contrib.admin.models import LogEntry
from django.test.client import MULTIPART_CONTENT

from tests.api.helpers import Api, make_user, refusal
from thena_django import InvalidArguments, InvalidInput, ToolError
from thena_django.engine.definition.registry import registry
from thena_django.models import Approval
from thena_django.testing import call

from .helpers import ask, go_on, shop

JSON, FORM = "application/json", "application/x-www-form-urlencoded"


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
        ({"Args": [10]}, "body.Args"),
        ({"amount": 10, "by": "Ana"}, "body.amount"),
        ({"api_key": "k-2"}, "body.api_key"),
        ({"edit": [{"new": {"amount": 10}}]}, "body.edit"),
        ({"changes": '{"amount": 10}'}, "body.changes"),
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


def approve_with(client, approval, body, content_type):
    client.force_login(make_user("manager", "decide_approval"))
    url = f"/thena/api/v1/approvals/{approval.pk}/approve"
    return client.post(url, body, content_type)


@pytest.mark.parametrize(
    ("body", "content_type", "is_approved"),
    [
        ('{"by": "Ana", "reason": 5, "note": "The amount is fine", "order": "A7"}', JSON, True),
        ("null", JSON, True),
        ("ok", "text/plain", True),
        ("comment=fine", FORM, True),
        ({"comment": "fine"}, MULTIPART_CONTENT, True),
        ('{"arguments": {"amount": 10}', JSON, False),
        ('[{"amount": 10}]', JSON, False),
        ("amount=10", FORM, False),
        ("arguments%5Bamount%5D=10", FORM, False),
        ({"amount": "10"}, MULTIPART_CONTENT, False),
        ({"arguments[amount]": "10"}, MULTIPART_CONTENT, False),
    ],
)
def test_any_other_body_is_ignored_unless_it_may_be_an_edit(
    db, client, paid, body, content_type, is_approved
):
    shop(paid)
    response = approve_with(client, ask()[1], body, content_type)
    assert response.status_code in ([200] if is_approved else [400, 422])
    assert Approval.objects.get().is_pending != is_approved


def test_a_client_may_post_the_whole_request_back(db, paid):
    shop(paid)
    _, approval = ask()
    api = Api(make_user("manager", "decide_approval"))
    shown = api.get(f"approvals/{approval.pk}").json()
    assert api.post(f"approvals/{approval.pk}/approve", shown).status_code == 200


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
