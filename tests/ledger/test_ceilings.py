"""Past a ceiling no model is called, runs stop with a reason, and contacts go to staff."""

import asyncio
import threading
from collections import Counter
from datetime import date

import pytest
from django.core import checks
from django.db import transaction

from tests.chat.helpers import Guest
from tests.execution.helpers import agent, row, workflow
from tests.messaging.helpers import exchange
from tests.messaging.payloads import meta, text
from tests.support.model_server import call, calls
from tests.support.waiting import eventually
from tests.support.workers import WorkerThread
from thena_django import Agent, RunHandle, as_tool, run, sleep, start, tool
from thena_django.chat.runs import describe_state
from thena_django.conf import get_settings
from thena_django.ledger import ceilings
from thena_django.ledger.watch import check_ceiling
from thena_django.models import Conversation, Notice, Run
from thena_django.testing import run_queued

from .helpers import DIME, ledger, paid, spend

pytestmark = pytest.mark.django_db(transaction=True)


def test_200_runs_on_two_workers_pass_a_ceiling_by_no_more_than_the_calls_in_flight(
    server, configure
):
    @tool
    async def look() -> str:
        return "Seen"

    async def respond(request):
        if len(server.requests) >= 200:
            all_are_in_flight.set()
        await all_are_in_flight.wait()
        return calls(call("look"))

    all_are_in_flight, server.respond = asyncio.Event(), respond
    agent("endless", tools=[look], max_turns=50)
    allowed = 250
    configure(CEILINGS={"SITE": {"DAILY_USD": DIME * allowed}}, POLL_SECONDS=0.1)
    with transaction.atomic():
        for n in range(200):
            start("endless", "Oi", tenant=f"t{n % 4}", session_id=f"s{n}")
    with WorkerThread(capacity=100), WorkerThread(capacity=100):
        eventually(lambda: not Run.objects.filter(finished_at=None).exists(), patience=90)
    made = len(server.requests)
    # When the call that reached it was stored, each of the other runs had at most one in flight.
    assert allowed <= made <= allowed + 199
    assert ledger("workflow") == {"endless": paid(made)}
    assert sum(each.chat_calls for each in Run.objects.all()) == made
    assert Counter(Run.objects.values_list("status", "end_cause")) == {("stopped", "ceiling"): 200}
    assert Conversation.objects.held().waiting().count() == 200
    assert list(Counter(Run.objects.values_list("worker")).values()) == [100, 100]
    assert sorted(Notice.objects.values_list("kind", flat=True)) == [
        "spending.reached",
        "spending.warning",
    ]


def test_which_ceiling_holds_whom(configure, monkeypatch):
    monkeypatch.setattr(ceilings, "today", lambda: date(2027, 3, 2))
    own = {"big": {"DAILY_USD": None}, "off": {"DAILY_USD": 0}}
    limits = {"EACH_TENANT": {"DAILY_USD": 1, "MONTHLY_USD": 5}, "TENANTS": own}
    configure(CEILINGS=limits)
    for tenant, day, dollars in [
        *[("dimes", date(2027, 3, 2), "0.1")] * 10,
        ("yesterday", date(2027, 3, 1), "4.99"),
        ("february", date(2027, 2, 28), "99"),
        ("month", date(2027, 3, 1), "5"),
        ("big", date(2027, 3, 2), "4"),
    ]:
        spend(dollars, tenant, day=day)

    def refused():
        found = {name: check_ceiling(name) for name in [*ledger(), "off", ""]}
        return {name: each.reason.code.name for name, each in found.items() if each}

    daily, monthly = "TENANT_DAILY_CEILING", "TENANT_MONTHLY_CEILING"
    assert refused() == {"dimes": daily, "off": daily, "month": monthly}
    spend("1", "big", day=date(2027, 3, 2))
    assert refused()["big"] == monthly
    configure(CEILINGS=limits | {"SITE": {"MONTHLY_USD": "15.99"}})
    assert list(refused().values()) == ["SITE_MONTHLY_CEILING"] * 7


