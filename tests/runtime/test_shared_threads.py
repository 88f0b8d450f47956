"""What waits for a lock, or runs the site's code, delays nothing that is unrelated to it."""

import asyncio
import threading
from contextlib import contextmanager
from contextvars import ContextVar

import pytest
from django.db import connection, transaction
from django.test import AsyncClient
from django.utils.functional import SimpleLazyObject

from tests.execution.helpers import agent, in_thread, row, workflow
from tests.messaging.helpers import URL
from tests.messaging.payloads import credentials, encode, meta, text
from tests.support.needs import need_postgresql
from tests.support.waiting import PATIENCE, eventually, reaches
from tests.support.workers import WorkerThread
from thena_django import (
    RunFailed,
    RunHandle,
    arun,
    astart,
    run,
    run_finished,
    run_started,
    start,
    tool,
)
from thena_django.messaging import atake_over
from thena_django.models import InboundMessage, Message, Run, Worker
from thena_django.runtime.pools import caller_pool, control_pool, hook_pool
from thena_django.testing import call, run_queued, scripted

pytestmark = pytest.mark.django_db(transaction=True)
#: Under `PATIENCE`, after which a gate gives way by itself.
SOON = PATIENCE / 2


@contextmanager
def locked(gate, lock):
    """Another connection calls `lock` in a transaction, which lasts until the gate opens."""
    need_postgresql()

    @transaction.atomic
    def keep_locked():
        lock()
        gate.hold()

    other = in_thread(keep_locked)
    gate.wait()
    yield
    gate.open()
    other.result(PATIENCE)


def waiting_for_locks():
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT count(*) FROM pg_stat_activity "
            "WHERE datname = current_database() AND wait_event_type = 'Lock'"
        )
        return cursor.fetchone()[0]


def soon(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, SOON))


def all_at_once(calls):
    async def gather():
        return await asyncio.gather(*calls)

    return in_thread(asyncio.run, gather())


@pytest.fixture
def receive():
    """Connects a receiver for the length of the test."""
    connected = []

    def connect(signal, receiver):
        signal.connect(receiver, weak=False)
        connected.append((signal, receiver))

    yield connect
    for signal, receiver in connected:
        signal.disconnect(receiver)


def test_starts_that_wait_for_a_lock_delay_no_control_webhook_or_other_start(gate, cloud):
    agent()
    other, body = start("desk", "Oi", session_id="other"), encode(meta(text("Oi")))
    busy = [f"busy{number}" for number in range(caller_pool.size() + 4)]
    with locked(gate, lambda: [start("desk", "Oi", session_id=each) for each in busy]):
        blocked = all_at_once([astart("desk", "Oi", session_id=each) for each in busy])
        eventually(lambda: waiting_for_locks() == caller_pool.size())

        assert soon(other.aabort()) and soon(atake_over("other"))
        posting = AsyncClient().post(URL, body, "application/json", headers=credentials(body))
        assert (soon(posting).status_code, InboundMessage.objects.count()) == (200, 1)
        assert row(soon(astart("desk", "Oi", session_id="new"))).status == "queued"
        assert not blocked.done()
    assert len(blocked.result(PATIENCE)) == len(busy)


def test_one_locked_conversation_takes_one_thread_and_keeps_its_order(gate, admin_user):
    workflow(lambda ctx: "Done")
    texts = [str(number) for number in range(2 * caller_pool.size())]

    async def write():
        blocked = asyncio.gather(*(astart("desk", each, session_id="busy") for each in texts))
        await astart("desk", "In their batch", session_id="a")
        await astart("desk", "Oi", session_id="b", user=SimpleLazyObject(lambda: admin_user))
        await arun("desk", "Oi", session_id="c")
        assert not blocked.done()
        gate.open()
        await blocked

    with locked(gate, lambda: start("desk", "First", session_id="busy")):
        soon(write())
    stored = Message.objects.filter(conversation__session_id="busy").order_by("pk")
    assert [each.content for each in stored] == ["First", *texts]


def test_aborts_that_wait_for_a_lock_delay_no_other_and_are_not_lost(gate):
    agent()
    other, *handles = (start("desk", "Oi") for _ in range(control_pool.size() + 3))
    with locked(gate, lambda: list(Run.objects.exclude(pk=other.run_id).select_for_update())):
        blocked = all_at_once([handle.aabort() for handle in handles])
        eventually(waiting_for_locks)
        assert soon(other.aabort())
        assert not blocked.done()
    assert blocked.result(PATIENCE) == [True] * len(handles)
    assert set(Run.objects.values_list("status", flat=True)) == {"aborted"}


def test_a_lazy_user_delays_only_its_conversation_which_keeps_its_order(gate, admin_user):
    agent()
    slow = SimpleLazyObject(lambda: gate.hold() or admin_user)

    async def write():
        first = asyncio.create_task(astart("desk", "First", session_id="s", user=slow))
        second = asyncio.create_task(astart("desk", "Second", session_id="s"))
        await asyncio.to_thread(gate.wait)
        await astart("desk", "Other", session_id="other")
        gate.open()
        await asyncio.gather(first, second)

    soon(write())
    assert [each.content for each in Message.objects.order_by("pk")] == ["Other", "First", "Second"]


