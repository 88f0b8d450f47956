"""One run at a time in a conversation, in order, however the messages arrive."""

import threading
from datetime import timedelta

import pytest
from django.db import IntegrityError, transaction
from django.utils import timezone

from tests.execution.helpers import agent, echo, in_thread, row, said, workflow
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import WorkerThread
from thena_django import IdempotencyConflict, RunAborted, SessionBusy, current_session, run, start
from thena_django.engine.definition.registry import registry
from thena_django.models import Conversation, Message, Run
from thena_django.testing import run_queued, scripted


def test_a_queued_message_joins_the_history_when_its_run_starts(db):
    agent()
    with scripted(default=echo) as model:
        for text in ("One", "Two"):
            start("desk", text, session_id="s1")
        run_queued()
    assert [said(request) for request in model.requests] == [
        [("user", "One")],
        [("user", "One"), ("assistant", "Re: One"), ("user", "Two")],
    ]


@pytest.mark.parametrize(
    ("first", "second"),
    [({}, {}), ({"session_id": "s", "tenant": "a"}, {"session_id": "s", "tenant": "b"})],
)
def test_no_history_is_shared_without_a_session_or_between_tenants(db, first, second):
    agent()
    with scripted(default=echo) as model:
        run("desk", "One", **first)
        run("desk", "Two", **second)
    assert said(model.requests[1]) == [("user", "Two")]


def test_order_does_not_depend_on_the_clock(db):
    agent()
    handles = [start("desk", str(n), session_id="s1") for n in range(5)]
    Run.objects.update(due_at=row(handles[0]).due_at, created_at=timezone.now())
    with scripted(default=echo):
        assert run_queued() == [handle.run_id for handle in handles]


def test_several_workers_keep_each_conversation_in_order(transactional_db):
    log = []

    async def enter(ctx):
        log.append((current_session(), ctx.data["n"], "in"))

    async def leave(ctx):
        log.append((current_session(), ctx.data["n"], "out"))

    workflow(enter, leave)
    with WorkerThread(capacity=2), WorkerThread(capacity=2), WorkerThread(capacity=2):
        for n in range(6):
            last = [start("desk", "Oi", session_id=s, data={"n": n}) for s in "abcd"]
        for handle in last:
            handle.result(PATIENCE)
    expected = [(n, side) for n in range(6) for side in ("in", "out")]
    for session in "abcd":
        assert [entry[1:] for entry in log if entry[0] == session] == expected


def test_the_database_refuses_two_started_runs_in_a_conversation(db):
    agent()
    for text in ("One", "Two"):
        start("desk", text, session_id="s1")
    with pytest.raises(IntegrityError), transaction.atomic():
        Run.objects.update(status="running", exchange=1)


def test_a_worker_leaves_a_workflow_that_it_does_not_know_and_what_is_behind_it(db):
    agent("newer"), agent("desk")
    unknown = start("newer", "One", session_id="s1")
    start("desk", "Two", session_id="s1")
    other = start("desk", "Three", session_id="s2")
    del registry["newer"]
    with scripted(default=echo):
        assert run_queued() == [other.run_id]
    assert row(unknown).status == "queued"


def test_a_scheduled_run_joins_the_order_only_when_due(db):
    agent()
    later = start("desk", "Reminder", session_id="s1", run_at=timezone.now() + timedelta(days=1))
    with scripted(default=echo) as model:
        now = start("desk", "Oi", session_id="s1", on_busy="reject")
        assert run_queued() == [now.run_id]
        assert run("desk", "Inline", session_id="s1").reply == "Re: Inline"
        assert run_queued(include_scheduled=True) == [later.run_id]
    assert [text for role, text in said(model.requests[2]) if role == "user"] == [
        "Oi",
        "Inline",
        "Reminder",
    ]


def test_a_time_in_the_past_does_not_jump_the_line(db):
    agent()
    first = start("desk", "One", session_id="s1")
    second = start("desk", "Two", session_id="s1", run_at=timezone.now() - timedelta(days=1))
    with scripted(default=echo):
        assert run_queued() == [first.run_id, second.run_id]


def test_merge_adds_to_a_run_that_is_not_yet_claimed(worker, gate):
    agent()
    with scripted(gate.then("Hello"), default=echo) as model:
        running = start("desk", "One", session_id="s1")
        gate.wait()
        second = start("desk", "Two", session_id="s1", on_busy="merge", state=["Note"])
        third = start("desk", "Three", session_id="s1", on_busy="merge", state=["Note", "More"])
        assert running != second == third
        gate.open()
        assert third.result(PATIENCE).reply == "Re: Three"
    assert said(model.requests[1])[2:] == [("user", "Two"), ("user", "Three")]
    assert model.requests[1].messages[0].content.endswith("- Note\n- More")


