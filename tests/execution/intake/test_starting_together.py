"""Calls of `astart` that come together share a commit, and must not share a fate."""

import asyncio
from contextvars import ContextVar
from datetime import timedelta
from uuid import uuid4

import pytest
from django.db import IntegrityError, OperationalError, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils import timezone

from tests.execution.helpers import agent, echo, in_thread, row, said, workflow
from tests.support.needs import need_postgresql
from tests.support.waiting import PATIENCE
from thena_django import (
    InvalidInput,
    QueueFull,
    RunHandle,
    SessionBusy,
    UnknownRun,
    astart,
    current_phone,
    run_finished,
    start,
)
from thena_django.models import Conversation, Message, Run
from thena_django.testing import run_queued, scripted

pytestmark = pytest.mark.django_db(transaction=True)


def together(*calls):
    async def gather():
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(gather())


def test_each_caller_gets_its_own_run_in_its_own_conversation():
    workflow(lambda ctx: [current_phone(), ctx.data["n"], *ctx.state.memory])
    # The same session in two tenants, and callers that know more and less of their contact.
    asked = [
        {
            "session_id": f"s{n // 2}" if n % 7 else None,
            "tenant": "ab"[n % 2],
            "phone_number": f"+55119000{n:05}" if n % 3 else "",
            "data": {"n": n},
            "state": [f"Note {n}"],
        }
        for n in range(150)
    ]
    handles = together(*(astart("desk", f"Oi {n}", **each) for n, each in enumerate(asked)))
    run_queued()
    results = together(*(handle.aresult() for handle in handles))
    for n, (each, handle, result) in enumerate(zip(asked, handles, results, strict=True)):
        assert result.output == [each["phone_number"], n, f"Note {n}"]
        (message,) = row(handle).messages.all()
        assert (message.content, message.conversation) == (f"Oi {n}", row(handle).conversation)
        contact = message.conversation
        place = contact and (contact.tenant, contact.session_id, contact.phone_number)
        wanted = each["session_id"] and (each["tenant"], each["session_id"], each["phone_number"])
        assert place == wanted


def test_what_a_caller_leaves_out_stays_as_the_conversation_knew_it():
    agent()
    start("desk", "Oi", session_id="s1", phone_number="+5511900000001", contact_name="Ana")
    together(
        astart("desk", "Oi", session_id="s1", contact_name="Ana Lima"),
        astart("desk", "Oi", session_id="s2", phone_number="+5511900000002"),
    )
    known = Conversation.objects.order_by("session_id").values_list("phone_number", "contact_name")
    assert list(known) == [("+5511900000001", "Ana Lima"), ("+5511900000002", "")]


def test_messages_for_one_conversation_keep_their_order_and_may_merge():
    agent()
    first, _, second, merged = together(
        astart("desk", "One", session_id="s1"),
        astart("desk", "Other", session_id="s2"),
        astart("desk", "Two", session_id="s1"),
        astart("desk", "Three", session_id="s1", on_busy="merge"),
    )
    with scripted(default=echo) as model:
        run_queued()
    assert first != second == merged
    assert [text for _, text in said(model.requests[-1])] == ["One", "Re: One", "Two", "Three"]


def test_a_scheduled_run_waits_and_its_neighbour_does_not():
    workflow(lambda ctx: "Done")
    tomorrow = timezone.now() + timedelta(days=1)
    handles = together(astart("desk", "Later", run_at=tomorrow), astart("desk", "Now"))
    run_queued()
    assert [row(handle).status for handle in handles] == ["queued", "completed"]


def test_a_refusal_reaches_only_its_caller_and_leaves_nothing(configure):
    configure(MAX_QUEUED_RUNS=1)
    agent()
    start("desk", "First", session_id="busy", contact_name="Ana")
    outcomes = together(
        astart("desk", "Before", session_id="s1"),
        astart("desk", " "),
        astart("desk", "Rejected", session_id="busy", contact_name="Bia", on_busy="reject"),
        astart("desk", "Too many", session_id="busy", contact_name="Bia"),
        astart("desk", "After", session_id="s2"),
    )
    assert list(map(type, outcomes)) == [RunHandle, InvalidInput, SessionBusy, QueueFull, RunHandle]
    assert sorted(Message.objects.values_list("content", flat=True)) == ["After", "Before", "First"]
    assert Conversation.objects.get(session_id="busy").contact_name == "Ana"


