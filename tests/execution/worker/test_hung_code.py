"""Code that never returns, or blocks the event loop, costs only its own run."""

import logging

import pytest

from tests.execution.helpers import agent, row, said
from tests.support.waiting import PATIENCE, eventually, reaches
from tests.support.workers import WorkerThread
from thena_django import start, tool
from thena_django.execution.worker.health import check_health
from thena_django.models import Run, Worker
from thena_django.runtime import watchdog
from thena_django.runtime.threads import count_stuck
from thena_django.testing import call, scripted

pytestmark = pytest.mark.django_db(transaction=True)


def obey(request):
    """Call the tool that the message names, and then repeat its result."""
    last = request.messages[-1]
    return last.content if last.role == "tool" else call(last.content)


@pytest.fixture(autouse=True)
def desk(gate, configure, _forget_workflows_that_a_test_registers):
    configure(TOOL_THREADS=2, LEASE_SECONDS=1.2, POLL_SECONDS=0.05)
    booked = []

    @tool(timeout=0.05)
    def times_out() -> str:
        gate.hold()

    @tool
    def hangs() -> str:
        gate.hold()
        return "Late"

    @tool
    def book() -> str:
        booked.append(1)
        return "Booked"

    @tool
    async def blocks_the_loop() -> str:
        gate.hold()
        return "Unblocked"

    agent(tools=[times_out, hangs, book, blocks_the_loop])
    with scripted(default=obey) as model:
        model.booked = booked
        yield model
    gate.open()
    eventually(lambda: count_stuck() == 0)


def test_threads_that_timeouts_abandon_are_replaced(worker, gate):
    for handle in [start("desk", "times_out") for _ in range(6)]:
        assert "timed out" in handle.result(PATIENCE).reply
    assert start("desk", "book").result(PATIENCE).reply == "Booked"
    assert eventually(lambda: (health := check_health()).stuck_threads == 6 and health).is_ok
    gate.open()
    eventually(lambda: check_health().stuck_threads == 0)


def test_threads_that_aborts_abandon_are_replaced(worker, gate):
    hung = [start("desk", "hangs") for _ in range(2)]
    gate.wait(2)
    for handle in hung:
        handle.abort()
    assert start("desk", "book").result(PATIENCE).reply == "Booked"


def test_tools_with_no_timeout_make_way_for_those_that_queue(configure, worker, gate):
    configure(THREAD_WAIT_SECONDS=1)
    hung = [start("desk", "hangs") for _ in range(2)]
    gate.wait(2)
    assert start("desk", "book").result(PATIENCE).reply == "Booked"
    gate.open()
    assert [handle.result(PATIENCE).reply for handle in hung] == ["Late"] * 2


def test_past_the_bound_an_embedded_worker_is_unhealthy_and_a_call_is_not_made(
    configure, desk, gate, admin_client
):
    configure(MAX_STUCK_THREADS=0, THREAD_WAIT_SECONDS=0.3)
    with WorkerThread(is_embedded=True):
        for handle in [start("desk", "times_out") for _ in range(2)]:
            handle.result(PATIENCE)
        reply = start("desk", "book").result(PATIENCE).reply
        assert ("was not made" in reply, "taken effect" in reply, desk.booked) == (True, False, [])
        eventually(lambda: check_health().unhealthy_workers)
        response = admin_client.get("/thena/api/v1/health")
        assert (response.status_code, response.json()["code"]) == (503, "worker_stuck")
        gate.open()
        eventually(lambda: check_health().is_ok)
    assert desk.booked == []


def test_past_the_bound_a_separate_worker_drains_with_a_fault(configure):
    configure(MAX_STUCK_THREADS=1)
    for _ in range(2):
        start("desk", "times_out")
    with WorkerThread(owns_process=True) as running:
        running.ended.result(PATIENCE)
    assert "2 threads are stuck" in running.worker.fault
    assert not Run.objects.filter(status__in=["running", "failed"]).exists()


def test_a_call_that_only_queued_is_not_said_to_have_taken_effect_after_an_abort(
    worker, desk, gate
):
    for _ in range(2):
        start("desk", "hangs")
    gate.wait(2)
    queued = start("desk", "book", session_id="s1")
    eventually(row(queued).steps.filter(kind="tool").exists)
    queued.abort()
    reaches(queued, "aborted")
    gate.open()
    start("desk", "hangs", session_id="s1").result(PATIENCE)
    told = next(content for role, content in said(desk.requests[-1]) if role == "tool")
    assert ("was not made" in told, desk.booked) == (True, [])


def test_a_call_that_only_queued_is_made_after_a_crash(desk, gate):
    with WorkerThread() as first:
        for _ in range(2):
            start("desk", "hangs")
        gate.wait(2)
        queued = start("desk", "book")
        eventually(lambda: "unbegun" in row(queued).position)
        first.crash()
    gate.open()
    with WorkerThread():
        assert (queued.result(PATIENCE).reply, desk.booked) == ("Booked", [1])


def test_a_blocked_loop_is_logged_by_name_and_keeps_its_leases(monkeypatch, caplog, gate):
    monkeypatch.setattr(watchdog, "BLOCKED_SECONDS", 0.2)
    caplog.set_level(logging.WARNING, "thena_django")
    with scripted(gate.then("Hello"), default=obey), WorkerThread():
        innocent = start("desk", "Oi")
        gate.wait()
        blocker = start("desk", "blocks_the_loop")
        gate.wait()
        lease = row(innocent).lease_expires_at
        eventually(lambda: (row(innocent).lease_expires_at - lease).total_seconds() > 1.2)
        assert check_health().unhealthy_workers
        gate.open()
        assert innocent.result(PATIENCE).reply == "Hello"
        assert blocker.result(PATIENCE).reply == "Unblocked"
    assert (row(innocent).epoch, row(blocker).epoch) == (1, 1)
    assert "The event loop is blocked by blocks_the_loop() at" in caplog.text


def test_a_worker_whose_threads_all_hang_stays_unhealthy_while_no_call_queues(configure, gate):
    configure(MAX_STUCK_THREADS=0, THREAD_WAIT_SECONDS=0.3)
    with WorkerThread():
        for _ in range(2):
            start("desk", "hangs")
        gate.wait(2)
        assert "was not made" in start("desk", "book").result(PATIENCE).reply
        for _ in range(2):
            beat = Worker.objects.get().heartbeat_at
            eventually(Worker.objects.filter(heartbeat_at__gt=beat).exists)
        assert check_health().unhealthy_workers
        gate.open()
        eventually(lambda: check_health().is_ok)
