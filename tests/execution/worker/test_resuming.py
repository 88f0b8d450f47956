"""After a crash, a hand-over or a retry, a run goes on, and repeats nothing that it must not."""

import dataclasses

import pytest

from tests.execution.helpers import agent, echo, row, said, workflow
from tests.execution.worker.helpers import crash_at
from tests.support import model_server as wire
from tests.support.waiting import PATIENCE, eventually, reaches
from tests.support.workers import WorkerThread, expire_leases
from thena_django import (
    Agent,
    Budget,
    Context,
    FatalToolError,
    ProviderError,
    RunFailed,
    as_tool,
    current_name,
    current_phone,
    current_session,
    current_user,
    loop,
    parallel,
    route,
    start,
    step,
    tool,
)
from thena_django.apps import ThenaConfig
from thena_django.execution.worker import maintenance
from thena_django.models import Message, Step, Worker
from thena_django.runtime.poller import Poller
from thena_django.testing import call, run_queued, scripted

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_model_call_that_was_cut_is_made_again_and_finished_tools_are_not(gate):
    booked = []
    book = tool(name="book")(lambda: booked.append(1) or "Booked")
    agent(tools=[book])
    with scripted(call(book), gate.then("Never said"), "Done") as model:
        handle = crash_at(gate)
    assert (handle.result().reply, booked) == ("Done", [1])
    assert said(model.requests[2]) == said(model.requests[1])
    assert [each.role for each in Message.objects.in_order()] == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    assert {each.status for each in row(handle).steps.all()} == {"completed"}


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_tool_caught_mid_way_runs_again_only_if_idempotent(gate, idempotent):
    call_ids, quick_calls = [], []

    @tool(idempotent=idempotent)
    def book(ctx: Context) -> str:
        call_ids.append(ctx.tool_call_id)
        gate.hold()
        return "Booked"

    quick = tool(name="quick")(lambda: quick_calls.append(1) or "Seen")
    agent(tools=[book, quick])
    with scripted([call(book), call(quick)], "Done") as model:
        handle = crash_at(gate, once=Message.objects.filter(content="Seen").exists)
    (_, told), (_, seen) = said(model.requests[1])[2:]
    assert (len(call_ids), len(set(call_ids))) == (2 if idempotent else 1, 1)
    assert told == "Booked" if idempotent else "outcome of this call is unknown" in told
    assert (seen, quick_calls, handle.result().usage.tool_calls) == ("Seen", [1], 2)


@dataclasses.dataclass
class Draft:
    rounds: int = 0


def test_everything_survives_inside_a_loop_a_branch_and_a_sub_workflow(gate, admin_user):
    log = []

    def count(ctx):
        ctx.workflow_state.rounds += 1
        ctx.note = f"round {ctx.workflow_state.rounds}"
        ctx.state.append("tasks", ctx.note)

    def choose(ctx):
        log.append("choose")
        return "ask"

    def report(ctx):
        who = (current_session(), current_phone(), current_name(), current_user())
        return [ctx.note, ctx.data, ctx.state.tasks, ctx.state.memory, who == expected_who]

    class Inner(Agent):
        prompt = "inner"

    class Outer(Agent):
        tools = [as_tool(Inner)]

    branches = parallel(route(choose, {"ask": Outer}), lambda ctx: log.append("branch"))
    body = loop(count, branches, until=lambda ctx: ctx.workflow_state.rounds == 2)
    workflow(body, report, workflow_state_class=Draft)
    expected_who, ask = ("s1", "+1", "Ana", admin_user), call("inner", message="Help")
    contact = {"session_id": "s1", "phone_number": "+1", "contact_name": "Ana", "user": admin_user}
    with scripted(ask, "In 1", "Out 1", ask, gate.then("Never"), "In 2", "Out 2") as model:
        second_branches = Step.objects.filter(name="<lambda>", status="completed")[1:]
        handle = crash_at(
            gate, once=second_branches.exists, data={"a": 1}, state=["Note"], **contact
        )
    assert handle.result().output == ["round 2", {"a": 1}, ["round 1", "round 2"], ["Note"], True]
    assert sorted(log) == ["branch", "branch", "choose", "choose"]
    assert said(model.requests[5]) == [("user", "Help")]
    assert handle.result().usage.chat_calls == 7


