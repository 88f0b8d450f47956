"""Abort and stop, asked from outside while the run is held at each kind of place."""

import asyncio
import threading
from dataclasses import dataclass, field

import pytest
from django.utils import timezone

from tests.engine.helpers import PATIENCE, go, named, results, workflow
from tests.support.model_server import Reply, calls, http_error
from tests.support.model_server import call as wire_call
from thena_django import (
    Agent,
    Context,
    Middleware,
    RunAborted,
    RunFailed,
    RunHandle,
    as_tool,
    context,
    loop,
    parallel,
    start,
    tool,
)
from thena_django.models import Message, Run
from thena_django.testing import call


@dataclass
class Gate:
    """Holds a run at one place, and logs what goes on after it."""

    reached: threading.Event = field(default_factory=threading.Event)
    opened: threading.Event = field(default_factory=threading.Event)
    left: threading.Event = field(default_factory=threading.Event)
    log: list[str] = field(default_factory=list)

    def hold(self):
        self.reached.set()
        try:
            self.opened.wait(PATIENCE)
            self.log.append(f"thread saw aborted={context().signal.aborted}")
            return "Held."
        finally:
            self.left.set()

    async def ahold(self):
        self.reached.set()
        try:
            while not self.opened.is_set():
                await asyncio.sleep(0.005)
        except asyncio.CancelledError:
            self.log.append("cancelled")
            raise
        return "Held."

    def later(self, ctx):
        self.log.append("later step")


def agent_with(function):
    return type("InlineLease", (Agent,), {"tools": [tool(name="hold")(function)]})


def in_model_call(gate, server):
    reply = Reply(["Let me ", "look."], [wire_call("hold")], hold=gate.opened)
    gate.reached = reply.first_chunk_sent
    server.script(reply)
    return [agent_with(lambda: "Held."), gate.later]


def in_retry_wait(gate, server):
    # A stop lets the wait run its course, so that one is short.
    reply = http_error(429, headers={"Retry-After": "100" if gate.is_abort else "0.2"})
    gate.reached = reply.first_chunk_sent
    server.script(reply, calls(wire_call("hold"), hold=gate.opened, hold_after=0))
    return [agent_with(lambda: "Held."), gate.later]


def in_sync_tool(gate, server):
    server.script(calls(wire_call("hold")))
    return [agent_with(gate.hold), gate.later]


def in_async_tool(gate, server):
    server.script(calls(wire_call("hold")))
    return [agent_with(gate.ahold), gate.later]


def in_branch(gate, server):
    return [parallel(in_async_tool(gate, server), lambda ctx: None), gate.later]


def in_loop(gate, server):
    return [loop(*in_async_tool(gate, server), until=gate.later, on_exhausted=gate.later)]


def in_sub_workflow(gate, server):
    server.script(calls(wire_call("child", message="Go.")))
    child = as_tool(workflow(*in_async_tool(gate, server)), name="child")
    return [type("Boss", (Agent,), {"tools": [child]}), gate.later]


def in_last_step(gate, server):
    async def last(ctx):
        return await gate.ahold()

    return [last]


#: Each place, with the requests that the model gets and what the held code sees on an abort.
PLACES = {
    in_model_call: (1, []),
    in_retry_wait: (1, []),
    in_sync_tool: (1, ["thread saw aborted=True"]),
    in_async_tool: (1, ["cancelled"]),
    in_branch: (1, ["cancelled"]),
    in_loop: (1, ["cancelled"]),
    in_sub_workflow: (2, ["cancelled"]),
    in_last_step: (0, ["cancelled"]),
}


def start_held(place, server, *, is_abort):
    gate = Gate()
    gate.is_abort = is_abort

    def acquire(ctx):
        ctx.on_dispose(lambda: setattr(gate, "is_disposed", True))

    handle = start(named(workflow(acquire, *place(gate, server))), "Oi", session_id="s")
    assert gate.reached.wait(PATIENCE)
    return gate, handle


def assert_next_message_is_answered(server):
    server._replies.clear()
    server.script("Still here.")
    assert go(type("Desk", (Agent,), {}), "Again", session_id="s").reply == "Still here."


@pytest.mark.parametrize("place", PLACES)
def test_abort_cuts_the_run_at_once(place, worker, model_server):
    gate, handle = start_held(place, model_server, is_abort=True)
    assert handle.abort("Wrong patient")
    with pytest.raises(RunAborted) as aborted:
        handle.result(PATIENCE / 2)  # While the gate is still shut.
    gate.opened.set()
    assert place is not in_sync_tool or gate.left.wait(PATIENCE)

    run = Run.objects.get()
    assert (aborted.value.reason, run.status, run.reply) == ("Wrong patient", "aborted", "")
    assert (len(model_server.requests), gate.log) == PLACES[place]
    assert gate.is_disposed
    assert not run.steps.filter(status="running").exists()
    assert_next_message_is_answered(model_server)
    assert "Held." not in str(model_server.requests[-1].messages)


@pytest.mark.parametrize("place", PLACES)
def test_stop_finishes_the_turn_and_skips_the_rest(place, worker, model_server):
    gate, handle = start_held(place, model_server, is_abort=False)
    assert handle.stop()
    gate.opened.set()
    result = handle.result(PATIENCE)

    output = ["Held.", None] if place is in_branch else "Held."
    assert (result.status, result.output, result.reply) == ("stopped", output, "")
    assert result.usage.chat_calls == PLACES[place][0]
    assert gate.log == (["thread saw aborted=False"] if place is in_sync_tool else [])
    assert gate.is_disposed
    assert_next_message_is_answered(model_server)