@pytest.mark.parametrize("signal", [run_started, run_finished], ids=["started", "finished"])
def test_slow_receivers_delay_no_other_tenants_hooks(gate, receive, signal):
    has_begun, may_go_on = threading.Event(), threading.Event()

    def wait_for_the_others(ctx):
        has_begun.set()
        may_go_on.wait(PATIENCE)

    desk = agent(before_prompt=lambda self, ctx, prompt: prompt)
    workflow(wait_for_the_others, desk, registered_as="other")
    receive(signal, lambda run, **kwargs: run.tenant == "slow" and gate.hold())
    with scripted(default="Hello"), WorkerThread():
        other = start("other", "Oi")
        assert has_begun.wait(PATIENCE)
        for _ in range(24):
            start("desk", "Oi", tenant="slow")
        gate.wait(hook_pool.size())
        may_go_on.set()
        assert other.result(SOON).reply == "Hello"
        gate.open()


def test_slow_receivers_hold_no_slot_and_a_leaving_worker_waits_for_them(gate, receive):
    agent()
    told = []

    def note(run, **kwargs):
        if run.tenant == "slow":
            gate.hold()
        told.append(run.tenant)

    receive(run_finished, note)
    with scripted(default="Hello"), WorkerThread(capacity=2) as worker:
        for handle in [start("desk", "Oi", tenant="slow") for _ in range(12)]:
            handle.result(SOON)
        assert run("desk", "Oi", tenant="inline").reply == "Hello"
        assert told == ["inline"]
        worker.drain()
        eventually(Worker.objects.filter(is_draining=True).exists)
        gate.open()
        worker.ended.result(PATIENCE)
        assert told.count("slow") == 12


def test_a_slow_receiver_after_a_recovery_leaves_the_worker_alive(gate, receive, configure):
    configure(LEASE_SECONDS=1)
    agent()
    lost = start("desk", "Oi")
    now = row(lost).created_at
    Run.objects.update(status="running", exchange=1, lease_expires_at=now, abort_requested_at=now)
    receive(run_finished, lambda run, **kwargs: gate.hold())
    with WorkerThread():
        gate.wait()
        beat = Worker.objects.get().heartbeat_at
        eventually(Worker.objects.filter(heartbeat_at__gt=beat).exists, SOON)
        gate.open()
    reaches(lost, "aborted")


def test_an_async_abort_returns_after_its_receivers_which_delay_no_other(gate, receive):
    agent()
    other, *slow = (start("desk", "Oi", tenant=each) for each in ["other", *["slow"] * 3])
    told = []
    receive(
        run_finished, lambda run, **_: gate.hold() if run.tenant == "slow" else told.append(run)
    )
    blocked = all_at_once([handle.aabort() for handle in slow])
    gate.wait(3)
    assert soon(RunHandle(other.run_id).aabort()) and len(told) == 1
    gate.open()
    assert blocked.result(PATIENCE) == [True] * 3


def test_an_abort_whose_caller_is_cancelled_still_sends_its_signal(gate, receive):
    agent()
    handle, told = start("desk", "Oi"), threading.Event()
    receive(run_finished, lambda **kwargs: told.set())

    async def abort_and_leave():
        task = asyncio.create_task(handle.aabort(SimpleLazyObject(lambda: gate.hold() or "Why")))
        await asyncio.to_thread(gate.wait)
        task.cancel()

    soon(abort_and_leave())
    gate.open()
    assert told.wait(SOON)


def test_what_a_receiver_sets_reaches_neither_the_caller_nor_the_next(receive):
    workflow(lambda ctx: "Done")
    last, seen = ContextVar("last", default=None), []
    receive(run_finished, lambda run, **kwargs: (seen.append(last.get()), last.set(run.tenant)))
    for tenant in "ab":
        run("desk", "Oi", tenant=tenant)
    assert (seen, last.get()) == ([None, None], None)


def test_a_worker_claims_no_more_while_too_many_signals_wait(gate, receive, configure):
    configure(MAX_CONCURRENT_RUNS=2, POLL_SECONDS=0.02, LEASE_SECONDS=1)
    workflow(lambda ctx: "Done")
    receive(run_finished, lambda **kwargs: gate.hold())
    with WorkerThread():
        for _ in range(2):
            start("desk", "Oi").result(SOON)
        gate.wait(2)
        late = start("desk", "Oi")
        for _ in range(2):  # Many polls pass between two heartbeats.
            beat = Worker.objects.get().heartbeat_at
            eventually(Worker.objects.filter(heartbeat_at__gt=beat).exists)
        assert row(late).status == "queued"
        gate.open()
        assert late.result(SOON).output == "Done"


def find_nothing(*args):
    return next(each for each in [])


def test_stop_iteration_in_a_tool_is_a_failed_call(worker):
    agent(tools=[tool(name="look")(lambda: find_nothing())])
    with scripted(call("look"), "Sorry.") as model:
        assert start("desk", "Oi").result(SOON).reply == "Sorry."
    assert model.requests[-1].messages[-1].is_error


@pytest.mark.parametrize("where", ["step", "hook"])
@pytest.mark.parametrize("is_atomic", [True, False])
def test_stop_iteration_elsewhere_fails_the_run(where, is_atomic):
    workflow(lambda ctx: find_nothing()) if where == "step" else agent(before_prompt=find_nothing)
    call_run = transaction.atomic(run) if is_atomic else run
    with scripted("Never"), pytest.raises(RunFailed, match="StopIteration"):
        in_thread(call_run, "desk", "Oi").result(SOON)


def test_run_queued_waits_for_a_lost_run_whose_row_is_locked(gate):
    agent()
    handle = start("desk", "Oi")
    Run.objects.update(status="running", lease_expires_at=row(handle).created_at)
    with scripted("Hello"):
        with locked(gate, lambda: Run.objects.update(revision=1)):
            executing = in_thread(run_queued)
            eventually(lambda: waiting_for_locks() or executing.done())
        assert executing.result(PATIENCE) == [handle.run_id]