@pytest.mark.parametrize("session_id", ["s1", None])
def test_one_idempotency_key_makes_one_run(session_id):
    agent()
    options = {"session_id": session_id, "idempotency_key": "k"}
    handles = together(*(astart("desk", "Oi", **options) for _ in range(3)))
    assert set(handles) == {RunHandle(Run.objects.get().pk)}


def test_a_conversation_in_a_long_transaction_holds_up_no_other_caller(gate):
    need_postgresql()
    agent()

    @transaction.atomic
    def start_slowly():
        start("desk", "Slow", session_id="locked")
        gate.hold()

    async def start_both():
        waiting = asyncio.create_task(astart("desk", "Waits", session_id="locked"))
        other = asyncio.create_task(astart("desk", "Oi", session_id="free"))
        await asyncio.wait_for(other, PATIENCE / 2)
        assert not waiting.done()
        gate.open()
        await waiting

    slow = in_thread(start_slowly)
    gate.wait()
    asyncio.run(start_both())
    slow.result()
    assert sorted(Message.objects.values_list("content", flat=True)) == ["Oi", "Slow", "Waits"]


def test_a_commit_whose_outcome_is_unknown_is_reported_and_not_repeated(monkeypatch):
    agent()
    commit = BaseDatabaseWrapper._commit

    def commit_and_break(self):
        commit(self)
        raise OperationalError("The connection was lost.")

    with monkeypatch.context() as patch:
        patch.setattr(BaseDatabaseWrapper, "_commit", commit_and_break)
        outcomes = together(astart("desk", "One"), astart("desk", "Two"))
    assert list(map(type, outcomes)) == [OperationalError] * 2
    assert Run.objects.count() == 2


def test_a_caller_that_gives_up_leaves_the_others_their_runs():
    agent()

    async def give_up_on_one():
        calls = [asyncio.create_task(astart("desk", text)) for text in ("Given up", "Kept")]
        await asyncio.sleep(0)
        calls[0].cancel()
        return await calls[1]

    assert row(asyncio.run(give_up_on_one())).messages.get().content == "Kept"
    assert Run.objects.count() == 1


def test_waiting_for_an_unknown_run_fails_no_other_wait():
    workflow(lambda ctx: "Done")
    handle = start("desk", "Oi")
    run_queued()
    unknown, known = together(RunHandle(uuid4()).aresult(), handle.aresult())
    assert isinstance(unknown, UnknownRun)
    assert known.output == "Done"


def test_a_deleted_user_fails_only_its_own_call(django_user_model):
    agent()
    gone = django_user_model.objects.create(username="gone")
    django_user_model.objects.all().delete()
    outcomes = together(astart("desk", "Lost", user=gone), astart("desk", "Kept"))
    assert list(map(type, outcomes)) == [IntegrityError, RunHandle]
    assert Message.objects.get().content == "Kept"


@pytest.mark.parametrize("cause", ["interrupt", "held"])
def test_a_receiver_runs_in_its_callers_context_and_holds_up_no_other(gate, cause):
    agent()
    start("desk", "First", session_id="s1")
    if cause == "held":
        Conversation.objects.update(held_at=timezone.now())
    caller, seen = ContextVar("caller", default=None), []

    def receive_slowly(**arguments):
        seen.append(caller.get())
        gate.hold()

    async def end_a_run():
        caller.set("Ana")
        on_busy = "interrupt" if cause == "interrupt" else "queue"
        await astart("desk", "Second", session_id="s1", on_busy=on_busy)

    async def start_both():
        ending = asyncio.create_task(end_a_run())
        await asyncio.to_thread(gate.wait)
        try:
            await asyncio.wait_for(astart("desk", "Other", session_id="s2"), PATIENCE / 4)
        finally:
            gate.open()
            await ending

    run_finished.connect(receive_slowly)
    try:
        asyncio.run(start_both())
    finally:
        run_finished.disconnect(receive_slowly)
    assert seen == ["Ana"]
    assert sorted(Message.objects.values_list("content", flat=True)) == ["First", "Other", "Second"]


def test_two_loops_that_enter_conversations_in_opposite_orders_store_each_message_once():
    agent()
    sessions = [f"s{n}" for n in range(30)]

    def start_in(order):
        return together(*(astart("desk", "Oi", session_id=each) for each in order * 2))

    batches = [in_thread(start_in, order) for order in (sessions, sessions[::-1])]
    assert {type(each) for batch in batches for each in batch.result()} == {RunHandle}
    places = Run.objects.values_list("session_id", "number")
    assert sorted(places) == sorted((each, n) for each in sessions for n in (1, 2, 3, 4))