def test_abort_closes_the_connection_and_keeps_the_text_as_partial(transactional_db, model_server):
    reply = Reply(["Good ", "morning"], hold=threading.Event())
    model_server.script(reply)

    def abort_at_first_text(event):
        if event.type == "text.delta":
            context().abort()

    with pytest.raises(RunAborted):
        go(type("Desk", (Agent,), {}), on_event=abort_at_first_text)
    assert reply.client_closed.wait(PATIENCE)
    kept = Message.objects.for_contact().get(role="assistant")
    assert (kept.content, kept.is_partial) == ("Good ", True)


@pytest.mark.parametrize("later", [type("Desk", (Agent,), {}), lambda ctx: "Published."])
def test_a_stop_that_is_only_in_the_row_so_far_skips_the_next_step(model, later):
    def stop_with_no_announcement(ctx):
        Run.objects.update(stop_requested_at=timezone.now())
        return "Draft."

    result = go(workflow(stop_with_no_announcement, later))
    assert (result.status, result.output, result.usage.chat_calls) == ("stopped", "Draft.", 0)
    assert Run.objects.get().steps.latest("number").status == "stopped"


def test_an_exception_given_as_the_reason_is_the_cause(db):
    reason = PermissionError("Not this account.")
    with pytest.raises(RunAborted) as aborted:
        go(workflow(lambda ctx: ctx.abort(reason)))
    assert aborted.value.reason is aborted.value.__cause__ is reason
    with pytest.raises(RunAborted) as read_back:
        RunHandle(aborted.value.run_id).result()
    assert read_back.value.reason == "PermissionError: Not this account."
    assert read_back.value.__cause__ is None


def test_abort_overrides_a_pending_stop_and_asking_twice_says_so(db):
    answers = []

    def ask(ctx):
        answers.extend([ctx.stop(), ctx.stop(), ctx.abort("first"), ctx.abort("second")])

    with pytest.raises(RunAborted, match="first"):
        go(workflow(ask))
    assert answers == [True, False, True, False]


def test_asking_after_the_end_is_harmless_and_says_so(db):
    kept = []
    handle = RunHandle(go(workflow(kept.append)).run_id)
    assert [kept[0].abort(), kept[0].stop(), handle.abort(), handle.stop()] == [False] * 4
    assert handle.result().status == "completed"


class Swallower(Middleware):
    async def __call__(self, request):
        try:
            return await super().__call__(request)
        except Exception:
            return None


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_an_abort_is_never_swallowed(model, configure, caught):
    seen = []

    @tool
    def stubborn(ctx: Context) -> str:
        ctx.abort()
        try:
            ctx.signal.raise_if_aborted()
        except caught:
            seen.append("caught")
        return "Carry on."

    class Forgiving(Agent):
        tools = [stubborn]

        def on_error(self, ctx, error):
            seen.append("on_error")
            return "All is well."

    configure(MIDDLEWARE=[Swallower])
    model.script(call(stubborn))
    with pytest.raises(RunAborted):
        go(Forgiving)
    assert seen == ([] if caught is Exception else ["caught"])
    assert len(model.requests) == 1


def test_the_signal_wakes_waiters_on_any_thread(transactional_db):
    waiting, woke, has_woken = threading.Event(), [], threading.Event()

    def wait_in_a_thread(ctx):
        woke.append(ctx.signal.wait_sync(0))
        waiting.set()
        woke.append(ctx.signal.wait_sync(PATIENCE))
        asyncio.run(ctx.signal.wait())
        woke.append(ctx.signal.reason)
        has_woken.set()

    def abort(ctx):
        waiting.wait(PATIENCE)
        ctx.abort("Enough")

    with pytest.raises(RunAborted):
        go(workflow(parallel(wait_in_a_thread, abort)))
    assert has_woken.wait(PATIENCE)
    assert woke == [False, True, "Enough"]


def test_a_thread_that_outlives_its_run_keeps_its_slot_and_runs_its_clean_up(worker):
    gate, disposed, log = Gate(), threading.Event(), []

    def slow(ctx):
        gate.hold()
        ctx.on_dispose(disposed.set)
        log.append(threading.current_thread())

    handle = start(named(workflow(slow)), "Oi")
    assert gate.reached.wait(PATIENCE)
    handle.abort()
    with pytest.raises(RunAborted):
        handle.result(PATIENCE)
    other = go(workflow(lambda ctx: threading.get_ident())).output
    gate.opened.set()
    assert disposed.wait(PATIENCE)
    assert log[0].ident != other


async def cancelled_elsewhere(*args):
    shared = asyncio.get_running_loop().create_future()
    shared.cancel()
    await shared


def cancelled_in_a_thread(*args):
    raise asyncio.CancelledError


@pytest.mark.parametrize("step", [cancelled_elsewhere, cancelled_in_a_thread])
def test_a_stray_cancellation_in_a_step_fails_the_run(transactional_db, step):
    with pytest.raises(RunFailed, match="nobody cancelled it"):
        go(workflow(step))


def test_a_stray_cancellation_in_a_provider_fails_the_run(model):
    model.script(cancelled_elsewhere)
    with pytest.raises(RunFailed, match="nobody cancelled it"):
        go(type("Desk", (Agent,), {}))


def test_sys_exit_in_a_tool_is_an_ordinary_error(model):
    def leave():
        raise SystemExit

    model.script(call("hold"), "Sorry.")
    assert go(agent_with(leave)).reply == "Sorry."
    assert results(model.requests[1]) == ["The tool failed with RuntimeError."]
