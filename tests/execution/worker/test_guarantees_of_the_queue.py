"""An accepted message is answered or its run ends visibly, and a conversation keeps its order."""

import asyncio
import threading

import pytest
from django.db import Error, OperationalError, connection, transaction
from django.utils.functional import SimpleLazyObject

from tests.execution.helpers import agent, in_thread, row
from tests.messaging.helpers import exchange
from tests.messaging.payloads import meta, text
from tests.support.needs import need_postgresql
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import WorkerThread, expire_leases
from thena_django import astart, start
from thena_django.engine.definition.registry import registry
from thena_django.execution import queue
from thena_django.execution.journal import group_commit, write
from thena_django.execution.worker import maintenance
from thena_django.execution.worker.claim import claim_runs
from thena_django.models import Run
from thena_django.runtime.connections import distrust_connections
from thena_django.testing import run_queued, scripted

from .helpers import LONG, claim, take_back

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _desk(configure, _forget_workflows_that_a_test_registers):
    configure(LEASE_SECONDS=LONG)
    agent()


@pytest.fixture
def maintained(monkeypatch):
    """Is set when a worker has been through its first round of maintenance."""
    event, last_job = threading.Event(), maintenance.fail_unserved_runs
    monkeypatch.setattr(maintenance, "fail_unserved_runs", lambda s: (last_job(s), event.set()))
    return event


def test_after_an_outage_the_living_get_time_to_renew_their_leases(maintained):
    handle, worker = start("desk", "Oi"), WorkerThread()
    held = claim("cut off")
    expire_leases("cut off")
    distrust_connections()
    with worker:
        assert maintained.wait(PATIENCE)
    assert (row(handle).status, row(handle).epoch) == ("running", held.epoch)


def test_a_workflow_that_only_the_next_release_knows_is_given_time(maintained):
    agent("newer")
    early, _ = (start(name, "Oi", session_id="s1") for name in ("newer", "desk"))
    del registry["newer"]
    with WorkerThread():
        assert maintained.wait(PATIENCE)
    assert row(early).status == "queued"


def test_an_abort_that_the_holder_died_with_ends_the_run_at_recovery():
    handle = start("desk", "Oi")
    claim("dying")
    handle.abort()
    assert row(handle).status == "running"
    take_back()
    assert row(handle).status == "aborted"


def test_an_attempt_after_many_deaths_is_put_off_and_still_holds_its_conversation(monkeypatch):
    monkeypatch.setattr(queue.random, "uniform", lambda least, most: most)
    first, _ = (start("desk", each, session_id="s1") for each in ("One", "Two"))
    for _ in range(queue.SPREAD_AFTER):
        assert str(claim("dying").pk) == first.run_id
        take_back()
    # The second is now due earlier than the first.
    assert claim_runs(2, "other", LONG) == []


def test_a_contact_is_told_when_the_run_keeps_losing_its_worker(cloud, monkeypatch):
    def crash_each_time():
        for _ in range(queue.MAX_LOST_WORKERS):
            claim("dying")
            take_back()

    monkeypatch.setattr(queue.random, "uniform", lambda least, most: least)
    monkeypatch.setattr("thena_django.messaging.testing.run_queued", crash_each_time)
    exchange(meta(text("Oi")))
    assert cloud.texts == ["Sorry, I could not answer that. Please try again in a moment."]


def test_a_write_is_tried_again_when_the_database_is_back(monkeypatch):
    failures = [OperationalError("The connection was lost.")]

    def store(batch, lease, spent):
        if failures:
            raise failures.pop()
        return write.store(batch, lease, spent)

    monkeypatch.setattr(group_commit, "store", store)
    handle = start("desk", "Oi")
    with scripted("Hello"):
        run_queued()
    assert (handle.result().reply, failures) == ("Hello", [])


def is_unlocked():
    with transaction.atomic():
        return bool(Run.objects.select_for_update(skip_locked=True))


@pytest.mark.parametrize("doing", ["claim", "renewal", "recovery", "ending"])
def test_a_worker_that_freezes_in_a_transaction_loses_its_locks(gate, doing):
    need_postgresql()
    lease = 0.3
    start("desk", "Oi")
    held = None if doing == "claim" else claim("frozen")
    expire_leases("frozen")
    act = {
        "claim": lambda: claim_runs(1, "frozen", lease),
        "renewal": lambda: queue.renew("frozen", [held.pk], lease),
        "recovery": lambda: queue.recover_abandoned(lease),
        "ending": lambda: write.store(
            [write.Write(held, ending=write.Ending(status="completed"))], lease
        ),
    }[doing]

    def freeze_before_the_commit():
        commit = connection.commit
        connection.commit = lambda: (gate.hold(), commit())  # This thread's connection only.
        act()

    frozen = in_thread(freeze_before_the_commit)
    gate.wait()
    try:
        eventually(is_unlocked, patience=5)
    finally:
        gate.open()
        error = frozen.exception(PATIENCE)
    assert isinstance(error, Error)


def test_two_claims_at_the_same_moment_do_not_take_the_same_run():
    need_postgresql()
    start("desk", "Oi")  # With no conversation, whose lock would keep the claims apart too.
    with transaction.atomic():
        claim("first")
        assert in_thread(claim_runs, 1, "second", LONG).result(5) == []


def test_no_run_begins_while_a_message_is_entering_its_conversation():
    need_postgresql()
    first = start("desk", "One", session_id="s1")
    with transaction.atomic():
        start("desk", "Two", session_id="s1")
        assert in_thread(claim_runs, 1, "worker", LONG).result(5) == []
    assert str(claim("worker").pk) == first.run_id


def test_a_message_that_is_slow_to_read_is_not_overtaken(gate, admin_user):
    slow_user = SimpleLazyObject(lambda: gate.hold() or admin_user)

    async def send():
        both = asyncio.gather(
            astart("desk", "One", session_id="s1", user=slow_user),
            astart("desk", "Two", session_id="s1", user=admin_user),
        )
        await asyncio.to_thread(gate.wait)
        await astart("desk", "Oi", session_id="s2")  # "Two" would be stored no later than this.
        gate.open()
        return await both

    assert [row(handle).number for handle in asyncio.run(send())] == [1, 2]