@pytest.mark.parametrize("differs", [{"data": {"account": 8}}, {"phone_number": "+2"}])
def test_merge_never_puts_a_message_under_another_identity(db, differs):
    agent()
    same = {"session_id": "s1", "on_busy": "merge", "data": {"account": 7}, "phone_number": "+1"}
    assert start("desk", "One", **same) != start("desk", "Two", **same | differs)


def test_interrupt_aborts_what_is_ahead_and_loses_no_message(worker, gate):
    agent()
    with scripted(gate.then("Never said"), default=echo) as model:
        running = start("desk", "One", session_id="s1")
        gate.wait()
        queued = start("desk", "Two", session_id="s1")
        start("desk", "Three", session_id="s1", on_busy="interrupt").result(PATIENCE)
    for handle in (running, queued):
        with pytest.raises(RunAborted, match="newer message"):
            handle.result()
    assert said(model.requests[1]) == [("user", "One"), ("user", "Two"), ("user", "Three")]


def test_reject_stores_nothing(db):
    agent()
    first = start("desk", "One", session_id="s1")
    for begin in (start, run):
        with pytest.raises(SessionBusy, match=first.run_id):
            begin("desk", "Two", session_id="s1", on_busy="reject")
    assert Message.objects.count() == 1


def test_an_inline_run_gives_up_after_a_bounded_wait(transactional_db, configure):
    agent()
    configure(BUSY_WAIT_SECONDS=0.05)
    first = start("desk", "One", session_id="s1")
    with pytest.raises(SessionBusy, match=f"{first.run_id} is still queued.*Use start"):
        run("desk", "Two", session_id="s1")
    assert Message.objects.count() == 1


def test_an_inline_run_takes_its_turn_after_a_worker(worker, gate):
    agent()
    with scripted(gate.then("Hello"), default=echo) as model:
        start("desk", "One", session_id="s1")
        gate.wait()
        inline = in_thread(run, "desk", "Two", session_id="s1")
        eventually(lambda: Conversation.objects.get().last_number > 2)  # It has looked.
        gate.open()
        assert inline.result(PATIENCE).reply == "Re: Two"
    assert said(model.requests[1]) == [("user", "One"), ("assistant", "Hello"), ("user", "Two")]


@pytest.mark.parametrize("session_id", ["s1", None])
def test_the_same_key_at_the_same_moment_starts_one_run(transactional_db, session_id):
    agent()
    barrier = threading.Barrier(6)

    def send():
        barrier.wait(PATIENCE)
        return start("desk", "Oi", session_id=session_id, idempotency_key="k")

    handles = {future.result(PATIENCE) for future in [in_thread(send) for _ in range(6)]}
    assert (len(handles), Run.objects.count(), Message.objects.count()) == (1, 1, 1)


def test_a_key_belongs_to_its_request_and_its_caller(db, admin_user):
    agent()
    with scripted("Hello"):
        first = run("desk", "Oi", idempotency_key="k")
        assert run("desk", "Oi", idempotency_key="k").run_id == first.run_id
    with pytest.raises(IdempotencyConflict):
        start("desk", "Something else", idempotency_key="k")
    for other in ({"user": admin_user}, {"tenant": "b"}, {"session_id": "s2"}):
        assert start("desk", "Oi", idempotency_key="k", **other).run_id != first.run_id


def test_a_merged_message_keeps_its_key(db):
    agent()
    for key in ("a", "b", "b", "a"):
        start("desk", key, session_id="s1", on_busy="merge", idempotency_key=key)
    assert [message.content for message in Run.objects.get().messages.in_order()] == ["a", "b"]


def test_a_removed_workflow_does_not_silence_its_conversation_for_ever(transactional_db):
    agent("removed"), agent("desk")
    blocking, alone = (start("removed", "Reminder", session_id=s) for s in ("s1", "s2"))
    Run.objects.update(due_at=timezone.now() - timedelta(minutes=16))
    behind = start("desk", "Oi", session_id="s1")
    del registry["removed"]
    with scripted("Hello"), WorkerThread():
        assert behind.result(PATIENCE).reply == "Hello"
    assert "No worker knows 'removed'" in row(blocking).error
    assert row(alone).status == "queued"