def test_staff_are_told_once_at_80_percent_and_once_at_the_ceiling(server, configure, mailoutbox):
    configure(CEILINGS={"EACH_TENANT": {"DAILY_USD": 1}}, POLL_SECONDS=0.05)
    configure(NOTICES={"owner": {"EMAIL": ["owner@example.com"], "TENANTS": ["a"]}})
    spend("0.7", "a")
    run("desk", "Oi", tenant="a")
    assert not Notice.objects.exists()
    with WorkerThread():  # It notices with no further call.
        eventually(lambda: mailoutbox)
    assert mailoutbox[0].subject.endswith("1 spending ceiling is nearly reached")
    assert "a · $0.8 / $1" in mailoutbox[0].body
    with transaction.atomic():
        ended = [run("desk", "Oi", tenant="a").status for _ in range(4)]
    assert ended == ["completed", "completed", "stopped", "stopped"]
    assert list(Notice.objects.open().order_by("pk").values_list("text", flat=True)) == [
        "The tenant “a” has spent $0.8 of its daily ceiling of $1.",
        "The tenant “a” has spent $1 of its daily ceiling of $1. "
        "Its runs are stopped, and their contacts go to staff.",
    ]
    assert run("desk", "Oi", tenant="b").status == "completed"


def test_a_ceiling_that_a_sub_workflow_meets_stops_the_whole_run(server, configure):
    class Helper(Agent):
        """Helps."""

    class Front(Agent):
        tools = [as_tool(Helper, name="help")]

    configure(CEILINGS={"SITE": {"DAILY_USD": DIME}})
    later = threading.Event()
    workflow(Front, lambda ctx: later.set(), registered_as="nested")
    server.script(calls(call("help", message="Do")))
    stopped = row(run("nested", "Oi"))
    assert (stopped.status, stopped.end_cause, later.is_set()) == ("stopped", "ceiling", False)
    assert stopped.stop_reason == "The site's daily spending ceiling was reached."
    assert stopped.coded_reason["code"] == "site_daily_ceiling"
    assert (stopped.chat_calls, stopped.unpriced_calls, ledger()) == (1, 0, {"": paid(1)})


def test_a_whatsapp_contact_goes_to_staff_and_is_told_so(server, cloud, configure):
    configure(CEILINGS={"SITE": {"MONTHLY_USD": 0}})
    exchange(meta(text("Hello")))
    exchange(meta(text("Anyone?")))
    assert cloud.texts == [str(get_settings().INBOXES["clinic"].HAND_OFF_REPLY)]
    conversation = Conversation.objects.held().waiting().get()
    assert conversation.hold_reason == "The site's monthly spending ceiling was reached."
    assert (server.requests, Run.objects.get().end_cause) == ([], "ceiling")


@pytest.mark.parametrize("waits", [False, True])
def test_so_is_one_who_has_had_some_words_from_the_run(server, cloud, open_inbox, configure, waits):
    class Greeter(Agent):
        pass

    class Booker(Agent):
        pass

    workflow(Greeter, *[sleep(3600)] * waits, Booker, registered_as="two")
    open_inbox(cloud, WORKFLOW="two")
    configure(CEILINGS={"SITE": {"DAILY_USD": DIME}})
    server.script("One moment.")
    exchange(meta(text("Hello")))
    if waits:
        RunHandle(Run.objects.get().pk).wake()
        exchange()
    assert Run.objects.get().end_cause == "ceiling"
    assert cloud.texts == ["One moment.", str(get_settings().INBOXES["clinic"].HAND_OFF_REPLY)]


def test_a_visitor_goes_to_staff_but_not_one_whom_the_site_wrote_to(server, open_chat, configure):
    configure(CEILINGS={"EACH_TENANT": {"DAILY_USD": 0}})
    (guest := Guest()).say("Hello")
    reminder = start("desk", "Remind them", session_id="other", from_site=True)
    run_queued()
    assert (guest.transcript()["is_held"], guest.texts()) == (True, ["Hello"])
    asked = Conversation.objects.held().waiting().get().runs.get()
    assert describe_state(asked) == "Someone from our team will answer you here."
    assert (row(reminder).end_cause, server.requests) == ("ceiling", [])


def test_a_model_with_no_price_is_counted_apart_and_warned_of(server, configure):
    def ours():
        return [each.id for each in checks.run_checks(tags=["thena_django"]) if "CEIL" in each.msg]

    configure(PRICES={})
    assert ours() == []
    configure(CEILINGS={"SITE": {"DAILY_USD": "0.01"}})
    assert ours() == ["thena_django.W040"]
    assert [run("desk", "Oi").status for _ in range(2)] == ["completed"] * 2
    assert ledger()[""].unpriced_calls == 2
    for wrong in ({"DAILY_USD": -1}, {"DAILY_USD": "nan"}, {"DAILY": 1}):
        configure(CEILINGS={"SITE": wrong})
        assert ours() == ["thena_django.E001"]
