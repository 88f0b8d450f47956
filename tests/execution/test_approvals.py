"""A call that needs approval waits without a worker, and the decision reaches the right call."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tests.support.waiting import PATIENCE, reaches
from tests.support.workers import WorkerThread
from thena_django import (
    RunFailed,
    RunHandle,
    RunPaused,
    UnknownApproval,
    approval_requested,
    as_tool,
    parallel,
    run,
    start,
    tool,
)
from thena_django.models import Approval
from thena_django.testing import call, run_queued, scripted

from .helpers import agent, echo, row, said, workflow


@pytest.fixture
def done():
    return []


@pytest.fixture
def desk(done):
    @tool(needs_approval=True)
    def refund(amount: int) -> str:
        done.append(amount)
        return f"Refunded {amount}"

    @tool
    def look() -> str:
        done.append("look")
        return "Seen"

    return agent(tools=[refund, look])


def pending(handle):
    waiting = row(handle).approvals.filter(status="pending")
    return {each.arguments["amount"]: each.call_id for each in waiting}


def results(request):
    return [text for role, text in said(request) if role == "tool"]


def paused(*calls, **options):
    with scripted(list(calls)):
        handle = start("desk", "Oi", session_id="s1", **options)
        run_queued()
    assert row(handle).status == "waiting"
    return handle


def test_each_decision_reaches_its_own_call_and_the_others_run_once(db, desk, done, admin_user):
    handle = paused(call("refund", amount=1), call("look"), call("refund", amount=2))
    calls = pending(handle)
    assert done == ["look"]
    with scripted("Done") as model:
        assert handle.approve(calls[2], by=admin_user)
        run_queued()
        assert (row(handle).status, done) == ("waiting", ["look", 2])
        assert handle.reject(calls[1], "Too much")
        run_queued()
    assert (handle.result().reply, done) == ("Done", ["look", 2])
    rejected = "This call was rejected and not made. Too much"
    assert results(model.requests[0]) == [rejected, "Seen", "Refunded 2"]
    assert Approval.objects.get(status="approved").decided_by == admin_user
    assert not row(handle).steps.exclude(status__in=["completed", "failed"]).exists()


def test_a_decision_is_made_once(db, desk):
    handle = paused(call("refund", amount=1))
    call_id = pending(handle)[1]
    assert [handle.reject(call_id), handle.approve(call_id)] == [True, False]
    with pytest.raises(UnknownApproval, match="'other'"):
        handle.approve("other")


def test_a_waiting_run_holds_no_worker_and_survives_a_restart(transactional_db, desk, done):
    with scripted(call("refund", amount=1), "Hello", "Done"):
        with WorkerThread(capacity=1):
            handle = start("desk", "Oi")
            reaches(handle, "waiting")
            assert start("desk", "Another").result(PATIENCE).reply == "Hello"
        handle.approve(pending(handle)[1])
        with WorkerThread():
            assert (handle.result(PATIENCE).reply, done) == ("Done", [1])


def test_a_decision_made_while_the_run_is_busy_is_not_missed(worker, gate):
    @tool(needs_approval=True)
    def refund(amount: int) -> int:
        gate.hold()
        return amount

    agent(tools=[refund])
    with scripted([call(refund, amount=1), call(refund, amount=2)], "Done"):
        handle = start("desk", "Oi")
        reaches(handle, "waiting")
        calls = pending(handle)
        handle.approve(calls[1])
        gate.wait()
        handle.approve(calls[2])
        gate.open()
        assert handle.result(PATIENCE).usage.tool_calls == 2


def test_inline_run_raises_and_a_worker_goes_on(db, desk, done):
    heard = []

    def listen(approval, **kwargs):
        heard.append(approval.call_id)

    approval_requested.connect(listen)
    with scripted(call("refund", amount=1), "Done"):
        with pytest.raises(RunPaused) as caught:
            run("desk", "Oi")
        approval_requested.disconnect(listen)
        handle = RunHandle(caught.value.run_id)
        handle.approve(*caught.value.call_ids)
        run_queued()
    assert (handle.result().reply, done, heard) == ("Done", [1], caught.value.call_ids)


@pytest.mark.parametrize("is_asked", [False, True])
def test_an_approval_expires(db, desk, done, is_asked):
    handle = paused(call("refund", amount=1))
    Approval.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert not (is_asked and handle.approve(pending(handle)[1]))
    with scripted("Sorry") as model:
        run_queued()
    assert "Nobody decided in time" in results(model.requests[0])[0]
    assert (Approval.objects.get().status, done) == ("expired", [])


@pytest.mark.parametrize("came_before_the_pause", [False, True])
def test_a_new_message_rejects_the_approval_and_is_answered(db, desk, done, came_before_the_pause):
    with scripted(call("refund", amount=1), "Not refunded", default=echo):
        first = start("desk", "Refund me", session_id="s1")
        if not came_before_the_pause:
            run_queued()
        second = start("desk", "Never mind", session_id="s1")
        run_queued()
    assert (first.result().reply, second.result().reply) == ("Not refunded", "Re: Never mind")
    assert (Approval.objects.get().status, done) == ("rejected", [])


@pytest.mark.parametrize(("act", "status"), [("abort", "aborted"), ("stop", "stopped")])
def test_ending_a_waiting_run_cancels_its_approvals(db, desk, done, act, status):
    handle = paused(call("refund", amount=1))
    call_id = pending(handle)[1]
    assert getattr(handle, act)()
    run_queued()
    assert not handle.approve(call_id)
    assert (row(handle).status, Approval.objects.get().status, done) == (status, "cancelled", [])
    assert not row(handle).steps.filter(ended_at=None).exists()


def test_an_approval_inside_a_sub_workflow_inside_a_branch(db, desk, done):
    boss = agent("boss", name="Boss", tools=[as_tool(desk, name="ask")])
    workflow(parallel(boss, lambda ctx: done.append("branch")), registered_as="flow")
    with scripted(call("ask", message="Refund"), call("refund", amount=1), "Refunded", "All done"):
        handle = start("flow", "Oi")
        run_queued()
        handle.approve(pending(handle)[1])
        run_queued()
    assert (handle.result().reply, done) == ("All done", ["branch", 1])


def test_a_run_whose_state_is_not_json_fails_before_anyone_is_asked(db, desk):
    workflow(lambda ctx: setattr(ctx, "client", object()), desk, registered_as="flow")
    with scripted(call("refund", amount=1)), pytest.raises(RunFailed, match=r"ctx\.client"):
        run("flow", "Oi")
    assert not Approval.objects.exists()


def test_a_scheduled_run_waits_for_the_decision(db, desk):
    handle = paused(call("refund", amount=1))
    start("desk", "Reminder", session_id="s1", run_at=timezone.now() + timedelta(days=1))
    assert run_queued(include_scheduled=True) == []
    assert pending(handle)
