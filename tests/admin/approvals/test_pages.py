"""Cards, the list and the form with which staff decide."""

import re
from datetime import date
from decimal import Decimal
from enum import Enum
from html import unescape
from typing import Literal

import pytest

from tests.admin.helpers import ADMIN, confirm, listed, make_user, text_of
from tests.execution.approvals.helpers import ask, go_on, shop
from tests.execution.helpers import agent
from thena_django import messaging, tool
from thena_django.models import Approval
from thena_django.testing import call

DESCRIBED = {"describe": lambda ctx, call: "Refund <A7>", "link": lambda ctx, call: "/orders/7/"}
DECIDER = ("view_approval", "decide_approval", "view_conversation")


def signed_in(client, *permissions):
    client.force_login(make_user("-".join(permissions), *permissions))
    return client


def test_cards_and_lists_say_what_is_asked_and_for_whom(db, client):
    shop([], **DESCRIBED)
    _, approval = ask(tenant="north", contact_name="Ana")
    handle, later = ask(session_id="s2")
    handle.approve(later.call_id, arguments={"amount": 10})
    messaging.reply("s1", "One moment")
    page = f"{ADMIN}/conversation/{approval.run.conversation_id}/change/"
    signed_in(client, *DECIDER)
    for url in (page, f"{ADMIN}/approval/{approval.pk}/change/", f"{ADMIN}/approval/"):
        response = client.get(url)
        assert all(each in text_of(response) for each in ("Refund <A7>", "Ana", "north"))
        for part in ('href="/orders/7/"', *(f"/{approval.pk}/{v}/" for v in ("approve", "edit"))):
            assert part in response.content.decode()
    assert listed(response) == [approval, later]
    assert "amount: 91 → 10" in text_of(response)
    assert listed(client.get(f"{ADMIN}/approval/?run__tenant=north&q=<A7>")) == [approval]
    unseen = text_of(signed_in(client, "view_conversation").get(page))
    assert "waits for approval" in unseen and "A7" not in unseen


def test_the_tools_permission_is_asked_of_every_button(db, client):
    shop([], permission="thena_django.retry_run")
    _, approval = ask()
    url = f"{ADMIN}/approval/{approval.pk}"
    response = signed_in(client, *DECIDER).get(f"{url}/change/")
    assert "takes the permission thena_django.retry_run" in text_of(response)
    assert b"/approve/" not in response.content + client.get(f"{ADMIN}/approval/").content
    assert client.post(f"{url}/edit/").status_code == 403
    assert "takes the permission" in text_of(client.post(f"{url}/reject/", follow=True))
    assert "0 of 1 done" in text_of(confirm(client, "approval", "approve", [approval]))
    assert Approval.objects.get().is_pending


class Method(Enum):
    CARD = "card"
    VOUCHER = "voucher"


ASKED = {"amount": "91.50", "method": "card", "items": ["tea"], "note": " Two\nlines", "count": "2"}


@pytest.fixture
def form(db, client):
    """Send the form as a browser would, with these fields changed."""
    made = []

    @tool(needs_approval=True)
    def refund(
        amount: Decimal,
        method: Method,
        items: list[str],
        note: str,
        count: int,
        day: date | None = None,
        is_urgent: bool = False,
        level: Literal[1, 2] | None = 1,
        rate: float = 0.1,
        api_key: str = "",
    ) -> str:
        made.append({name: value for name, value in locals().items() if name != "made"})
        return "Refunded"

    agent(tools=[refund])
    _, approval = ask(call(refund, **ASKED, api_key="k-1"))
    url = f"{ADMIN}/approval/{approval.pk}/edit/"
    markup = signed_in(client, *DECIDER).get(url).content.decode()
    assert "k-1" not in markup and 'type="date"' in markup
    patterns = (
        r'<input [^>]*name="argument-(\w+)"(?: value="([^"]*)")?',
        r'(?s)<textarea name="argument-(\w+)"[^>]*>\n(.*?)</textarea>',
        r'(?s)<select name="argument-(\w+)".*?value="([^"]*)" selected',
    )
    shown = {n: unescape(v) for pattern in patterns for n, v in re.findall(pattern, markup)}
    assert len(shown) == 10

    def send(**changes):
        fields = {f"argument-{n}": v.replace("\n", "\r\n") for n, v in (shown | changes).items()}
        return client.post(url, fields, follow=True)

    send.made = made
    return send


def test_a_form_that_is_left_alone_changes_nothing(form):
    assert "refund: Approved." in text_of(form())
    assert Approval.objects.get().edited_arguments is None
    assert "it had been settled" in text_of(form(amount="1"))


def test_the_form_changes_each_kind_of_argument(form):
    assert "Enter a number" in text_of(form(amount="ten"))
    assert "0: Input should be a valid string" in text_of(form(items="[1]"))
    assert Approval.objects.get().is_pending
    changes = {"amount": "10.10", "method": '"voucher"', "items": "[]", "note": "", "count": "3"}
    changes |= {"day": "2030-01-31", "is_urgent": "true", "level": "", "rate": "0.25"}
    assert "Approved with changes." in text_of(form(**changes))
    go_on("Done")
    assert form.made == [
        {"amount": Decimal("10.10"), "method": Method.VOUCHER, "items": [], "note": "", "count": 3}
        | {"day": date(2030, 1, 31), "is_urgent": True, "level": None, "rate": 0.25}
        | {"api_key": "k-1"}
    ]
