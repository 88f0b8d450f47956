"""Abort and stop, asked for through the row."""

import asyncio
import threading

import pytest
from asgiref.sync import sync_to_async
from django.contrib.auth.models import AnonymousUser
from django.db import transaction
from django.utils.functional import SimpleLazyObject

from tests.support.model_server import call, calls
from tests.support.waiting import PATIENCE, eventually, reaches
from tests.support.workers import expire_leases
from thena_django import (
    Context,
    RunAborted,
    RunHandle,
    arun,
    current_phone,
    run,
    run_finished,
    run_started,
    start,
    tool,
)
from thena_django.models import Run
from thena_django.testing import run_queued, scripted

from .helpers import agent, echo, in_thread, row, said, workflow


def test_a_queued_run_is_aborted_at_once_and_never_executes(db, admin_user):
    agent()
    handle = start("desk", "Oi", session_id="s1")
    assert handle.abort("Wrong number", by=admin_user)
    assert run_queued() == []
    with pytest.raises(RunAborted) as caught:
        handle.result()
    assert (caught.value.reason, row(handle).ended_by) == ("Wrong number", admin_user)


def test_a_queued_run_that_is_stopped_has_no_output(db):
    agent()
    handle = start("desk", "Oi")
    assert handle.stop()
    assert (handle.result().status, handle.result().output) == ("stopped", None)


def test_asking_twice_or_too_late_says_so(worker, gate):
    agent()
    with scripted(gate.then("Hello")):
        handle = start("desk", "Oi")
        gate.wait()
        assert [handle.stop(), handle.stop()] == [True, False]
        assert [handle.abort("First"), handle.abort("Second"), handle.stop()] == [
            True,
            False,
            False,
        ]
        assert reaches(handle, "aborted").abort_reason == "First"
    assert [handle.abort(), handle.stop(), handle.retry()] == [False, False, False]


@pytest.mark.parametrize(("act", "status"), [("abort", "aborted"), ("stop", "stopped")])
def test_a_request_that_was_taken_wins_even_if_the_run_never_hears_of_it(worker, gate, act, status):
    def last(ctx):
        ctx.on_dispose(gate.hold)  # By then the engine has its outcome.
        return "Done"

    workflow(last)
    handle = start("desk", "Oi")
    gate.wait()
    with transaction.atomic():
        assert getattr(handle, act)()
        transaction.get_connection().run_on_commit.clear()
    gate.open()
    reaches(handle, status)


def test_abort_racing_completion_has_one_winner_and_the_caller_learns_which(worker):
    barriers = {}

    def last(ctx):
        barriers[ctx.data["n"]].wait(PATIENCE)

    workflow(last)
    for n in range(15):
        barriers[n] = threading.Barrier(2)
        handle = start("desk", "Oi", data={"n": n})
        barriers[n].wait(PATIENCE)
        was_taken = handle.abort()
        eventually(lambda handle=handle: row(handle).is_finished)
        assert row(handle).status == ("aborted" if was_taken else "completed")


def test_an_abort_that_is_rolled_back_changes_nothing(worker, gate):
    agent()
    with scripted(gate.then("Hello")):
        handle = start("desk", "Oi")
        gate.wait()
        with transaction.atomic():
            handle.abort()
            transaction.set_rollback(True)
        gate.open()
        assert handle.result(PATIENCE).reply == "Hello"


def test_an_inline_run_obeys_an_abort_from_outside(transactional_db, gate):
    agent()
    with scripted(gate.then("Hello")):
        running = in_thread(run, "desk", "Oi")
        gate.wait()
        RunHandle(Run.objects.get().pk).abort("Enough")
        with pytest.raises(RunAborted, match="Enough"):
            running.result(PATIENCE)


async def test_cancelling_arun_aborts_the_run(transactional_db, gate):
    agent()
    with scripted(gate.then("Hello")):
        running = asyncio.create_task(arun("desk", "Oi"))
        await asyncio.to_thread(gate.wait)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
    stored = await sync_to_async(Run.objects.get)()
    assert (stored.status, stored.abort_reason) == ("aborted", "The caller was cancelled.")


async def test_cancelling_arun_before_its_run_has_begun_aborts_it(transactional_db, gate):
    agent()
    user = SimpleLazyObject(lambda: gate.hold() or AnonymousUser())
    with scripted("Hello") as model:
        running = asyncio.create_task(arun("desk", "Oi", user=user))
        await asyncio.to_thread(gate.wait)
        running.cancel()
        gate.open()
        with pytest.raises(asyncio.CancelledError):
            await running
    stored = await sync_to_async(Run.objects.get)()
    assert (stored.status, stored.abort_reason) == ("aborted", "The caller was cancelled.")
    assert model.requests == []


def test_a_run_whose_worker_is_dead_is_aborted_with_no_worker(transactional_db):
    agent()
    handle = start("desk", "Oi")
    Run.objects.update(status="running", worker="gone", exchange=1)
    expire_leases("gone")
    assert handle.abort()
    assert row(handle).status == "aborted"


def test_the_next_message_after_an_abort_in_a_tool_is_answered(worker, model_server, gate):
    @tool
    def slow(ctx: Context) -> str:
        gate.hold()
        return "Too late"

    agent(tools=[slow])
    model_server.script(calls(call("slow")), "Hello again")
    first = start("desk", "Oi", session_id="s1")
    gate.wait()
    first.abort()
    assert start("desk", "Well?", session_id="s1").result(PATIENCE).reply == "Hello again"
    assert "interrupted" in model_server.requests[1].messages[2]["content"]


def test_result_times_out_and_the_run_goes_on(worker, gate):
    agent()
    with scripted(gate.then("Hello")):
        handle = start("desk", "Oi")
        for timeout in (0, 0.01):
            with pytest.raises(TimeoutError, match="did not end"):
                handle.result(timeout)
            with pytest.raises(TimeoutError, match="did not end"):
                asyncio.run(handle.aresult(timeout))
        gate.open()
        assert handle.result(PATIENCE).reply == "Hello"


def test_signals_are_sent_once_with_the_stored_run_and_its_ambient_values(transactional_db):
    heard = []

    def listen(signal, run, **kwargs):
        heard.append((signal is run_finished, run.status, current_phone()))
        raise RuntimeError("A receiver's fault is its own.")

    agent()
    run_started.connect(listen)
    run_finished.connect(listen)
    try:
        with scripted(default=echo) as model:
            run("desk", "Oi", phone_number="+1")
        start("desk", "Oi", phone_number="+2").abort()
    finally:
        run_started.disconnect(listen)
        run_finished.disconnect(listen)
    assert said(model.requests[0]) == [("user", "Oi")]
    assert heard == [(False, "running", "+1"), (True, "completed", "+1"), (True, "aborted", "+2")]
