"""Which queued run a free slot goes to."""

from collections import Counter
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone

from tests.execution.helpers import agent, echo, row
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import WorkerThread
from thena_django import InvalidInput, start, start_many
from thena_django.execution.worker.claim import claim_runs
from thena_django.models import Run, Worker
from thena_django.outbox.outage_notice import notify_behind_parked_runs
from thena_django.testing import scripted

from .helpers import LONG

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _desk(_forget_workflows_that_a_test_registers):
    agent()


def claimed(limit):
    return [claim.run for claim in claim_runs(limit, "worker", LONG)]


def test_a_higher_priority_goes_first_from_the_call_or_the_workflow():
    agent("urgent", priority=5)
    start("desk", "Oi", priority=-1)
    start("desk", "Oi")
    start("urgent", "Oi", priority=2)
    start("urgent", "Oi")
    assert [claimed(1)[0].priority for _ in range(4)] == [5, 2, 0, -1]


def test_a_priority_never_reorders_a_conversation():
    first = start("desk", "One", session_id="s1", priority=-9)
    start("desk", "Two", session_id="s1", priority=9)
    assert [str(run.pk) for run in claimed(2)] == [first.run_id]


@pytest.mark.parametrize("priority", [1001, -1001, 1.5, "1", True])
def test_a_bad_priority_is_refused(priority):
    with pytest.raises(InvalidInput, match="priority is a whole number from -1000 to 1000"):
        start("desk", "Oi", priority=priority)


def test_tenants_share_the_slots_and_a_tenants_workflows_share_its_part():
    agent("other")
    for tenant, workflow in [("a", "desk"), ("a", "other"), ("b", "desk")]:
        start_many(workflow, ["Oi"] * 10, tenant=tenant)
    shares = Counter((run.tenant, run.workflow) for run in claimed(8))
    assert shares == {("a", "desk"): 2, ("a", "other"): 2, ("b", "desk"): 4}


def test_what_a_short_or_blocked_lane_leaves_goes_to_the_others():
    start_many("desk", ["Oi"] * 10, tenant="a")
    for _ in range(3):
        start("desk", "Oi", tenant="b", session_id="s1")
    start("desk", "Oi", tenant="c", run_at=timezone.now() + timedelta(days=1))
    assert Counter(run.tenant for run in claimed(8)) == {"a": 7, "b": 1}


@pytest.mark.django_db(transaction=True)
def test_a_flood_leaves_room_for_a_contact_who_waits(gate):
    async def answer(request):
        if request.messages[-1].content == "Flood":
            await gate.ahold()
        return echo(request)

    start_many("desk", ["Flood"] * 30, tenant="a", priority=9)
    with scripted(default=answer), WorkerThread(capacity=10):
        gate.wait(9)
        assert start("desk", "Oi", tenant="b", session_id="s1").result(PATIENCE).reply == "Re: Oi"
        assert Run.objects.filter(status="running").count() == 9


@pytest.mark.django_db(transaction=True)
def test_with_one_slot_tenants_take_turns():
    batches = [start_many("desk", [tenant] * 3, tenant=tenant) for tenant in "ab"]
    with scripted(default=echo) as model, WorkerThread(capacity=1):
        for batch in batches:
            batch.results(PATIENCE)
    assert "".join(request.messages[-1].content for request in model.requests) == "ababab"


@pytest.mark.django_db(transaction=True)
def test_a_dedicated_worker_claims_only_its_own_and_says_so():
    agent("reports")
    left, taken = start("reports", "Oi"), start("desk", "Oi")
    with scripted(default=echo), WorkerThread(serves="desk".__eq__):
        taken.result(PATIENCE)
        assert eventually(Worker.objects.first).workflows == ["desk"]
    assert row(left).epoch == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--workflows", "dsek"], "Did you mean 'desk'"),
        (["--exclude", "desk,nope"], "'nope'"),
        (["--workflows", "desk", "--exclude", "desk"], "leave no workflow"),
    ],
)
def test_a_bad_choice_of_workflows_is_refused(arguments, message):
    with pytest.raises(CommandError, match=message):
        call_command("thena_worker", *arguments)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Only SQLite counts its instructions.")
@pytest.mark.parametrize(
    "work",
    [lambda: claim_runs(1, "w", 30), lambda: notify_behind_parked_runs([1, 2])],
    ids=["a claim", "the look for a parked run"],
)
def test_on_sqlite_a_long_queue_adds_no_work(work):
    def count_instructions():
        ticks = []
        connection.connection.set_progress_handler(lambda: ticks.append(1), 10)
        try:
            work()
        finally:
            connection.connection.set_progress_handler(None, 0)
        return len(ticks)

    agent()
    start_many("desk", ["Oi"] * 5)
    short = count_instructions()
    start_many("desk", ["Oi"] * 500)
    assert count_instructions() < short * 1.5 + 10