def test_a_budget_counts_what_was_spent_before_the_crash(gate):
    look = tool(name="look")(lambda: "Seen")
    agent(tools=[look])
    with scripted(call(look), gate.then("Never"), default=call(look)) as model:
        handle = crash_at(gate, budget=Budget(max_chat_calls=3))
    assert (handle.result().status, len(model.requests)) == ("stopped", 3)


def test_a_function_step_caught_mid_way_fails_visibly_until_staff_retry(gate):
    before = []
    workflow(lambda ctx: before.append(1), lambda ctx: gate.hold() or "Published")
    handle = crash_at(gate)
    with pytest.raises(RunFailed, match=r"was interrupted.*idempotent=True"):
        handle.result()
    assert handle.retry()
    run_queued()
    assert (handle.result().output, before) == ("Published", [1])


def test_a_changed_workflow_is_not_resumed(gate):
    held = step(idempotent=True)(lambda ctx: gate.hold())
    workflow(held)
    with WorkerThread() as first:
        handle = start("desk", "Oi")
        gate.wait()
        first.crash()
    workflow(lambda ctx: "A new first step", held)
    run_queued()
    with pytest.raises(RunFailed, match="steps have changed"):
        handle.result()
    assert not row(handle).steps.filter(ended_at=None).exists()


def test_state_that_is_not_json_fails_the_run_only_if_it_must_resume(gate):
    workflow(
        lambda ctx: setattr(ctx, "client", object()), step(idempotent=True)(lambda ctx: gate.hold())
    )
    with pytest.raises(RunFailed, match=r"not JSON: ctx\.client is of type object"):
        crash_at(gate).result()


def test_many_crashes_with_no_suspect_fail_the_run_and_free_the_conversation(gate, monkeypatch):
    monkeypatch.setattr("thena_django.execution.queue.MAX_LOST_WORKERS", 3)
    agent()
    with scripted(*[gate.then("Never")] * 3, "Hello"):
        poison, behind = (start("desk", text, session_id="s1") for text in ("One", "Two"))
        for _ in range(3):
            with WorkerThread() as worker:
                gate.wait()
                worker.crash()
            maintenance.recover_runs(0)  # With no lease, the last attempt is not put off.
        run_queued()
    with pytest.raises(RunFailed, match="lost its worker 3 times"):
        poison.result()
    assert behind.result().reply == "Hello"


def test_a_worker_that_lost_its_lease_writes_nothing(gate, configure):
    configure(LEASE_SECONDS=600, POLL_SECONDS=600)  # It will learn only from its next write.
    booked = []
    book = tool(name="book")(lambda: booked.append(1))
    agent(tools=[book])
    with scripted(gate.then(call(book)), "From the second worker"):
        handle = start("desk", "Oi")
        with WorkerThread(capacity=1) as frozen:
            gate.wait()
            expire_leases(frozen.worker.name)
            maintenance.recover_runs(600)
            run_queued()
            settled = row(handle).revision
            gate.open()
            frozen.drain()
            frozen.ended.result(PATIENCE)
    assert (handle.result().reply, row(handle).revision) == ("From the second worker", settled)
    assert (booked, Message.objects.count()) == ([], 2)


def test_a_step_that_outlasts_the_lease_runs_once(gate, configure):
    configure(LEASE_SECONDS=3)
    workflow(lambda ctx: gate.hold())
    with WorkerThread(), WorkerThread():
        handle = start("desk", "Oi")
        gate.wait()
        first_expiry = row(handle).lease_expires_at
        eventually(Worker.objects.filter(heartbeat_at__gt=first_expiry).exists)
        gate.open()
        assert (handle.result(PATIENCE).status, row(handle).epoch) == ("completed", 1)


def test_a_drain_finishes_the_turn_claims_nothing_and_hands_the_run_back(gate):
    book = tool(name="book")(lambda: gate.hold() or "Booked")
    agent(tools=[book])
    with scripted(call(book), default=echo) as model, WorkerThread() as worker:
        handle = start("desk", "Oi")
        gate.wait()
        worker.drain()
        eventually(Worker.objects.filter(is_draining=True).exists)
        later = start("desk", "Later")
        gate.open()
        worker.ended.result(PATIENCE)
        assert (row(handle).status, row(later).status, len(model.requests)) == (
            "queued",
            "queued",
            1,
        )
        assert not Worker.objects.exists()
        run_queued()
    assert (handle.result().reply, row(handle).claims_since_progress) == ("Re: Booked", 0)


