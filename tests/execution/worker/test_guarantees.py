"""A worker that lost its lease writes nothing and starts nothing, and no tool starts twice.

`tests/guards/table.toml` says which guard each of these holds in place.
"""

import asyncio
import threading
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import pytest

from tests.execution.helpers import Gate, agent, echo, row, workflow
from tests.support.waiting import PATIENCE
from tests.support.workers import WorkerThread
from thena_django import Context, FatalToolError, Middleware, RunFailed, start, step, tool
from thena_django.engine.state.scope import current_scope
from thena_django.execution.journal import group_commit, write
from thena_django.testing import call, run_queued, scripted

from .helpers import LONG, everything_stored, take_back, take_over

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _a_worker_learns_only_from_its_next_write(configure):
    configure(LEASE_SECONDS=LONG, POLL_SECONDS=LONG)


def book_once(request):
    """A model that asks for the tool again if the history has lost its first request."""
    return call("book") if request.messages[-1].role == "user" else echo(request)


def freeze_at(gate):
    """Start "desk", and have another worker finish it while the first stands at the gate."""
    handle = start("desk", "Oi")
    with WorkerThread(capacity=1):
        try:
            gate.wait()
            take_back()
            run_queued()
        finally:
            gate.open()
    return handle


@pytest.mark.parametrize("stale", [call("book"), "From the first"], ids=["progress", "ending"])
def test_a_stale_write_is_refused_while_the_new_holder_is_still_running(gate, stale):
    booked, second_gate = [], Gate()
    agent(tools=[tool(name="book")(lambda: booked.append(1))])
    handle = start("desk", "Oi")
    with (
        scripted(gate.then(stale), second_gate.then("From the second")),
        WorkerThread(capacity=1) as frozen,
    ):
        gate.wait()
        take_back()
        with WorkerThread():
            second_gate.wait()
            before = everything_stored()
            gate.open()
            frozen.drain()
            frozen.ended.result(PATIENCE)
            after = everything_stored()
            second_gate.open()
            assert (before[0]["status"], booked, after) == ("running", [], before)
            assert handle.result(PATIENCE).reply == "From the second"


def test_the_heartbeat_cuts_the_model_call_of_a_run_that_another_holds(gate, configure):
    was_cut = threading.Event()

    async def think(request):
        try:
            await gate.ahold()
        except asyncio.CancelledError:
            was_cut.set()
            raise

    configure(POLL_SECONDS=0.02, DRAIN_SECONDS=0)
    agent()
    start("desk", "Oi")
    with scripted(think), WorkerThread():
        gate.wait()
        take_over()
        assert was_cut.wait(PATIENCE)


@pytest.mark.parametrize("freezes", [1, 2])  # The second is in the commit that checks on the first.
def test_a_commit_that_is_heard_of_after_a_freeze_lets_nothing_start(monkeypatch, freezes):
    clock = SimpleNamespace(now=10.0 * LONG, freezes=freezes)

    def store_and_freeze(batch, lease, spent):
        receipts = write.store(batch, lease, spent)
        if clock.freezes:
            clock.now, clock.freezes = clock.now + lease, clock.freezes - 1
            if not clock.freezes:
                take_over()
        return receipts

    monkeypatch.setattr(group_commit, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(group_commit, "store", store_and_freeze)
    agent()
    handle = start("desk", "Oi")
    # A model call, because a tool would be stopped by a check of its own.
    with scripted("Never said") as model:
        run_queued()
    assert (len(model.requests), row(handle).worker) == (0, "other")


def test_a_sync_tool_of_a_lost_run_does_not_start_though_no_cancellation_stops_it(gate, configure):
    booked, has_tried = [], threading.Event()

    class Stubborn(Middleware):
        async def tool_call(self, call):
            with suppress(asyncio.CancelledError):
                await gate.ahold()
            try:
                return await self.get_response(call)
            finally:
                has_tried.set()

    configure(POLL_SECONDS=0.02, MIDDLEWARE=[Stubborn])
    agent(tools=[tool(name="book")(lambda: booked.append(1))])
    start("desk", "Oi")
    with scripted(call("book")), WorkerThread():
        gate.wait()
        take_over()
        assert has_tried.wait(PATIENCE)
    assert booked == []


def test_that_a_tool_started_is_stored_before_its_first_line(gate):
    starts = []

    @tool
    async def book() -> None:
        starts.append(1)
        if len(starts) == 1:
            gate.hold()  # It blocks the loop, so no later write can make up for a missing one.

    agent(tools=[book])
    with scripted(default=book_once):
        handle = freeze_at(gate)
    assert starts == [1]
    assert "outcome of this call is unknown" in handle.result().reply


def test_that_a_step_started_is_stored_before_its_first_line(gate):
    starts = []

    async def publish(ctx):
        starts.append(1)
        if len(starts) == 1:
            gate.hold()

    # The first step's commit proves the lease, whose check would otherwise commit for the second.
    workflow(step(idempotent=True)(lambda ctx: None), publish)
    handle = freeze_at(gate)
    assert starts == [1]
    with pytest.raises(RunFailed, match="was interrupted"):
        handle.result()


def test_a_retry_does_not_repeat_a_tool_whose_hook_failed_the_run():
    booked, failures = [], [FatalToolError("The audit log is full.")]

    def audit(self, ctx, result):
        if failures:
            raise failures.pop()

    agent(tools=[tool(name="book")(lambda: booked.append(1))], after_tool=audit)
    with scripted(default=book_once):
        handle = start("desk", "Oi")
        run_queued()
        assert handle.retry()
        run_queued()
    assert (handle.result().status, booked) == ("completed", [1])


def test_a_tool_that_was_failing_its_run_is_not_repeated_with_no_retry(gate):
    starts = []

    async def between_the_tools_failure_and_the_runs(store):
        await store.commit()  # As another tool's result would bring about.
        await gate.ahold()

    @tool
    def book(ctx: Context) -> None:
        starts.append(1)
        if len(starts) == 1:
            store = current_scope.get().run.store
            ctx.on_dispose(partial(between_the_tools_failure_and_the_runs, store))
        raise FatalToolError("The diary is locked.")

    agent(tools=[book])
    with scripted(default=book_once):
        handle = freeze_at(gate)
    assert starts == [1]
    assert "outcome of this call is unknown" in handle.result().reply