def test_a_drain_goes_on_with_a_run_until_it_can_be_handed_back(gate):
    workflow(lambda ctx: gate.hold() or object(), lambda ctx: "JSON again", lambda ctx: "Done")
    with WorkerThread() as worker:
        handle = start("desk", "Oi")
        gate.wait()
        worker.drain()
        eventually(Worker.objects.filter(is_draining=True).exists)
        gate.open()
        worker.ended.result(PATIENCE)
    assert row(handle).status == "queued"
    run_queued()
    assert handle.result().output == "Done"


def test_a_drain_cuts_a_turn_that_outlasts_the_grace_period(gate, configure):
    configure(DRAIN_SECONDS=0)
    agent()
    with scripted(gate.then("Never"), "Hello"), WorkerThread() as worker:
        handle = start("desk", "Oi")
        gate.wait()
        worker.drain()
        reaches(handle, "queued")
        run_queued()
    assert handle.result().reply == "Hello"


def test_retry_goes_on_from_the_last_good_position_after_what_came_since():
    booked = []
    book = tool(name="book")(lambda: booked.append(1) or "Booked")
    agent(tools=[book])
    with scripted(call(book), ProviderError("Down"), default=echo) as model:
        failed, _ = (start("desk", text, session_id="s1") for text in ("One", "Two"))
        run_queued()
        assert [failed.retry(), failed.retry()] == [True, False]
        run_queued()
    assert (failed.result().reply, booked, row(failed).error) == ("Re: Booked", [1], "")
    assert [text for _, text in said(model.requests[3])] == ["Two", "Re: Two", "One", "", "Booked"]


def test_retry_runs_again_the_tool_that_failed_the_run():
    outcomes = [FatalToolError("The diary is locked"), "Booked"]

    @tool
    def book() -> str:
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    agent(tools=[book])
    with scripted(call(book), default=echo):
        handle = start("desk", "Oi")
        run_queued()
        assert "The diary is locked" in row(handle).traceback
        handle.retry()
        run_queued()
    assert handle.result().reply == "Re: Booked"


def test_a_job_that_keeps_failing_does_not_put_off_recovery(gate, configure, monkeypatch):
    async def fail(poller):
        raise ValueError

    configure(LEASE_SECONDS=2)
    agent()
    with scripted(gate.then("Never"), "Hello"), WorkerThread() as first:
        handle = start("desk", "Oi")
        gate.wait()
        failing = Poller("A job", fail, interval=lambda: 0.01)
        monkeypatch.setattr(ThenaConfig, "background_jobs", lambda self, worker: [failing])
        with WorkerThread():
            eventually(lambda: Worker.objects.count() == 2)
            first.crash()
            assert handle.result(PATIENCE).reply == "Hello"


def test_a_crash_after_progress_does_not_count_towards_the_limit(gate, monkeypatch):
    monkeypatch.setattr("thena_django.execution.queue.MAX_LOST_WORKERS", 3)
    agent(tools=[tool(name="look")(lambda: "Seen")])
    with scripted(call("look"), *[gate.then("Never")] * 3, "Hello"):
        handle = start("desk", "Oi")
        for _ in range(3):
            with WorkerThread() as worker:
                gate.wait()
                worker.crash()
            maintenance.recover_runs(0)
        # The crashed worker's last sweep may have come first, and put the last attempt off.
        run_queued(include_scheduled=True)
    assert handle.result(PATIENCE).reply == "Hello"


def test_the_next_message_after_a_failure_in_a_tool_is_answered(worker, model_server):
    @tool
    def book() -> str:
        raise FatalToolError("The diary is locked.")

    agent(tools=[book])
    model_server.script(wire.calls(wire.call("book")), "Sorry about that.")
    with pytest.raises(RunFailed, match="diary is locked"):
        start("desk", "Oi", session_id="s").result(PATIENCE)
    assert start("desk", "Well?", session_id="s").result(PATIENCE).reply == "Sorry about that."
    roles = [each["role"] for each in model_server.requests[1].messages]
    assert roles == ["user", "assistant", "tool", "user"]
